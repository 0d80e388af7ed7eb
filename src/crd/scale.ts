import { groupOf, type Kind } from "../resource/index.ts";
import { isResource } from "./define-resource.ts";

const scalable = [
  "apps/Deployment",
  "apps/StatefulSet",
  "apps/ReplicaSet",
  "/ReplicationController",
];

/** Whether Kubernetes itself defines the kind. Some groups under k8s.io are CRDs, but none of those has a scale. */
function isKubernetes(kind: Kind): boolean {
  const group = groupOf(kind);
  return !group.includes(".") || group.endsWith(".k8s.io");
}

/** The field that the kind's subresource `scale` sets. For somebody else's CRD, only the server knows. */
export function scalePathOf(kind: Kind): readonly string[] | "none" | "unknown" {
  if (isResource(kind))
    return kind.definition.scale?.specReplicasPath.split(".").slice(1) ?? "none";
  if (!isKubernetes(kind)) return "unknown";
  return scalable.includes(`${groupOf(kind)}/${kind.kind}`) ? ["spec", "replicas"] : "none";
}
