import { createOperator, defineResource } from "keelson";
import { ConfigMap, Namespace, ResourceQuota } from "keelson/kinds";
import * as z from "zod";

export const Tenant = defineResource({
  apiVersion: "example.com/v1",
  kind: "Tenant",
  plural: "tenants",
  scope: "Cluster",
  spec: z.object({ plan: z.string().default("small") }),
  status: z.object({ namespace: z.string().optional() }),
});

const operator = createOperator({ name: "tenant-operator" });

operator.controller(Tenant, {
  owns: [Namespace, ResourceQuota],
  reads: [ConfigMap],
  async reconcile({ metadata, spec }, ctx) {
    const plan = await ctx.get(ConfigMap, { namespace: "default", name: `plan-${spec.plan}` });
    if (!plan) {
      const problem = { reason: "PlanMissing", message: `There is no plan named ${spec.plan}` };
      ctx.events.record({ type: "Warning", ...problem });
      ctx.setCondition({ type: "Ready", status: "False", ...problem });
      return; // Creating the plan triggers another run.
    }
    const namespace = `tenant-${metadata.name}`;
    await ctx.apply(Namespace, { metadata: { name: namespace } });
    await ctx.apply(ResourceQuota, {
      metadata: { namespace, name: "plan" },
      spec: { hard: plan.data ?? {} },
    });
    ctx.setStatus({ namespace });
    ctx.setCondition({ type: "Ready", status: "True", reason: "Provisioned" });
  },
});

export default operator; // `keelson run operator.ts`, or: await operator.run({ signal })
