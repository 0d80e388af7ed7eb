import {
  ControllerRevision,
  DaemonSet,
  Deployment,
  Job,
  PersistentVolumeClaim,
  Pod,
  ReplicaSet,
  StatefulSet,
} from "../../kinds/index.ts";
import type { Kind, KubeObject } from "../../resource/index.ts";

/** The kinds that the workload controllers, the kubelet and the volume binder write. */
export const workloadKinds: readonly Kind[] = [
  Pod,
  PersistentVolumeClaim,
  Deployment,
  ReplicaSet,
  StatefulSet,
  DaemonSet,
  ControllerRevision,
  Job,
];

export function isOfKind<T extends KubeObject>(object: KubeObject, kind: Kind<T>): object is T {
  return object.kind === kind.kind && object.apiVersion === kind.apiVersion;
}

export function ofKind<T extends KubeObject>(objects: readonly KubeObject[], kind: Kind<T>): T[] {
  return objects.filter((object) => isOfKind(object, kind));
}

export function isPodReady({ status }: Pod): boolean {
  return status?.conditions?.find(({ type }) => type === "Ready")?.status === "True";
}

export function hasPodEnded({ status }: Pod): boolean {
  return status?.phase === "Succeeded" || status?.phase === "Failed";
}

/** Whether a Pod that has not ended mounts the claim. */
export function isClaimInUse({ metadata }: KubeObject, pods: readonly Pod[]): boolean {
  return pods.some(
    (pod) =>
      pod.metadata.namespace === metadata.namespace &&
      !hasPodEnded(pod) &&
      pod.spec?.volumes?.some((each) => each.persistentVolumeClaim?.claimName === metadata.name),
  );
}
