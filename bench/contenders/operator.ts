import { createOperator } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { Registry } from "prom-client";
import { namespace, progress, say } from "./protocol.js";
import { Widget } from "./widget.js";

const operator = createOperator({
  name: "bench",
  namespaces: [namespace],
  metrics: { registry: new Registry() },
  logLevel: "warn",
});
const finish = progress();

operator.controller(Widget, {
  owns: [ConfigMap],
  concurrency: 8,
  async reconcile({ metadata: { name }, spec: { text }, status }, ctx) {
    await ctx.apply(ConfigMap, { metadata: { name }, data: { text } });
    ctx.setStatus({ text });
    if (status === undefined)
      ctx.events.record({ reason: "Synced", message: "The child is in place" });
  },
  // The status is written after `reconcile` has returned, so only this sees the end of a run.
  stats: {
    report(stat) {
      if (stat.type === "reconcile" && stat.result === "success") finish(stat.key);
    },
  },
});
say("ready");

export default operator;
