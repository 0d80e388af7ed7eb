import fc from "fast-check";
import { expect, test } from "vitest";
import { nodeSteps } from "../../../src/testing/workloads/node.ts";
import { progressOf } from "../../../src/testing/workloads/progress.ts";
import { check } from "../../support/property.ts";

const ownedBy = (kind) => [{ kind, uid: "owner", controller: true }];

/** Takes steps as the server would store them, until there are none. */
function runNode(pod, isFailing) {
  const setting = { fails: () => isFailing, newIp: () => "10.244.0.1", wallTime: 4e12 };
  for (let steps = 0; steps < 3; steps++) {
    const [step] = nodeSteps([pod], setting);
    if (step === undefined) return pod;
    for (const { subresource, body } of step.writes) {
      if (subresource === "/binding")
        pod = { ...pod, spec: { ...pod.spec, nodeName: body.target.name } };
      else pod = { ...pod, status: body.status };
    }
  }
  throw new Error("The kubelet never stops");
}

test("the kubelet comes to rest for any Pod, whose readiness then follows its test", () =>
  check(
    fc.property(
      fc.constantFrom("Job", "ReplicaSet"),
      fc.constantFrom("Always", "OnFailure", "Never"),
      fc.array(fc.boolean(), { minLength: 1, maxLength: 5 }),
      (owner, restartPolicy, failures) => {
        const metadata = { name: "a", uid: "a", ownerReferences: ownedBy(owner) };
        const spec = { restartPolicy, containers: [{ name: "a", image: "a" }] };
        let pod = { apiVersion: "v1", kind: "Pod", metadata, spec, status: { phase: "Pending" } };
        for (const isFailing of failures) {
          const before = pod.status.phase;
          pod = runNode(pod, isFailing);
          const { phase, conditions } = pod.status;
          const isReady = conditions.find(({ type }) => type === "Ready").status === "True";
          if (before === "Succeeded" || before === "Failed") expect(phase).toBe(before);
          expect(isReady).toBe(phase === "Running" && !isFailing);
          expect(pod.spec.nodeName).toBeDefined();
        }
      },
    ),
  ));

test.for([
  [
    "has not seen its spec",
    { observedGeneration: 1, replicas: 1, readyReplicas: 1 },
    true,
    "behind",
  ],
  ["has not counted a ready Pod", { replicas: 1 }, true, "behind"],
  ["waits for a Pod", { replicas: 1 }, false, "unfinished"],
  ["is up", { replicas: 1, readyReplicas: 1 }, true, "done"],
])("the progress of a StatefulSet that %s", ([, counts, isReady, progress]) => {
  const revisions = { currentRevision: "r", updateRevision: "r", updatedReplicas: 1 };
  const set = {
    apiVersion: "apps/v1",
    kind: "StatefulSet",
    metadata: { uid: "owner", generation: 2 },
    spec: { replicas: 1 },
    status: { observedGeneration: 2, ...revisions, ...counts },
  };
  const labels = { "controller-revision-hash": "r" };
  const pod = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { uid: "pod", labels, ownerReferences: ownedBy("StatefulSet") },
    status: { conditions: [{ type: "Ready", status: isReady ? "True" : "False" }] },
  };
  expect(progressOf([set, pod])).toBe(progress);
});
