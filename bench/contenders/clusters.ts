import { createOperator } from "keelson";
import { ConfigMap, Secret, ServiceAccount } from "keelson/kinds";
import { namespace, progress, say } from "./protocol.js";

const operator = createOperator({ name: "bench", logLevel: "error" });
const finish = progress();
const seen = new Map<string, Set<string>>();

operator.controller(ConfigMap, {
  in: operator.clusters({ labels: { cluster: "true" }, namespaces: [namespace] }),
  reads: [Secret, ServiceAccount],
  concurrency: 8,
  async reconcile({ metadata: { name }, data }, ctx) {
    if (
      !data?.app ||
      !(await ctx.get(Secret, { name })) ||
      !(await ctx.get(ServiceAccount, { name }))
    )
      return;
    finish(`${ctx.cluster.name} ${name}`);
    if (data.change === undefined) return;
    const clusters = seen.get(data.change) ?? new Set();
    seen.set(data.change, clusters.add(ctx.cluster.name));
    if (clusters.size === Number(process.env.CLUSTERS)) say("updated");
  },
});

export default operator;
