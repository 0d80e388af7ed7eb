// Where there is no kube-controller-manager, no Pods are made, and workloads are only said to be up.
import { timestamp } from "../../base/index.ts";
import type { UnknownObject } from "../../resource/index.ts";
import { kindAndGroup } from "../operators/operator-under-test.ts";

type Workload = UnknownObject & {
  spec?: {
    replicas?: number;
    completions?: number;
    suspend?: boolean;
    accessModes?: string[];
    resources?: { requests?: object };
  };
  status?: Record<string, unknown>;
};

/** The status that it would have once its Pods had run, if it does not have it yet. */
export function statusWhenUp(object: Workload): object | undefined {
  const {
    metadata: { generation: observedGeneration, deletionTimestamp },
    spec = {},
    status = {},
  } = object;
  const { replicas = 1 } = spec;
  const now = timestamp(Date.now());
  const conditions = (...types: [type: string, reason?: string][]): object[] =>
    types.map(([type, reason]) => ({ type, reason, status: "True", lastTransitionTime: now }));
  const counts = {
    observedGeneration,
    replicas,
    readyReplicas: replicas,
    availableReplicas: replicas,
  };
  const isBehind = status.observedGeneration !== observedGeneration;
  if (deletionTimestamp !== undefined) return undefined;

  const byType: Record<string, object | false> = {
    "Deployment.apps": isBehind && {
      ...counts,
      updatedReplicas: replicas,
      conditions: conditions(
        ["Available", "MinimumReplicasAvailable"],
        ["Progressing", "NewReplicaSetAvailable"],
      ),
    },
    "ReplicaSet.apps": isBehind && { ...counts, fullyLabeledReplicas: replicas },
    "StatefulSet.apps": isBehind && {
      ...counts,
      currentReplicas: replicas,
      updatedReplicas: replicas,
      currentRevision: "1",
      updateRevision: "1",
    },
    "DaemonSet.apps": isBehind && {
      observedGeneration,
      desiredNumberScheduled: 1,
      currentNumberScheduled: 1,
      updatedNumberScheduled: 1,
      numberReady: 1,
      numberAvailable: 1,
    },
    "Job.batch": !spec.suspend &&
      !status.startTime && {
        startTime: now,
        completionTime: now,
        succeeded: spec.completions ?? 1,
        conditions: conditions(["SuccessCriteriaMet"], ["Complete"]),
      },
    "Pod.": status.phase === "Pending" && {
      phase: "Running",
      conditions: conditions(["PodScheduled"], ["Initialized"], ["ContainersReady"], ["Ready"]),
    },
    "PersistentVolumeClaim.": status.phase === "Pending" && {
      phase: "Bound",
      accessModes: spec.accessModes,
    },
  };
  return byType[kindAndGroup(object)] || undefined;
}
