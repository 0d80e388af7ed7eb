import { readiness } from "keelson";
import { expect, test } from "vitest";

const conditions = (...list) => ({
  conditions: list.map(([type, status, reason]) => ({ type, status, reason })),
});
const rolledOut = {
  replicas: 1,
  updatedReplicas: 1,
  readyReplicas: 1,
  availableReplicas: 1,
  ...conditions(["Available", "True"], ["Progressing", "True", "NewReplicaSetAvailable"]),
};

test.for([
  ["apps/v1 Deployment", undefined, "progressing"],
  ["apps/v1 Deployment", rolledOut, "ready"],
  ["apps/v1 Deployment", { ...rolledOut, observedGeneration: 1 }, "progressing"],
  ["apps/v1 Deployment", { ...rolledOut, replicas: 2 }, "progressing"],
  [
    "apps/v1 Deployment",
    conditions(["Progressing", "False", "ProgressDeadlineExceeded"]),
    "failed",
  ],
  ["apps/v1 StatefulSet", rolledOut, "ready"],
  [
    "apps/v1 StatefulSet",
    { ...rolledOut, currentRevision: "a", updateRevision: "b" },
    "progressing",
  ],
  ["apps/v1 DaemonSet", { observedGeneration: 2, desiredNumberScheduled: 1 }, "progressing"],
  ["batch/v1 Job", conditions(["Failed", "True"]), "failed"],
  ["batch/v1 Job", conditions(["Complete", "True"]), "ready"],
  [
    "v1 Pod",
    { containerStatuses: [{ name: "a", state: { waiting: { reason: "CrashLoopBackOff" } } }] },
    "failed",
  ],
  ["batch/v1 Job", { startTime: "2030-01-01T00:00:00Z", active: 1 }, "progressing"],
  ["v1 Pod", { phase: "Failed" }, "failed"],
  ["v1 Pod", { phase: "Succeeded" }, "ready"],
  [
    "v1 Pod",
    { initContainerStatuses: [{ name: "a", state: { waiting: { reason: "CrashLoopBackOff" } } }] },
    "failed",
  ],
  ["v1 PersistentVolumeClaim", { phase: "Pending" }, "progressing"],
  ["v1 PersistentVolumeClaim", { phase: "Lost" }, "failed"],
  ["v1 PersistentVolume", { phase: "Failed" }, "failed"],
  ["v1 ReplicationController", { replicas: 1 }, "progressing"],
  ["apiregistration.k8s.io/v1 APIService", conditions(["Available", "False"]), "progressing"],
  ["example.com/v1 Shop", { observedGeneration: -1 }, "progressing"],
  ["v1 ConfigMap", undefined, "ready"],
  ["example.com/v1 Deployment", conditions(["Ready", "True"]), "ready"],
  ["example.com/v1 Shop", conditions(["Ready", "Unknown"]), "progressing"],
  ["example.com/v1 Shop", conditions(["Ready", "False"], ["Stalled", "True"]), "failed"],
])("%s with %j is %s", ([type, status, state]) => {
  const [apiVersion, kind] = type.split(" ");
  const object = { apiVersion, kind, metadata: { generation: 2 }, status };
  expect(readiness(object).state).toBe(state);
  expect(readiness({ ...object, metadata: { deletionTimestamp: "now" } }).state).toBe(
    "progressing",
  );
});

const onDelete = { updateStrategy: { type: "OnDelete" } };
const balanced = { type: "LoadBalancer", clusterIP: "10.0.0.1" };

test.for([
  ["apps/v1 StatefulSet", onDelete, { replicas: 1 }, "progressing"],
  ["apps/v1 StatefulSet", onDelete, { replicas: 1, readyReplicas: 1, updatedReplicas: 0 }, "ready"],
  ["v1 Service", balanced, { loadBalancer: {} }, "progressing"],
  ["v1 Service", balanced, { loadBalancer: { ingress: [{ ip: "192.0.2.1" }] } }, "ready"],
])("%s with the spec %j and %j is %s", ([type, spec, status, state]) => {
  const [apiVersion, kind] = type.split(" ");
  expect(readiness({ apiVersion, kind, metadata: {}, spec, status }).state).toBe(state);
});
