import assert from "node:assert/strict";
import { Namespace, Pod } from "keelson/kinds";
import { Contender, goProgram, nodeProgram } from "./contender.js";
import { namespaceCount, podAt, podKey } from "./pods.js";
import { inParallel, inTurn, type Setting } from "./setting.js";

export async function createPods({ client, sizes, record }: Setting): Promise<void> {
  await inParallel(namespaceCount, (index) =>
    client.create(Namespace, { metadata: { name: `team-${index}` } }),
  );
  let bytes = 0;
  await inParallel(sizes.pods, async (index) => {
    const pod = await client.create(Pod, podAt(index));
    bytes += JSON.stringify(pod).length;
  });
  record("Pod size, bytes", "keelson", bytes / sizes.pods);
}

/** Each round adds one to the value of the first `updates` Pods. */
function expected({ sizes: { pods, updates } }: Setting, rounds: number): object {
  return { event: "result", count: pods, sum: pods + rounds * updates };
}

/** The caches sync one at a time, and then all follow the same updates. */
export async function measureCaches(setting: Setting): Promise<void> {
  const { client, kubeconfig, sizes, round, record } = setting;
  const programs = {
    keelson: nodeProgram("cache"),
    go: goProgram("default"),
    "go tuned": goProgram("tuned"),
    "client-node": nodeProgram("client-node"),
  };
  const running = new Map<string, Contender>();
  try {
    for (const [name, program] of inTurn(programs, setting)) {
      const contender = new Contender(program, { KUBECONFIG: kubeconfig, MARK: `round-${round}` });
      running.set(name, contender);
      const { stallMs } = await contender.until("synced");
      record("Cache: peak RSS in the sync, MiB", name, contender.usage().peakMiB);
      record("Cache: CPU to sync, ms", name, contender.usage().cpuMs);
      if (typeof stallMs === "number") record("Cache: longest event-loop stall, ms", name, stallMs);
    }
    const before = new Map(
      [...running].map(([name, contender]) => [name, contender.usage().cpuMs]),
    );
    const update = (index: number, more = {}) =>
      client.patch(Pod, podKey(index), {
        merge: { metadata: { annotations: { value: String(round + 2), ...more } } },
      });
    await inParallel(sizes.updates - 1, (index) => update(index + 1));
    await update(0, { last: `round-${round}` });
    for (const [name, contender] of running) {
      await contender.until("updated");
      const { cpuMs, rssMiB } = contender.usage();
      record("Cache: RSS after the updates, MiB", name, rssMiB);
      record(
        "Cache: CPU per watch event, us",
        name,
        ((cpuMs - before.get(name)!) * 1_000) / sizes.updates,
      );
    }
    for (const [name, contender] of running) {
      assert.deepEqual(await contender.ask("result", "result"), expected(setting, round + 1), name);
    }
  } finally {
    for (const contender of running.values()) await contender.stop();
  }
}

export async function measureMonitors(setting: Setting): Promise<void> {
  const programs = {
    "keelson select": nodeProgram("monitor"),
    "keelson jq": nodeProgram("monitor", ".metadata.annotations.value"),
    // The same value, by a filter that has to be given whole objects.
    "keelson jq, whole objects": nodeProgram("monitor", ". | .metadata.annotations.value"),
    "go unstructured": goProgram("unstructured"),
  };
  for (const [name, program] of inTurn(programs, setting)) {
    const contender = new Contender(program, { KUBECONFIG: setting.kubeconfig, MARK: "none" });
    try {
      await contender.until("synced");
      setting.record("Monitor: peak RSS, MiB", name, contender.usage().peakMiB);
      setting.record("Monitor: CPU to sync, ms", name, contender.usage().cpuMs);
      assert.deepEqual(
        await contender.ask("result", "result"),
        expected(setting, setting.round + 1),
        name,
      );
    } finally {
      await contender.stop();
    }
  }
}
