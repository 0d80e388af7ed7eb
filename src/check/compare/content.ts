// What is compared of an object. The rest tells how it got there, and not where it is.
import { isRecord, valueIn } from "../../base/index.ts";
import { isConversionAnnotation } from "../../crd/index.ts";
import { Pod } from "../../kinds/index.ts";
import { appliedPrefix, inventoryPrefix, type UnknownObject } from "../../resource/index.ts";
import { isOfKind, isPodReady, workloadKinds } from "../../testing/index.ts";

const counters = new Set(["observedGeneration", "lastTransitionTime"]);
const rolloutCounter = /^(deployment\.kubernetes\.io\/|deprecated\.daemonset\.template\.)/;
const workloadStatus = [
  "replicas",
  "readyReplicas",
  "updatedReplicas",
  "numberReady",
  "updatedNumberScheduled",
  "succeeded",
  "failed",
  "phase",
];

export function contentOf(
  object: UnknownObject,
  { isOfCluster }: { isOfCluster: boolean },
): object {
  const { metadata, apiVersion: _apiVersion, kind, status: whole, ...rest } = object;
  const { labels, finalizers, ownerReferences, deletionTimestamp } = metadata;
  const status = statusOf(object);
  // What a controller copies from a template would only repeat a difference of its owner.
  if (isOfCluster && kind === "Pod") {
    const { "apps.kubernetes.io/pod-index": _index, ...shared } = labels ?? {};
    return { metadata: { labels: shared, deletionTimestamp }, status };
  }
  if (isOfCluster) {
    const resources = valueIn(rest, ["spec", "resources"]);
    return { metadata: { deletionTimestamp }, spec: { resources }, status };
  }
  const annotations = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) =>
      !key.startsWith(appliedPrefix) &&
      !key.startsWith(inventoryPrefix) &&
      !isConversionAnnotation(key) &&
      !rolloutCounter.test(key),
  );
  const kept = {
    labels,
    annotations: Object.fromEntries(annotations),
    finalizers: finalizers?.toSorted(),
    ownerReferences,
    deletionTimestamp,
  };
  return { metadata: kept, ...rest, status: whole && status };
}

function statusOf(object: UnknownObject): unknown {
  const { status } = object;
  if (!workloadKinds.some((kind) => isOfKind(object, kind))) return status;
  const counts = workloadStatus.map((name) => [name, valueIn(status, [name]) || undefined]);
  return {
    ...Object.fromEntries(counts),
    ready: isOfKind(object, Pod) ? isPodReady(object) : undefined,
  };
}

/** For `JSON.stringify`. */
export function withoutHistory(key: string, member: unknown): unknown {
  if (counters.has(key) || (Array.isArray(member) && member.length === 0 && key !== ""))
    return undefined;
  if (key !== "conditions" || !Array.isArray(member) || !member.every(isRecord)) return member;
  // Conditions are found by their type. One such as Degraded is often False only after it has been
  // True, and a reason or a message may tell of the last thing that happened.
  return Object.fromEntries(
    member
      .filter(({ type, status }) => type === "Ready" || status !== "False")
      .map(({ type, status, reason }) => [
        String(type),
        { status, reason: type === "Ready" && status !== "True" ? reason : undefined },
      ]),
  );
}
