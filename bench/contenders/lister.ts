import { createOperator } from "keelson";
import { Pod } from "keelson/kinds";
import { Registry } from "prom-client";
import { namespace, progress, target, valueOf } from "./protocol.js";
import { Widget } from "./widget.js";

const operator = createOperator({
  name: "bench",
  namespaces: [namespace],
  metrics: { registry: new Registry() },
  logLevel: "warn",
});
const finish = progress();

operator.controller(Widget, {
  reads: [Pod],
  concurrency: 50,
  async reconcile({ metadata }, ctx) {
    const ready = (await ctx.list(Pod)).filter((pod) => valueOf(pod) > 0);
    if (ready.length !== target) process.exit(1);
    finish(metadata.name);
  },
});

export default operator;
