import { createOperator } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { Registry, type Counter } from "prom-client";
import { count, namespace, nextCommand, say } from "./protocol.js";
import { Widget } from "./widget.js";

// The peer always keeps its metrics, so this one does too.
const registry = new Registry();
const operator = createOperator({
  name: "bench",
  namespaces: [namespace],
  metrics: { registry },
  logLevel: "warn",
});
const latencies: Record<string, number> = {};
const done = new Set<string>();

const controller = operator.controller(Widget, {
  owns: [ConfigMap],
  concurrency: 8,
  async reconcile({ metadata: { name }, spec: { text, editedAt }, status }, ctx) {
    if (editedAt !== undefined) latencies[name] ??= Date.now() - editedAt;
    await ctx.apply(ConfigMap, { metadata: { name }, data: { text } });
    ctx.setStatus({ text });
    if (status === undefined)
      ctx.events.record({ reason: "Synced", message: "The child is in place" });
  },
  stats: {
    report(stat) {
      if (stat.type !== "reconcile" || stat.result !== "success" || done.has(stat.key)) return;
      done.add(stat.key);
      if (done.size === 1) say("working");
      if (done.size === count) say("converged");
    },
  },
});
void operator.run();
say("ready");

for (;;) {
  if ((await nextCommand()) === "resync") {
    done.clear();
    for (let index = 0; index < count; index++)
      controller.enqueue({ namespace, name: `widget-${index}` });
    continue;
  }
  const { values } = await (
    registry.getSingleMetric("rest_client_requests_total") as Counter
  ).get();
  say("result", { requests: values.reduce((sum, { value }) => sum + value, 0), latencies });
}
