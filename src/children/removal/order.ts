import { groupOf, type KindName } from "../../resource/index.ts";

/** The stages in which a set of objects is applied. It is deleted in the reverse order. */
export const stages = [
  "foundations",
  "configuration",
  "bindings",
  "workloads",
  "custom",
  "admission",
] as const;
export type Stage = (typeof stages)[number];

const stageByKind: readonly (readonly [Stage, RegExp])[] = [
  ["foundations", /^(Namespace|CustomResourceDefinition)$/],
  [
    "configuration",
    /^(ServiceAccount|(Cluster)?Role|ConfigMap|Secret|ResourceQuota|LimitRange|NetworkPolicy|PersistentVolume|\w+Class)$/,
  ],
  // The server checks a binding against its role, and a Pod gets variables for the Services that it finds.
  ["bindings", /^((Cluster)?RoleBinding|PersistentVolumeClaim|Service)$/],
  // Until their backend runs, these would fail the requests for all the rest.
  ["admission", /^(\w+WebhookConfiguration|\w+AdmissionPolicy(Binding)?|APIService)$/],
];

function isOfKubernetes(kind: KindName): boolean {
  return /^[^.]*$|\.k8s\.io$/.test(groupOf(kind));
}

/** Custom resources go before the workloads that may have to take their finalizers off. */
export function stageOf(kind: KindName): Stage {
  if (!isOfKubernetes(kind)) return "custom";
  return stageByKind.find(([, form]) => form.test(kind.kind))?.[0] ?? "workloads";
}

/** Deleting such an object deletes other objects or data, so only its creator may. */
export function isContainer(kind: KindName): boolean {
  return (
    isOfKubernetes(kind) &&
    /^(Namespace|CustomResourceDefinition|PersistentVolumeClaim)$/.test(kind.kind)
  );
}
