import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { createOperator } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { Registry } from "prom-client";
import { namespace, say } from "./protocol.js";
import { Widget } from "./widget.js";

const waitMs = Number(process.env.WAIT_MS);
const operator = createOperator({
  name: "bench",
  namespaces: [namespace],
  sharding: { namespace },
  metrics: { registry: new Registry() },
  logLevel: "warn",
});
let runs = 0;

operator.controller(Widget, {
  owns: [ConfigMap],
  concurrency: waitMs > 0 ? 2 : 8,
  stats: {
    report({ type }) {
      if (type === "reconcile") runs += 1;
    },
  },
  async reconcile({ metadata: { name }, spec: { text }, status }, ctx) {
    if (waitMs > 0) return sleep(waitMs);
    await ctx.apply(ConfigMap, { metadata: { name }, data: { text } });
    ctx.setStatus({ text });
    if (status === undefined)
      ctx.events.record({ reason: "Synced", message: "The child is in place" });
  },
});
createInterface({ input: process.stdin }).on("line", () =>
  say("state", { runs, ...operator.inspect().shard }),
);

export default operator;
