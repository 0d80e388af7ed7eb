// `npm run bench -- [--quick] [--no-peers] [--json] [--rounds N] [--scale X] [--only a,b] [--also NAME=FOLDER]`
import { cpus } from "node:os";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { startControlPlane } from "keelson/testing";
import { installParts, measureBundles } from "./bundle-workload.js";
import { measureChecks } from "./check-workload.js";
import { measureClusters, measureManyClusters } from "./cluster-workload.js";
import { Widget } from "./contenders/widget.js";
import { measureHooks } from "./hook-workloads.js";
import { createTenants, measureNamespaces } from "./namespace-workload.js";
import { measureEvents, measureIdle, measureOperators } from "./operator-workload.js";
import {
  createPods,
  measureListers,
  measureMonitors,
  measurePodControllers,
} from "./pod-workloads.js";
import { buildBundles, buildPeers, checkout } from "./programs.js";
import { measureGrowth, measureSteady } from "./replay-workload.js";
import type { Setting, Sizes } from "./setting.js";
import { measureShards } from "./shard-workload.js";
import { measureMutators } from "./webhook-workload.js";

const flag = { type: "boolean", default: false } as const;
const { values: flags } = parseArgs({
  options: {
    quick: flag,
    json: flag,
    "no-peers": flag,
    rounds: { type: "string" },
    scale: { type: "string" },
    only: { type: "string" },
    also: { type: "string", multiple: true, default: [] },
  },
});
const scale = Number(flags.scale ?? (flags.quick ? 0.02 : 1));
if (!(scale > 0)) throw new Error("--scale takes a factor for all sizes, such as 0.1");
const scaled = (full: number): number => Math.ceil(full * scale);
const sizes: Sizes = {
  pods: scaled(16_000),
  listedPods: scaled(3_000),
  listings: scaled(200),
  updates: scaled(5_000),
  widgets: scaled(3_000),
  shardedWidgets: scaled(30_000),
  restMs: scaled(130_000),
  steadyMs: flags.quick ? 3_000 : scaled(3_600_000),
  bundles: scaled(100),
  namespaces: scaled(1_000),
  clusters: scaled(200),
  events: scaled(5_000),
};
const rounds = Number(flags.rounds ?? (flags.quick ? 1 : 3));
const hasPeers = !flags["no-peers"];
const others = flags.also.map((text) => text.split("=") as [string, string]);
const builds = {
  keelson: checkout,
  ...Object.fromEntries(others.map(([name, folder]) => [name, resolve(folder)])),
};

type Workload = (setting: Setting) => Promise<void>;

/** Each group has a server of its own, so that one's objects do not weigh on the other. */
const groups: { prepare?: Workload; workloads: Record<string, Workload> }[] = [
  {
    prepare: createPods,
    workloads: {
      pods: measurePodControllers,
      lists: measureListers,
      monitors: measureMonitors,
      hooks: measureHooks,
      growth: measureGrowth,
      steady: measureSteady,
    },
  },
  { workloads: { idle: measureIdle, operator: measureOperators, events: measureEvents } },
  { prepare: installParts, workloads: { bundles: measureBundles } },
  { workloads: { webhooks: measureMutators } },
  { workloads: { shards: measureShards } },
  { workloads: { clusters: measureClusters, "many-clusters": measureManyClusters } },
  { workloads: { check: measureChecks } },
  { prepare: createTenants, workloads: { namespaces: measureNamespaces } },
];
/** Each takes minutes, so they run in the first round alone, unless `--only` names them. */
const slow = new Set<Workload>(
  flags.only ? [] : [measureGrowth, measureShards, measureManyClusters, measureChecks],
);
const names = groups.flatMap(({ workloads }) => Object.keys(workloads));
// That one takes an hour.
const chosen = flags.only?.split(",") ?? names.filter((name) => name !== "steady" || flags.quick);
if (!(rounds >= 1) || chosen.some((name) => !names.includes(name))) {
  throw new Error(`--rounds takes a number from 1, and --only takes any of ${names.join(",")}`);
}
if (process.platform !== "linux") throw new Error("The benchmark reads /proc, so it needs Linux");
if (hasPeers) buildPeers({ withRust: chosen.some((name) => !name.endsWith("clusters")) });
for (const folder of Object.values(builds)) buildBundles(folder);

const samples: Record<string, Record<string, number[]>> = {};
const record: Setting["record"] = (measure, contender, value) => {
  ((samples[measure] ??= {})[contender] ??= []).push(Math.round(value));
  console.error(`${measure}: ${contender} ${Math.round(value)}`);
};
for (const { prepare, workloads } of groups) {
  const measures = chosen.flatMap((name) => workloads[name] ?? []);
  if (measures.length === 0) continue;
  const plane = await startControlPlane({ crds: [Widget] });
  try {
    const { client, kubeconfigPath: kubeconfig, kubectlPath: kubectl = "kubectl" } = plane;
    const setting = { client, kubeconfig, kubectl, sizes, builds, hasPeers, record, round: 0 };
    await prepare?.(setting);
    for (let round = 0; round < rounds; round++) {
      for (const measure of measures.filter((each) => round === 0 || !slow.has(each)))
        await measure({ ...setting, round });
    }
  } finally {
    await plane.stop();
  }
}

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

const rows = Object.entries(samples).flatMap(([measure, byContender]) => {
  // Go has one program for all three monitors.
  const baseline = samples[measure.replace(/^Monitor \(.*\)/, "Monitor (select)")]?.go;
  return Object.entries(byContender).map(([contender, runs]) => {
    const ratio = median(runs) / median(baseline ?? []);
    const rounded = Number.isFinite(ratio) ? Number(ratio.toFixed(2)) : undefined;
    return { measure, contender, median: median(runs), ratio: rounded, runs };
  });
});
const machine = `${cpus().length} cores of ${cpus()[0]?.model}, Node ${process.versions.node}`;
if (flags.json) console.log(JSON.stringify({ machine, sizes, rows }));
else {
  console.log(`${machine}. Medians of ${rounds}; ratios are against Go, and lower is better.`);
  console.table(
    rows.map(({ runs, ratio, ...row }) => ({
      ...row,
      ...(ratio !== undefined && { ratio }),
      runs: runs.join(" "),
    })),
  );
}
