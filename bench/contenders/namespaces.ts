import { createOperator } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { progress } from "./protocol.js";
import { Widget } from "./widget.js";

const operator = createOperator({ name: "bench", logLevel: "warn" });
const finish = progress();

operator.controller(Widget, {
  namespaceLabels: process.env.SCOPE === "by-label" ? { tenant: "true" } : undefined,
  reads: [ConfigMap, Secret],
  concurrency: 8,
  async reconcile({ metadata: { namespace, name } }, ctx) {
    if ((await ctx.get(ConfigMap, { name })) && (await ctx.get(Secret, { name })))
      finish(namespace);
  },
});

export default operator;
