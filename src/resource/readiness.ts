import type { Condition } from "./conditions.ts";
import { groupOf } from "./kind.ts";
import type { Frozen, KubeObject } from "./object.ts";

/** Whether an object has got to what its spec asks for. */
export interface Readiness {
  readonly state: "ready" | "progressing" | "failed";
  readonly message: string;
}

/** The fields that the rules read, of whichever kind. */
interface Observed {
  readonly spec: {
    readonly type?: string;
    readonly replicas?: number;
    readonly updateStrategy?: {
      readonly type?: string;
      readonly rollingUpdate?: { readonly partition?: number };
    };
  };
  readonly status: Readonly<Record<string, unknown>>;
  readonly condition: (type: string) => Partial<Condition> | undefined;
}

const ready = (message: string): Readiness => ({ state: "ready", message });
const progressing = (message: string): Readiness => ({ state: "progressing", message });
const failed = (message: string): Readiness => ({ state: "failed", message });
const textOf = ({ message, reason, type = "" }: Partial<Condition>): string =>
  message || reason || type;

/** The first count that is short of the wanted number, if any. */
function shortOf(
  { status }: Observed,
  wanted: number,
  counts: readonly string[],
): Readiness | undefined {
  const short = counts.find((name) => Number(status[name] ?? 0) < wanted);
  return short === undefined
    ? undefined
    : progressing(`${short} is ${Number(status[short] ?? 0)} of ${wanted}`);
}

function replicated(observed: Observed, counts: readonly string[]): Readiness | undefined {
  const { replicas: wanted = 1 } = observed.spec;
  const surplus = Number(observed.status.replicas ?? 0) - wanted;
  return (
    shortOf(observed, wanted, counts) ??
    (surplus > 0 ? progressing(`Waiting for ${surplus} old replicas to end`) : undefined)
  );
}

function byCondition({ condition }: Observed, type: string): Readiness {
  const found = condition(type);
  return found?.status === "True"
    ? ready(textOf(found))
    : progressing(found ? textOf(found) : `Not ${type} yet`);
}

const rules: Readonly<Record<string, (observed: Observed) => Readiness>> = {
  "apps/Deployment"(observed) {
    const progress = observed.condition("Progressing");
    if (progress?.reason === "ProgressDeadlineExceeded") return failed(textOf(progress));
    const counts = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"];
    const isRolling = progress !== undefined && progress.reason !== "NewReplicaSetAvailable";
    return (
      replicated(observed, counts) ??
      (isRolling ? progressing(textOf(progress)) : byCondition(observed, "Available"))
    );
  },
  "apps/StatefulSet"(observed) {
    const {
      spec: { replicas = 1, updateStrategy },
      status,
    } = observed;
    const counted = replicated(observed, ["replicas", "readyReplicas"]);
    // Its Pods are updated only when somebody deletes them.
    if (updateStrategy?.type === "OnDelete") return counted ?? ready("All replicas are ready");
    const partition = updateStrategy?.rollingUpdate?.partition ?? 0;
    const isRolling = partition === 0 && status.currentRevision !== status.updateRevision;
    return (
      counted ??
      shortOf(observed, replicas - partition, ["updatedReplicas"]) ??
      (isRolling ? progressing("The rollout is not complete") : ready("All replicas are ready"))
    );
  },
  "apps/DaemonSet"(observed) {
    const { observedGeneration, desiredNumberScheduled = 0 } = observed.status;
    if (observedGeneration === undefined) return progressing("Its controller has not seen it yet");
    const counts = [
      "currentNumberScheduled",
      ...(observed.spec.updateStrategy?.type === "OnDelete" ? [] : ["updatedNumberScheduled"]),
      "numberAvailable",
      "numberReady",
    ];
    return shortOf(observed, Number(desiredNumberScheduled), counts) ?? ready("All Pods are ready");
  },
  "apps/ReplicaSet"(observed) {
    const failure = observed.condition("ReplicaFailure");
    if (failure?.status === "True") return progressing(textOf(failure));
    return (
      replicated(observed, ["availableReplicas", "readyReplicas"]) ??
      ready("All replicas are ready")
    );
  },
  "batch/Job"({ condition, status }) {
    const failure = condition("Failed");
    if (failure?.status === "True") return failed(textOf(failure));
    if (condition("Complete")?.status === "True") return ready("The Job is complete");
    if (condition("Suspended")?.status === "True") return progressing("The Job is suspended");
    return progressing(status.startTime ? "The Job is running" : "The Job has not started");
  },
  "/Pod"(observed) {
    const { phase, containerStatuses, initContainerStatuses } = observed.status;
    if (phase === "Succeeded") return ready("The Pod has succeeded");
    if (phase === "Failed") return failed("The Pod has failed");
    const containers = [initContainerStatuses ?? [], containerStatuses ?? []].flat() as {
      name: string;
      state?: { waiting?: { reason?: string } };
    }[];
    const crashing = containers.find(({ state }) => state?.waiting?.reason === "CrashLoopBackOff");
    return crashing
      ? failed(`The container ${crashing.name} keeps crashing`)
      : byCondition(observed, "Ready");
  },
  "/PersistentVolumeClaim"({ status }) {
    if (status.phase === "Lost") return failed("Its volume is gone");
    return status.phase === "Bound" ? ready("Bound") : progressing("Not bound yet");
  },
  "/PersistentVolume"({ status }) {
    if (status.phase === "Failed") return failed("It could not be reclaimed");
    return status.phase === "Pending" ? progressing("It is not available yet") : ready("It exists");
  },
  "/Service"({ spec, status }) {
    const { ingress = [] } = (status.loadBalancer ?? {}) as { ingress?: unknown[] };
    return spec.type === "LoadBalancer" && ingress.length === 0
      ? progressing("Its load balancer has no address yet")
      : ready("It exists");
  },
  "/ReplicationController": (observed) =>
    replicated(observed, ["availableReplicas", "readyReplicas"]) ?? ready("All replicas are ready"),
  "apiregistration.k8s.io/APIService": (observed) => byCondition(observed, "Available"),
  "apiextensions.k8s.io/CustomResourceDefinition"(observed) {
    const names = observed.condition("NamesAccepted");
    return names?.status === "False" ? failed(textOf(names)) : byCondition(observed, "Established");
  },
};

/** For built-in kinds and for any kind with conditions. It follows kstatus, but work that is unfinished or has failed is never ready. */
export function readiness(object: Frozen<KubeObject>): Readiness {
  const { apiVersion, kind, metadata } = object;
  const { spec, status: stored } = object as {
    spec?: Observed["spec"];
    status?: Observed["status"];
  };
  const status = stored ?? {};
  const conditions = (Array.isArray(status.conditions) ? status.conditions : []) as Condition[];
  const observed: Observed = {
    spec: spec ?? {},
    status,
    condition: (type) => conditions.find((each) => each?.type === type),
  };
  if (metadata.deletionTimestamp !== undefined) return progressing("It is being deleted");
  const seen = status.observedGeneration ?? observed.condition("Ready")?.observedGeneration;
  if (typeof seen === "number" && seen < (metadata.generation ?? 0))
    return progressing("Its controller has not seen the latest change");
  const reconciling = observed.condition("Reconciling");
  const stalled = observed.condition("Stalled");
  if (reconciling?.status === "True") return progressing(textOf(reconciling));
  if (stalled?.status === "True") return failed(textOf(stalled));
  const rule = rules[`${groupOf({ apiVersion })}/${kind}`];
  if (rule !== undefined) return rule(observed);
  return observed.condition("Ready") ? byCondition(observed, "Ready") : ready("It exists");
}
