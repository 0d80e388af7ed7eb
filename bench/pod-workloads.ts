import assert from "node:assert/strict";
import { Namespace, Pod } from "keelson/kinds";
import { Contender, withContender, type Message } from "./contender.js";
import { Widget } from "./contenders/widget.js";
import { namespaceCount, podAt, podKey, statusOf } from "./pods.js";
import { bothPeers, checkout, goPeer, nodeProgram } from "./programs.js";
import { serverCpuMs } from "./server-metrics.js";
import { inParallel, inTurn, type Setting } from "./setting.js";

export const listedNamespace = "team-0";

export async function createPods({ client, sizes, record }: Setting): Promise<void> {
  await inParallel(namespaceCount, (index) =>
    client.create(Namespace, { metadata: { name: `team-${index}` } }),
  );
  let bytes = 0;
  await inParallel(sizes.pods, async (index) => {
    const pod = await client.create(Pod, podAt(index, sizes));
    const merge = { status: statusOf(pod) };
    const options = { merge, subresource: "status", fieldManager: "kubelet" } as const;
    const running = await client.patch(Pod, pod.metadata, options);
    bytes += JSON.stringify(running).length;
  });
  record("Pod size, bytes", "keelson", bytes / sizes.pods);
  await inParallel(sizes.listings, (index) =>
    client.create(Widget, {
      metadata: { namespace: listedNamespace, name: `widget-${index}` },
      spec: { text: "" },
    }),
  );
}

/** The sum of the Pods' values. Each starts at 1, and the first `updates` Pods change together. */
async function currentSum({ client, sizes }: Setting): Promise<{ value: number; sum: number }> {
  const value = Number((await client.get(Pod, podKey(0, sizes)))?.metadata.annotations?.value);
  return { value, sum: sizes.pods + (value - 1) * sizes.updates };
}

/** Waits until the contender has done its work once, and records what that cost. */
export async function recordStart(
  { record }: Setting,
  { work, name, contender }: { work: string; name: string; contender: Contender },
): Promise<Message> {
  const message = await contender.until("converged");
  const { cpuMs, peakMiB } = contender.usage();
  record(`${work}: CPU, ms`, name, cpuMs);
  record(`${work}: peak RSS, MiB`, name, peakMiB);
  if (typeof message.stallMs === "number")
    record(`${work}: longest stall, ms`, name, message.stallMs);
  return message;
}

/** The controllers start one at a time, and then all follow the same changes. */
export async function measurePodControllers(setting: Setting): Promise<void> {
  const { client, kubeconfig, sizes, record } = setting;
  const { value, sum } = await currentSum(setting);
  const env = { KUBECONFIG: kubeconfig, COUNT: sizes.pods, TARGET: sum + sizes.updates };
  const peers = { ...bothPeers("pods"), "client-node": nodeProgram(checkout, "client-node") };
  const running = new Map<string, Contender>();
  try {
    for (const [name, program] of inTurn(setting, { contender: "pods", peers })) {
      const serverBefore = await serverCpuMs(setting);
      const contender = new Contender(program, env);
      running.set(name, contender);
      const message = await recordStart(setting, { work: "Pod controller", name, contender });
      assert.equal(message.sum, sum, name);
      record(
        "Pod controller: the API server's CPU, ms",
        name,
        (await serverCpuMs(setting)) - serverBefore,
      );
    }
    const before = [...running.values()].map((contender) => contender.usage().cpuMs);
    const merge = { metadata: { annotations: { value: String(value + 1) } } };
    await inParallel(sizes.updates, (index) => client.patch(Pod, podKey(index, sizes), { merge }));
    for (const [position, [name, contender]] of [...running].entries()) {
      await contender.until("updated");
      const { cpuMs, peakMiB } = contender.usage();
      const microseconds = ((cpuMs - before[position]!) * 1_000) / sizes.updates;
      record("Pod controller: CPU for a change, us", name, microseconds);
      record("Pod controller: peak RSS with changes, MiB", name, peakMiB);
    }
  } finally {
    for (const contender of running.values()) await contender.stop();
  }
}

export async function measureListers(setting: Setting): Promise<void> {
  const { kubeconfig, sizes } = setting;
  const env = {
    KUBECONFIG: kubeconfig,
    NAMESPACE: listedNamespace,
    COUNT: sizes.listings,
    TARGET: sizes.listedPods,
  };
  const programs = inTurn(setting, { contender: "lister", peers: bothPeers("lister") });
  for (const [name, program] of programs) {
    await withContender({ program, env }, async (contender) => {
      await recordStart(setting, { work: "Runs that list", name, contender });
    });
  }
}

export async function measureMonitors(setting: Setting): Promise<void> {
  const { sum } = await currentSum(setting);
  const filters = {
    select: "",
    "jq path": ".metadata.annotations.value",
    // The same value, by a filter that has to be given whole objects.
    "jq, whole objects": ". | .metadata.annotations.value",
  };
  for (const [filter, jq] of Object.entries(filters)) {
    const peers = filter === "select" ? goPeer("monitor") : {};
    for (const [name, program] of inTurn(setting, { contender: "monitor", peers })) {
      await withContender(
        { program, env: { KUBECONFIG: setting.kubeconfig, JQ: jq } },
        async (contender) => {
          const message = await recordStart(setting, {
            work: `Monitor (${filter})`,
            name,
            contender,
          });
          assert.equal(message.sum, sum, name);
        },
      );
    }
  }
}
