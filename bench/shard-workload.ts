import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Contender } from "./contender.js";
import { createWidgets, hasSettled } from "./operator-workload.js";
import { checkout, nodeProgram } from "./programs.js";
import { freshNamespace, inRoundOrder, type Setting } from "./setting.js";

/** Starts the replicas, lets them share the buckets, creates the objects, and waits until each has run. */
async function work(
  setting: Setting,
  { replicas: length, waitMs, widgets }: { replicas: number; waitMs: number; widgets: number },
): Promise<{ perSecond: number; mostCpuMs: number; resumeMs?: number }> {
  const namespace = await freshNamespace(setting.client);
  const env = { KUBECONFIG: setting.kubeconfig, NAMESPACE: namespace, WAIT_MS: waitMs };
  const replicas = Array.from({ length }, () => new Contender(nodeProgram(checkout, "shard"), env));
  const sum = async (field: string): Promise<number> =>
    (await Promise.all(replicas.map((each) => each.ask("", "state")))).reduce(
      (all, state) => all + Number(state[field] ?? 0),
      0,
    );
  const deadline = performance.now() + 600_000;
  const until = async (isDone: () => Promise<boolean>): Promise<void> => {
    while (!(await isDone())) assert((await sleep(200, performance.now())) < deadline);
  };
  try {
    await until(
      async () =>
        (await sum("members")) === length ** 2 &&
        (await sleep(3_000, true)) &&
        (await sum("buckets")) === 256,
    );
    const sized = { ...setting, sizes: { ...setting.sizes, widgets } };
    const startedAt = performance.now();
    await createWidgets(sized, namespace);
    await until(async () => (await sum("runs")) >= widgets);
    const perSecond = (1_000 * widgets) / (performance.now() - startedAt);
    if (waitMs === 0) await until(() => hasSettled(sized, namespace));
    const mostCpuMs = Math.max(...replicas.map((each) => each.usage().cpuMs));
    if (length !== 3) return { perSecond, mostCpuMs };

    const killedAt = performance.now();
    await replicas.pop()!.stop();
    await until(async () => (await sum("buckets")) === 256);
    return { perSecond, mostCpuMs, resumeMs: performance.now() - killedAt };
  } finally {
    await Promise.all(replicas.map((each) => each.stop()));
  }
}

/** Two cores cannot run five busy replicas at once, so throughput and CPU are measured apart. */
export async function measureShards(setting: Setting): Promise<void> {
  const {
    sizes: { widgets, shardedWidgets },
    record,
    round,
  } = setting;
  for (const replicas of inRoundOrder(round, [1, 5])) {
    const { perSecond } = await work(setting, {
      replicas,
      waitMs: 50,
      widgets: Math.ceil(widgets / 2),
    });
    record("Shards: runs of 50 ms in a second", `${replicas} replicas`, perSecond);
  }
  for (const replicas of inRoundOrder(round, [1, 3])) {
    const name = `${replicas} replicas`;
    const size = { replicas, widgets: shardedWidgets };
    const { mostCpuMs, resumeMs } = await work(setting, { ...size, waitMs: 0 });
    record("Shards: CPU of the busiest, ms", name, mostCpuMs);
    if (resumeMs) record("Shards: until a killed one's keys resume, ms", name, resumeMs);
  }
}
