import { anyKind, createOperator, defineResource } from "keelson";
import { ServiceAccount } from "keelson/kinds";
import * as z from "zod";

export const Bundle = defineResource({
  apiVersion: "example.com/v1",
  kind: "Bundle",
  plural: "bundles",
  scope: "Namespaced",
  spec: z.object({
    serviceAccountName: z.string().describe("The account as which the manifests are applied."),
    manifests: z.array(z.record(z.string(), z.unknown())),
  }),
});

// The operator itself only reads. Each write has the rights of the Bundle's own account.
const permissions = [
  { apiGroups: ["*"], resources: ["*"], verbs: ["get", "list", "watch"] },
  { kind: ServiceAccount, verbs: ["impersonate"] },
];

const operator = createOperator({ name: "bundle-operator", permissions });

operator.controller(Bundle, {
  owns: [anyKind],
  manageReady: true,
  async reconcile({ spec: { manifests, serviceAccountName: serviceAccount } }, ctx) {
    const { state, message } = await ctx.applyAll(manifests, { serviceAccount });
    const status = state === "ready" ? "True" : "False";
    ctx.setCondition({ type: "Ready", status, reason: "Applied", message });
  },
});

export default operator;
