import { createOperator, readiness } from "keelson";
import {
  ConfigMap,
  ControllerRevision,
  DaemonSet,
  Deployment,
  Job,
  Namespace,
  PersistentVolumeClaim,
  Pod,
  StatefulSet,
} from "keelson/kinds";
import { startControlPlane } from "keelson/testing";
import { afterAll, beforeAll, expect, test as base } from "vitest";
import { eventually } from "../../support/world.ts";

let plane;
beforeAll(async () => void (plane = await startControlPlane({ workloads: true })));
afterAll(() => plane.stop());

const test = base.extend({
  async namespace({ task: _task }, use) {
    const made = await plane.client.create(Namespace, { metadata: { generateName: "test-" } });
    await use(made.metadata.name);
  },
}).concurrent;

function workload(namespace, { image = "app:1", pod, ...spec } = {}) {
  const labels = { app: "a" };
  const template = { metadata: { labels }, spec: { containers: [{ name: "a", image }], ...pod } };
  return {
    metadata: { namespace, name: "a" },
    spec: { selector: { matchLabels: labels }, template, ...spec },
  };
}
const stateOf = async (kind, namespace) =>
  readiness(await plane.client.get(kind, { namespace, name: "a" })).state;
const becomes = (state, kind, namespace) =>
  eventually(async () => expect(await stateOf(kind, namespace)).toBe(state));
const namesOf = async (kind, namespace) =>
  (await plane.client.list(kind, { namespace })).map(({ metadata }) => metadata.name);

test("a StatefulSet gets Pods, claims and revisions, and retains its claims", async ({
  namespace,
}) => {
  const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  const volumeClaimTemplates = [{ metadata: { name: "data" }, spec: claim }];
  await plane.client.apply(StatefulSet, workload(namespace, { replicas: 2, volumeClaimTemplates }));
  await becomes("ready", StatefulSet, namespace);
  const next = { replicas: 1, image: "app:2", volumeClaimTemplates };
  await plane.client.apply(StatefulSet, workload(namespace, next));
  await becomes("ready", StatefulSet, namespace);

  expect(await namesOf(Pod, namespace)).toEqual(["a-0"]);
  expect(await namesOf(PersistentVolumeClaim, namespace)).toEqual(["data-a-0", "data-a-1"]);
  expect(await namesOf(ControllerRevision, namespace)).toHaveLength(2);

  const key = { namespace, name: "data-a-0" };
  const merge = { spec: { resources: { requests: { storage: "2Gi" } } } };
  await plane.client.patch(PersistentVolumeClaim, key, { merge });
  await eventually(async () =>
    expect((await plane.client.get(PersistentVolumeClaim, key)).status).toMatchObject({
      phase: "Bound",
      capacity: { storage: "2Gi" },
    }),
  );

  // The claim that a Pod mounts outlasts the one that none does.
  await plane.client.delete(PersistentVolumeClaim, key);
  await plane.client.delete(PersistentVolumeClaim, { namespace, name: "data-a-1" });
  await eventually(async () =>
    expect(await namesOf(PersistentVolumeClaim, namespace)).toEqual(["data-a-0"]),
  );
  await plane.client.delete(StatefulSet, { namespace, name: "a" });
  await eventually(async () => expect(await namesOf(PersistentVolumeClaim, namespace)).toEqual([]));
});

test("a DaemonSet gets one Pod, and a Job completes", async ({ namespace }) => {
  await plane.client.apply(DaemonSet, workload(namespace));
  const { metadata, spec } = workload(namespace, { pod: { restartPolicy: "Never" } });
  await plane.client.apply(Job, { metadata, spec: { template: { spec: spec.template.spec } } });
  await becomes("ready", DaemonSet, namespace);
  await becomes("ready", Job, namespace);
  const pods = await plane.client.list(Pod, { namespace });
  expect(pods.map(({ status }) => status.phase).toSorted()).toEqual(["Running", "Succeeded"]);
});

test("failWhen stops a rollout and fails a Job, until it is lifted", async ({ namespace }) => {
  const lift = plane.workloads.failWhen((pod) => pod.spec?.containers[0]?.image === "broken:1");
  const { metadata, spec } = workload(namespace, { image: "broken:1" });
  await plane.client.apply(Deployment, { metadata, spec });
  const template = { spec: { ...spec.template.spec, restartPolicy: "Never" } };
  await plane.client.apply(Job, { metadata, spec: { backoffLimit: 0, template } });
  await becomes("failed", Job, namespace);
  const [pod] = await plane.client.list(Pod, { namespace, labels: { app: "a" } });
  expect(pod.status.containerStatuses[0].state.waiting.reason).toBe("CrashLoopBackOff");
  expect(await stateOf(Deployment, namespace)).toBe("progressing");
  lift();
  await becomes("ready", Deployment, namespace);
});

test("exec is scripted, with and without input", async ({ namespace }) => {
  await plane.client.apply(StatefulSet, workload(namespace));
  await becomes("ready", StatefulSet, namespace);
  const pod = { namespace, name: "a-0" };
  const silent = { exitCode: 0, stdout: "", stderr: "" };
  expect(await plane.client.exec(pod, { command: ["true"] })).toEqual(silent);

  const restore = plane.workloads.onExec(({ name, container, command, stdin }) => {
    if (command[0] === "throw") throw new Error("on purpose");
    return { stdout: `${name} ${container} ${command.join("|")}`, stderr: stdin, exitCode: 3 };
  });
  for (const stdin of ["", "é".repeat(100_000)]) {
    expect(await plane.client.exec(pod, { command: ["a b", "c"], stdin })).toEqual({
      exitCode: 3,
      stdout: "a-0 a a b|c",
      stderr: stdin,
    });
  }
  await expect(plane.client.exec(pod, { command: ["throw"] })).rejects.toThrow("on purpose");
  restore();
  expect(await plane.client.exec(pod, { command: ["true"] })).toEqual(silent);
});

test("settled waits for a rollout, and for what the operator does after it", async ({
  namespace,
}) => {
  const operator = createOperator({ name: "rollouts", namespaces: [namespace] });
  operator.controller(Deployment, {
    owns: [ConfigMap],
    async reconcile(deployment, ctx) {
      const data = { state: readiness(deployment).state };
      await ctx.apply(ConfigMap, { metadata: { name: "a" }, data });
    },
  });
  const running = await plane.run(operator);
  for (const image of ["app:1", "app:2"]) {
    await plane.client.apply(Deployment, workload(namespace, { replicas: 3, image }));
    await running.settled({ timeoutMs: 60_000 });
    const { data } = await plane.client.get(ConfigMap, { namespace, name: "a" });
    const pods = await plane.client.list(Pod, { namespace });
    expect([data.state, pods.map(({ spec }) => spec.containers[0].image)]).toEqual([
      "ready",
      [image, image, image],
    ]);
  }
  await running.stop();
});
