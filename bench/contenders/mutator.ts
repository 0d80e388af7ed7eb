import { createOperator } from "keelson";
import { ConfigMap, Pod } from "keelson/kinds";
import { Registry } from "prom-client";
import { count, namespace, progress, say } from "./protocol.js";
import { Widget } from "./widget.js";

const operator = createOperator({
  name: "bench",
  namespaces: [namespace],
  metrics: { registry: new Registry() },
  webhooks: {
    host: "127.0.0.1",
    port: Number(process.env.PORT ?? 0),
    certDir: process.env.CERT_DIR,
  },
  logLevel: "warn",
});
operator.mutator(Pod, {
  mutate(pod) {
    pod.spec?.containers.push({ name: "injected", image: "proxy:1" });
  },
});
if (count > 0) {
  const finish = progress();
  operator.controller(Widget, {
    owns: [ConfigMap],
    concurrency: 8,
    async reconcile({ metadata: { name }, spec: { text } }, ctx) {
      await ctx.apply(ConfigMap, { metadata: { name }, data: { text } });
      ctx.setStatus({ text });
      finish(name);
    },
  });
}
say("ready");

export default operator;
