// kube-controller-manager does not say when its queues are empty. So this works out from the objects
// whether a controller still owes a write.
import { DaemonSet, Deployment, Job, Pod, ReplicaSet, StatefulSet } from "../../kinds/index.ts";
import { controllerOf, readiness, type KubeObject } from "../../resource/index.ts";
import { hasPodEnded, isOfKind, isPodReady, ofKind } from "./objects.ts";

/**
 * `behind`: a controller has yet to act on what is stored. `unfinished`: a rollout is not over, so it
 * may take a step at any moment, or be waiting for a Pod.
 */
export type Progress = "behind" | "unfinished" | "done";

interface Counted extends KubeObject {
  readonly spec?: { readonly replicas?: number };
  readonly status?: {
    readonly observedGeneration?: number;
    readonly replicas?: number;
    readonly readyReplicas?: number;
  };
}

export function progressOf(objects: readonly KubeObject[]): Progress {
  const all = objects
    .filter(({ metadata }) => metadata.deletionTimestamp === undefined)
    .map((object) => {
      const children = objects.filter(
        ({ metadata }) => controllerOf(metadata.ownerReferences)?.uid === object.metadata.uid,
      );
      return progressOfOne(object, children);
    });
  return all.includes("behind") ? "behind" : all.includes("unfinished") ? "unfinished" : "done";
}

/** How long nothing must have changed before the controllers count as being at rest all the same. */
export function quietNeededMs(objects: readonly KubeObject[]): number {
  const progress = progressOf(objects);
  if (progress === "done") return 0;
  const waitsForPod = ofKind(objects, Pod).some(
    (pod) => pod.status?.phase !== "Succeeded" && !isPodReady(pod),
  );
  // A controller can be behind for good, as when the server refuses its Pods.
  return progress === "behind" ? 3_000 : waitsForPod ? 250 : 1_500;
}

function progressOfOne(object: KubeObject, children: readonly KubeObject[]): Progress {
  const pods = ofKind(children, Pod);
  if (isOfKind(object, Job)) return progressOfJob(object, pods);
  const agrees = statusAgrees(object, children);
  if (agrees === undefined) return "done";
  if (!agrees || (object as Counted).status?.observedGeneration !== object.metadata.generation)
    return "behind";
  if (isOfKind(object, ReplicaSet)) return "done";
  const isPaused = isOfKind(object, Deployment) && object.spec?.paused;
  return isPaused || readiness(object).state !== "progressing" ? "done" : "unfinished";
}

/** Whether the counts in the status are those of the children. It is `undefined` for other kinds. */
function statusAgrees(object: KubeObject, children: readonly KubeObject[]): boolean | undefined {
  const pods = ofKind(children, Pod);
  const active = pods.filter((pod) => !pod.metadata.deletionTimestamp && !hasPodEnded(pod));
  const { spec, status } = object as Counted;
  const counts = (all: number, ready: number): boolean =>
    (status?.replicas ?? 0) === all && (status?.readyReplicas ?? 0) === ready;

  if (isOfKind(object, ReplicaSet)) {
    const isRefused = object.status?.conditions?.some(({ type }) => type === "ReplicaFailure");
    const isFull = isRefused || active.length === spec?.replicas;
    return isFull && counts(active.length, active.filter(isPodReady).length);
  }
  if (isOfKind(object, Deployment)) {
    const sets = ofKind(children, ReplicaSet);
    const sum = (count: "replicas" | "readyReplicas"): number =>
      sets.reduce((total, set) => total + (set.status?.[count] ?? 0), 0);
    return counts(sum("replicas"), sum("readyReplicas"));
  }
  if (isOfKind(object, StatefulSet)) {
    const updated = active.filter(
      ({ metadata }) =>
        metadata.labels?.["controller-revision-hash"] === object.status?.updateRevision,
    );
    const countsUpdated = (object.status?.updatedReplicas ?? 0) === updated.length;
    return countsUpdated && counts(pods.length, pods.filter(isPodReady).length);
  }
  if (isOfKind(object, DaemonSet)) {
    const { desiredNumberScheduled, numberReady } = object.status ?? {};
    return pods.length === desiredNumberScheduled && pods.filter(isPodReady).length === numberReady;
  }
  return undefined;
}

function progressOfJob(job: Job, pods: readonly Pod[]): Progress {
  const has = (wanted: string): boolean =>
    job.status?.conditions?.some(({ type, status }) => type === wanted && status === "True") ??
    false;
  if (has("Complete") || has("Failed") || (job.spec?.suspend && has("Suspended"))) return "done";
  const running = pods.filter((pod) => !hasPodEnded(pod));
  const failed = pods.filter(({ status }) => status?.phase === "Failed");
  // After a failure the controller waits 10 s or more before it makes another Pod.
  const isBackingOff = failed.length > 0 && failed.length === job.status?.failed;
  const isRunning = running.length > 0 && running.length === job.status?.active;
  return isBackingOff || isRunning ? "unfinished" : "behind";
}
