// `npm run chaos -- --minutes N --seed S [--sharded]`. An even seed uses streaming lists, an odd one paged lists.
import { parseArgs } from "node:util";
import { runChaos } from "./chaos.ts";

const { values } = parseArgs({
  options: {
    minutes: { type: "string", default: "5" },
    sharded: { type: "boolean", default: false },
    seed: { type: "string", default: String(Date.now() % 1e6) },
  },
});
const minutes = Number(values.minutes);
const seed = Number(values.seed);
if (!(minutes >= 0) || !Number.isInteger(seed))
  throw new Error("--minutes takes a number, and --seed a whole number");

console.log(`Seed ${seed}, for at least ${minutes} minutes`);
console.log(
  JSON.stringify(await runChaos({ seed, durationMs: minutes * 60_000, isSharded: values.sharded })),
);
