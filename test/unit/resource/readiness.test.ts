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
  ["v1 PersistentVolumeClaim", { phase: "Pending" }, "progressing"],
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
