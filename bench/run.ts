// `npm run bench -- [--quick] [--no-peers] [--json] [--rounds N] [--only pods|operator]`
import { execFileSync } from "node:child_process";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { startControlPlane } from "keelson/testing";
import { createPods, measureCaches, measureMonitors } from "./cache-workload.js";
import { goFolder } from "./contender.js";
import { Widget } from "./contenders/widget.js";
import { measureEvents, measureIdle, measureOperators } from "./operator-workload.js";
import { measureGrowth } from "./replay-workload.js";
import type { Setting } from "./setting.js";

const flag = { type: "boolean", default: false } as const;
const { values: flags } = parseArgs({
  options: {
    quick: flag,
    json: flag,
    "no-peers": flag,
    rounds: { type: "string" },
    only: { type: "string" },
  },
});
const sizes = flags.quick
  ? { pods: 200, updates: 100, widgets: 100, edits: 10, events: 100, replayed: [2_000] }
  : {
      pods: 20_000,
      updates: 10_000,
      widgets: 5_000,
      edits: 200,
      events: 5_000,
      replayed: [2_000, 20_000, 200_000],
    };
const rounds = Number(flags.rounds ?? (flags.quick ? 1 : 3));
const hasPeers = !flags["no-peers"];

/** Each group has a server of its own, so that one's objects do not weigh on the other. */
const groups: Record<string, ((setting: Setting) => Promise<void>)[]> = {
  pods: [measureCaches, measureMonitors, measureGrowth],
  operator: [measureIdle, measureOperators, measureEvents],
};
const chosen = flags.only?.split(",") ?? Object.keys(groups);
if (!(rounds >= 1) || chosen.some((name) => !(name in groups))) {
  throw new Error("--rounds takes a number from 1, and --only takes pods or operator");
}
if (process.platform !== "linux") throw new Error("The benchmark reads /proc, so it needs Linux");
if (hasPeers)
  execFileSync("go", ["build", "-o", "peer", "."], { cwd: goFolder, stdio: ["ignore", 2, 2] });

const samples: Record<string, Record<string, number[]>> = {};
const record: Setting["record"] = (measure, contender, value) => {
  ((samples[measure] ??= {})[contender] ??= []).push(Math.round(value));
  console.error(`${measure}: ${contender} ${Math.round(value)}`);
};
for (const name of chosen) {
  const plane = await startControlPlane({ crds: [Widget] });
  try {
    const setting = {
      client: plane.client,
      kubeconfig: plane.kubeconfigPath,
      sizes,
      hasPeers,
      record,
      round: 0,
    };
    if (name === "pods") await createPods(setting);
    for (let round = 0; round < rounds; round++) {
      for (const measure of groups[name]!) await measure({ ...setting, round });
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
  const baseline = byContender.go ?? byContender["go unstructured"];
  return Object.entries(byContender).map(([contender, runs]) => {
    const ratio = baseline && Number((median(runs) / median(baseline)).toFixed(2));
    return { measure, contender, median: median(runs), ratio, runs };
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
