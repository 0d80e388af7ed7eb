import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { ConfigMap, Event } from "keelson/kinds";
import { Contender, goProgram, nodeProgram } from "./contender.js";
import { Widget } from "./contenders/widget.js";
import { freshNamespace, inParallel, inTurn, type Setting } from "./setting.js";

const operators = { keelson: nodeProgram("operator"), go: goProgram("operator") };

async function inNamespace(
  setting: Setting,
  job: { program: string[]; namespace: string; count: number },
  measure: (contender: Contender) => Promise<void>,
): Promise<void> {
  const contender = new Contender(job.program, {
    KUBECONFIG: setting.kubeconfig,
    NAMESPACE: job.namespace,
    COUNT: String(job.count),
  });
  try {
    await measure(contender);
  } finally {
    await contender.stop();
  }
}

export async function measureIdle(setting: Setting): Promise<void> {
  for (const [name, program] of inTurn(operators, setting)) {
    await inNamespace(setting, { program, namespace: "default", count: 1 }, async (contender) => {
      await contender.until("ready");
      await sleep(2_000);
      setting.record("Idle operator: RSS, MiB", name, contender.usage().rssMiB);
    });
  }
}

export async function measureOperators(setting: Setting): Promise<void> {
  const { client, sizes, record } = setting;
  for (const [name, program] of inTurn(operators, setting)) {
    const namespace = await freshNamespace(client);
    const keyAt = (index: number) => ({ namespace, name: `widget-${index}` });
    await inParallel(sizes.widgets, (index) =>
      client.create(Widget, { metadata: keyAt(index), spec: { text: "first" } }),
    );
    const startedAt = performance.now();
    await inNamespace(setting, { program, namespace, count: sizes.widgets }, async (contender) => {
      await contender.until("working");
      const converged = contender.until("converged").then(() => performance.now() - startedAt);
      for (let edit = 0; edit < sizes.edits; edit++) {
        const key = keyAt(Math.floor((edit * sizes.widgets) / sizes.edits));
        await client.patch(Widget, key, {
          merge: { spec: { text: "edited", editedAt: Date.now() } },
        });
        await sleep(20);
      }
      record("Operator: time to converge, ms", name, await converged);
      while (!(await hasSettled(setting, namespace)))
        assert(performance.now() - startedAt < 600_000, name);
      record("Operator: CPU, ms", name, contender.usage().cpuMs);
      record("Operator: peak RSS, MiB", name, contender.usage().peakMiB);

      const result = await contender.ask("result", "result");
      const latencies = Object.values(result.latencies as Record<string, number>).toSorted(
        (a, b) => a - b,
      );
      assert.equal(latencies.length, sizes.edits, name);
      record("Operator: API requests", name, Number(result.requests));
      record(
        "Operator: p99 from an edit to its reconcile, ms",
        name,
        latencies[Math.ceil(0.99 * sizes.edits) - 1]!,
      );
      if (name !== "keelson") return;
      await contender.ask("resync", "converged");
      const { requests } = await contender.ask("result", "result");
      record(
        "Operator: API requests of a resync",
        name,
        Number(requests) - Number(result.requests),
      );
    });
  }
}

/** Whether each Widget has the right child, the right status and an Event. */
async function hasSettled({ client, sizes }: Setting, namespace: string): Promise<boolean> {
  await sleep(500);
  const children = new Map(
    (await client.list(ConfigMap, { namespace })).map((map) => [map.metadata.name, map]),
  );
  const subjects = new Set(
    (await client.list(Event, { namespace })).map((event) => event.involvedObject.name),
  );
  const settled = (await client.list(Widget, { namespace })).filter(
    ({ metadata, spec, status }) => {
      const child = children.get(metadata.name);
      const isOwned = child?.metadata.ownerReferences?.[0]?.uid === metadata.uid;
      return (
        isOwned &&
        child?.data?.text === spec.text &&
        status?.text === spec.text &&
        subjects.has(metadata.name)
      );
    },
  );
  return settled.length === sizes.widgets;
}

export async function measureEvents(setting: Setting): Promise<void> {
  const {
    client,
    sizes: { events: count },
  } = setting;
  for (const [name, program] of inTurn(
    { keelson: nodeProgram("events"), go: goProgram("events") },
    setting,
  )) {
    const namespace = await freshNamespace(client);
    await inNamespace(setting, { program, namespace, count }, async (contender) => {
      await contender.until("ready");
      const before = contender.usage().cpuMs;
      await contender.ask("start", "done");
      setting.record(
        "Events: CPU per Event, us",
        name,
        ((contender.usage().cpuMs - before) * 1_000) / count,
      );
    });
    assert.equal((await client.list(Event, { namespace, metadataOnly: true })).length, count, name);
  }
}
