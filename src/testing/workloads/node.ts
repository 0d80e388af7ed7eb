// What a scheduler, a kubelet and a volume binder would write next. No container is run.
import { timestamp } from "../../base/index.ts";
import type { RawRequest } from "../../client/index.ts";
import { PersistentVolumeClaim, Pod } from "../../kinds/index.ts";
import { controllerOf, type KubeObject } from "../../resource/index.ts";
import { hasPodEnded, isClaimInUse, isPodReady, ofKind } from "./objects.ts";

export const nodeName = "keelson-node";

/** A request to the path of an object, or to one of its subresources. */
type ObjectWrite = Omit<RawRequest, "path"> & { readonly subresource?: string };

/** The writes that take one object a step further, in order. */
export interface NodeStep {
  readonly object: KubeObject;
  readonly writes: readonly ObjectWrite[];
}

interface NodeSetting {
  readonly fails: (pod: Pod) => boolean;
  readonly newIp: () => string;
  readonly wallTime: number;
}

const claimProtection = "kubernetes.io/pvc-protection";
/** A Pod is said to have been ready for this long, so that `minReadySeconds` costs no real time. */
const readyForMs = 3_600_000;

export function nodeSteps(objects: readonly KubeObject[], setting: NodeSetting): NodeStep[] {
  const pods = ofKind(objects, Pod);
  return [
    ...ofKind(objects, PersistentVolumeClaim).map((object) => ({
      object,
      writes: claimWrites(object, pods),
    })),
    ...pods.map((object) => ({ object, writes: podWrites(object, setting) })),
  ].filter(({ writes }) => writes.length > 0);
}

function claimWrites(
  { metadata, spec, status }: PersistentVolumeClaim,
  pods: Pod[],
): ObjectWrite[] {
  const { uid, resourceVersion, finalizers = [], deletionTimestamp } = metadata;
  if (deletionTimestamp !== undefined) {
    if (!finalizers.includes(claimProtection) || isClaimInUse({ metadata } as KubeObject, pods))
      return [];
    const others = finalizers.filter((name) => name !== claimProtection);
    return [{ method: "PATCH", body: { metadata: { resourceVersion, finalizers: others } } }];
  }
  const storage = spec?.resources?.requests?.storage;
  if (status?.phase === "Bound" && status.capacity?.storage === storage) return [];
  const bound = { phase: "Bound", accessModes: spec?.accessModes, capacity: { storage } };
  const naming: ObjectWrite = {
    method: "PATCH",
    body: { metadata: { uid }, spec: { volumeName: `pvc-${uid}` } },
  };
  return [
    ...(spec?.volumeName ? [] : [naming]),
    { method: "PATCH", subresource: "/status", body: { metadata: { uid }, status: bound } },
  ];
}

function podWrites(pod: Pod, setting: NodeSetting): ObjectWrite[] {
  const { metadata, spec, status } = pod;
  const { name, uid } = metadata;
  if (metadata.deletionTimestamp !== undefined) {
    const body = { gracePeriodSeconds: 0, preconditions: { uid } };
    return metadata.deletionGracePeriodSeconds ? [{ method: "DELETE", body }] : [];
  }
  if (hasPodEnded(pod) || spec?.schedulingGates?.length) return [];

  const fails = setting.fails(pod);
  const isOfJob = controllerOf(metadata.ownerReferences)?.kind === "Job";
  const ending = spec?.restartPolicy === "Never" ? "Failed" : "Running";
  const phase = fails ? ending : isOfJob ? "Succeeded" : "Running";
  const isReady = !fails && phase === "Running";
  const hasImages = spec?.containers.every(
    ({ image }, index) => status?.containerStatuses?.[index]?.image === image,
  );
  if (status?.phase === phase && isPodReady(pod) === isReady && hasImages) return [];

  const binding: ObjectWrite = {
    method: "POST",
    subresource: "/binding",
    body: {
      apiVersion: "v1",
      kind: "Binding",
      metadata: { name, uid },
      target: { name: nodeName },
    },
  };
  const body = { metadata: { uid }, status: podStatus(pod, { ...setting, phase, isReady }) };
  return [...(spec?.nodeName ? [] : [binding]), { method: "PATCH", subresource: "/status", body }];
}

function podStatus(
  { spec, status }: Pod,
  { phase, isReady, newIp, wallTime }: NodeSetting & { phase: string; isReady: boolean },
): object {
  const now = timestamp(wallTime);
  const condition = (type: string, isTrue: boolean): object => ({
    type,
    status: isTrue ? "True" : "False",
    lastTransitionTime: isTrue ? timestamp(wallTime - readyForMs) : now,
  });
  const ended = (exitCode: number, reason: string): object => ({
    terminated: { exitCode, reason, startedAt: now, finishedAt: now },
  });
  const states: Record<string, object> = {
    Running: isReady
      ? { running: { startedAt: now } }
      : { waiting: { reason: "CrashLoopBackOff" } },
    Succeeded: ended(0, "Completed"),
    Failed: ended(1, "Error"),
  };
  const ip = status?.podIP ?? newIp();
  return {
    phase,
    startTime: status?.startTime ?? now,
    podIP: ip,
    podIPs: [{ ip }],
    conditions: [
      condition("PodScheduled", true),
      condition("Initialized", true),
      condition("ContainersReady", isReady),
      condition("Ready", isReady),
    ],
    containerStatuses: spec?.containers.map(({ name, image }) => ({
      name,
      image,
      imageID: image,
      ready: isReady,
      started: isReady,
      restartCount: 0,
      state: states[phase],
    })),
  };
}
