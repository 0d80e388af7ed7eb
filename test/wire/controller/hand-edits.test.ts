import { defineKind } from "keelson";
import { ConfigMap, Deployment, Job, Secret, Service, StatefulSet } from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { z } from "zod";
import { controlled } from "../../support/controlled.ts";
import { uniqueResource } from "../../support/widget.ts";
import { eventually, isWrite, test } from "../../support/world.ts";

const labels = { app: "a" };
const template = (more) => ({
  metadata: { labels },
  spec: {
    containers: [
      {
        name: "a",
        image: "a",
        ports: [{ name: "http", containerPort: 80 }],
        env: [{ name: "A", value: "1" }],
        volumeMounts: [{ name: "data", mountPath: "/data" }],
        livenessProbe: { httpGet: { port: 80 } },
      },
    ],
    volumes: [{ name: "data", emptyDir: {} }],
    ...more,
  },
});
const workload = { selector: { matchLabels: labels }, template: template() };
const replace = (path, value) => [{ op: "replace", path, value }];
const container = "/spec/template/spec/containers/0";
const probeEdit = replace(`${container}/livenessProbe`, { exec: { command: ["true"] } });
const podEdits = [
  replace(`${container}/ports/0/containerPort`, 81),
  replace(`${container}/ports/0/protocol`, "UDP"),
  replace(`${container}/env/0`, {
    name: "A",
    valueFrom: { fieldRef: { fieldPath: "metadata.name" } },
  }),
  probeEdit,
  replace(`${container}/volumeMounts/0/mountPath`, "/other"),
  replace("/spec/template/spec/volumes/0", { name: "data", configMap: { name: "x" } }),
];

/** Starts a controller that applies whatever `apply` was last given. */
async function applying(w, kind, first, options) {
  await w.widget("a");
  let body = first;
  const { operator, handle, stop } = controlled(w, {
    owns: [kind],
    async reconcile(_widget, ctx) {
      await ctx.apply(kind, { ...body, metadata: { name: "child", ...body.metadata } }, options);
    },
  });
  const child = () => w.admin.get(kind, w.key("child"));
  const becomes = (expected) =>
    eventually(async () => expect(await child()).toMatchObject(expected), 20_000);
  const apply = (next) => {
    body = next;
    return handle.enqueue(w.key("a"));
  };
  return { operator, child, becomes, apply, stop };
}

const contains = (actual, part) =>
  Array.isArray(part)
    ? part.every((item) => actual?.some((each) => contains(each, item)))
    : typeof part === "object"
      ? actual !== undefined &&
        Object.keys(part).every((name) => contains(actual[name], part[name]))
      : actual === part;

test.concurrent.for(
  [
    [
      Deployment,
      { ...workload, strategy: { type: "Recreate" } },
      [
        ...podEdits,
        replace("/spec/strategy", { type: "RollingUpdate", rollingUpdate: { maxSurge: 2 } }),
      ],
    ],
    [
      StatefulSet,
      { ...workload, serviceName: "a", updateStrategy: { type: "OnDelete" } },
      [
        ...podEdits,
        replace("/spec/updateStrategy", { type: "RollingUpdate", rollingUpdate: { partition: 1 } }),
      ],
    ],
    [
      Service,
      {
        type: "ClusterIP",
        sessionAffinity: "None",
        selector: labels,
        ports: [{ name: "http", port: 80 }],
      },
      [
        replace("/spec/ports/0/port", 81),
        replace("/spec/ports/0/protocol", "UDP"),
        replace("/spec/type", "NodePort"),
        replace("/spec/sessionAffinity", "ClientIP"),
        [
          ...replace("/spec/type", "LoadBalancer"),
          { op: "add", path: "/spec/loadBalancerSourceRanges", value: ["10.0.0.0/8"] },
        ],
      ],
    ],
    [
      Job,
      { suspend: true, parallelism: 2, template: template({ restartPolicy: "Never" }) },
      [replace("/spec/parallelism", 3)],
    ],
  ].map(([kind, spec, edits]) => ({ name: kind.kind, kind, spec, edits })),
)(
  "hand edits of a $name are undone, and what others added stays",
  async ({ kind, spec, edits }, { w }) => {
    const { operator, child, becomes } = await applying(w, kind, { spec });
    await becomes({ spec });
    await w.edit(kind, "child", { metadata: { annotations: { injected: "yes" } } });
    const { uid } = (await child()).metadata;
    for (const json of edits) {
      // Edits that all land within one apply would use up its five attempts.
      await w.settled(operator);
      await w.admin.patch(kind, w.key("child"), { json });
      await eventually(
        async () => expect(contains((await child()).spec, spec), JSON.stringify(json)).toBe(true),
        20_000,
      );
    }
    expect((await child()).metadata).toMatchObject({ uid, annotations: { injected: "yes" } });
    expect(await w.events({ "involvedObject.kind": "Widget" })).toEqual([]);
  },
);

test.concurrent(
  "a hand edit is undone without a failure even after four conflicts",
  async ({ w }) => {
    const { operator, child, becomes } = await applying(w, Deployment, { spec: workload });
    await becomes({ spec: workload });
    await w.settled(operator);
    const conflict = JSON.stringify({ kind: "Status", code: 409, reason: "Conflict" });
    w.proxy.inject(
      { verb: "patch", resource: "deployments" },
      { type: "answer", code: 409, body: conflict, times: 4 },
    );
    await w.admin.patch(Deployment, w.key("child"), { json: probeEdit });
    await eventually(async () => expect((await child()).spec).toMatchObject(workload));
    await w.settled(operator);
    expect(await w.events({ "involvedObject.kind": "Widget" })).toEqual([]);
  },
);

test.concurrent(
  "a default of the server gives way, and an autoscaler's replicas stay",
  async ({ w }) => {
    const { becomes, apply, child } = await applying(w, Deployment, { spec: workload });
    await becomes({ spec: { strategy: { type: "RollingUpdate" } } });
    await w.admin.patch(Deployment, w.key("child"), {
      merge: { spec: { replicas: 4 } },
      subresource: "scale",
    });
    const { uid } = (await child()).metadata;
    apply({ spec: { ...workload, strategy: { type: "Recreate" } } });
    await becomes({ metadata: { uid }, spec: { replicas: 4, strategy: { type: "Recreate" } } });
  },
);

test.concurrent(
  "replicas that an autoscaler has changed are handed over by no longer applying them",
  async ({ w }) => {
    const { becomes, apply, operator } = await applying(w, Deployment, {
      spec: { ...workload, replicas: 3 },
    });
    await becomes({ spec: { replicas: 3 } });
    await w.settled(operator);
    await w.admin.apply(
      Deployment,
      { metadata: w.key("child"), spec: { replicas: 3 } },
      { fieldManager: "handover" },
    );
    apply({ spec: { ...workload, minReadySeconds: 1 } });
    await becomes({ spec: { replicas: 3, minReadySeconds: 1 } });
  },
);

test.concurrent.for(["create", "apply"])(
  "a field that we applied to an object made by another tool's %s goes when we drop it",
  async (verb, { w }) => {
    await w.admin[verb](ConfigMap, {
      metadata: w.key("child"),
      data: { ours: "1", dropped: "1", theirs: "1" },
    });
    const { becomes, apply, child } = await applying(
      w,
      ConfigMap,
      { data: { ours: "1", dropped: "1" } },
      { adopt: true },
    );
    await becomes({ metadata: { ownerReferences: [{ name: "a" }] } });
    apply({ data: { ours: "1" } });
    await eventually(async () => expect((await child()).data).toEqual({ ours: "1", theirs: "1" }));
  },
);

test.concurrent(
  "a key that is dropped from stringData goes, and another's key stays",
  async ({ w }) => {
    const { becomes, apply, child } = await applying(w, Secret, {
      stringData: { kept: "é", old: "2" },
    });
    await becomes({ data: { old: btoa("2") } });
    await w.edit(Secret, "child", { stringData: { theirs: "3" } });
    apply({ stringData: { kept: "é" } });
    await eventually(async () =>
      expect((await child()).data).toEqual({ kept: "w6k=", theirs: btoa("3") }),
    );
  },
);

test.concurrent(
  "where the child cannot get there, the owner's Event names the field",
  async ({ w }) => {
    const { becomes, apply } = await applying(w, Job, {
      spec: { suspend: true, completions: 1, template: template({ restartPolicy: "Never" }) },
    });
    await becomes({ spec: { completions: 1 } });
    const said = async () =>
      (await w.events({ "involvedObject.kind": "Widget" })).map(({ message }) => message).join();
    apply({
      spec: { suspend: true, completions: 2, template: template({ restartPolicy: "Never" }) },
    });
    await eventually(async () => expect(await said()).toMatch(/spec\.completions/));
    apply({
      metadata: { name: "other", labels: { long: "x".repeat(64) } },
      spec: { template: template({ restartPolicy: "Never" }) },
    });
    await eventually(async () => expect(await said()).toMatch(/metadata\.labels/));
  },
);

test.concurrent(
  "a restart writes nothing to a child that is as applied, and mends one that is not",
  async ({ w }) => {
    const first = await applying(w, Deployment, { spec: workload });
    await first.becomes({ spec: workload });
    await first.stop();
    const restart = async () => {
      const before = w.proxy.requests(isWrite).length;
      const { operator, stop } = controlled(w, {
        owns: [Deployment],
        async reconcile(_widget, ctx) {
          await ctx.apply(Deployment, { spec: workload, metadata: { name: "child" } });
        },
      });
      await w.settled(operator);
      await stop();
      return w.proxy.requests(isWrite).length - before;
    };
    expect(await restart()).toBe(0);
    for (const json of [
      replace(`${container}/image`, "b"),
      [{ op: "remove", path: `${container}/env` }],
    ]) {
      await w.admin.patch(Deployment, w.key("child"), { json });
      expect(await restart()).toBeGreaterThan(0);
      expect(await first.child()).toMatchObject({ spec: workload });
    }
  },
);

test.concurrent.for([
  { kind: Deployment, spec: workload, field: "replicas", from: 20, to: 20 },
  { kind: Deployment, spec: workload, field: "replicas", from: 0, to: 1 },
  { kind: StatefulSet, spec: { ...workload, serviceName: "a" }, field: "replicas", from: 5, to: 5 },
  { kind: "own", spec: {}, field: "count", from: 7, to: 7 },
  { kind: "another's", spec: {}, field: "replicas", from: 7, to: 7 },
  { kind: "without a scale", spec: {}, field: "replicas", from: 7, to: undefined },
])(
  "a count of $from that is no longer applied becomes $to (case %#)",
  async ({ kind: given, spec, field, from, to }, { w }) => {
    let kind = given;
    if (typeof given === "string") {
      const scale = { specReplicasPath: `.spec.${field}`, statusReplicasPath: ".status.replicas" };
      const Thing = uniqueResource(z.object({ [field]: z.int().optional() }), {
        status: z.object({ replicas: z.int() }),
        scale: given === "without a scale" ? undefined : scale,
      });
      await installCrds(w.admin, [Thing]);
      kind = given === "own" ? Thing : defineKind(Thing);
    }
    const { becomes, apply, child, operator } = await applying(w, kind, {
      spec: { ...spec, [field]: from },
    });
    await becomes({ spec: { [field]: from } });
    for (const step of ["dropped", "changed again"]) {
      apply({ metadata: { annotations: { step } }, spec });
      await becomes({ metadata: { annotations: { step } } });
      expect((await child()).spec[field]).toBe(to);
    }
    apply({ spec: { ...spec, [field]: 2 } });
    await becomes({ spec: { [field]: 2 } });
    await w.settled(operator);
    expect(w.logs.problems()).toEqual([]);
  },
);

test.concurrent("a count that was handed over outlasts a recreation", async ({ w }) => {
  const spec = { ...workload, serviceName: "a" };
  const { becomes, apply } = await applying(w, StatefulSet, { spec }, { recreate: true });
  await becomes({ spec: { replicas: 1 } });
  await w.admin.setScale(StatefulSet, w.key("child"), { replicas: 9 });
  apply({ spec: { ...spec, serviceName: "b" } });
  await becomes({ spec: { serviceName: "b", replicas: 9 } });
  apply({ spec: { ...spec, serviceName: "b", minReadySeconds: 1 } });
  await becomes({ spec: { minReadySeconds: 1, replicas: 9 } });
});
