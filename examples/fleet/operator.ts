import { createOperator, defineResource } from "keelson";
import { ConfigMap } from "keelson/kinds";
import * as z from "zod";

const texts = z.record(z.string(), z.string());

export const Addon = defineResource({
  apiVersion: "example.com/v1",
  kind: "Addon",
  plural: "addons",
  scope: "Namespaced",
  spec: z.object({ clusterSelector: texts.optional(), data: texts }),
  status: z.object({ selected: z.int(), ready: z.int() }),
});

const operator = createOperator({ name: "fleet-operator" });
// Each Secret with this label holds the kubeconfig of a cluster.
const fleet = operator.clusters({ labels: { "example.com/cluster": "true" } });

operator.controller(Addon, {
  owns: [{ kind: ConfigMap, in: fleet }],
  async reconcile({ metadata: { namespace, name }, spec }, ctx) {
    const clusters = await ctx.clusters(fleet, { labels: spec.clusterSelector });
    const metadata = { namespace: "default", name: `${namespace}.${name}` };
    // A cluster that fails holds up no other, and its return runs this again.
    const results = await Promise.allSettled(
      clusters.map((cluster) => cluster.apply(ConfigMap, { metadata, data: spec.data })),
    );
    await ctx.prune(ConfigMap);
    const ready = results.filter(({ status }) => status === "fulfilled").length;
    ctx.setStatus({ selected: clusters.length, ready });
  },
});

export default operator;
