import { anyKind } from "keelson";
import {
  ClusterRole,
  ConfigMap,
  ControllerRevision,
  CustomResourceDefinition,
  Deployment,
  Namespace,
  PersistentVolumeClaim,
  Role,
  Secret,
  Service,
  ValidatingWebhookConfiguration,
} from "keelson/kinds";
import { expect } from "vitest";
import { bundleController, bundlesOf, manifestOf, mapOf, thingsOf } from "../../support/bundles.ts";
import { runConfined } from "../../support/confined.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, isWrite, test } from "../../support/world.ts";

const ofChildren = (request) =>
  isWrite(request) && !/^(widgets|events|controllerrevisions)/.test(request.resource);
const keep = { annotations: { "keelson.dev/keep": "true" } };
const everywhere = { namespaces: undefined };
const claimOf = (name) =>
  manifestOf(PersistentVolumeClaim, name, {
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
  });

/** Its owners are in the test's namespace, and its children anywhere. */
const startAnywhere = (b, w) =>
  b.start(
    { namespaces: undefined, fields: { "metadata.namespace": w.ns } },
    { name: w.ns, ...everywhere },
  );

test.concurrent(
  "a list is applied, repaired, pruned and deleted with its owner, and a restart writes nothing",
  async ({ w }) => {
    const b = bundlesOf(w);
    const saved = { creationTimestamp: null, uid: "from-another-cluster", resourceVersion: "7" };
    const secret = manifestOf(Secret, "s", { stringData: { a: "1" }, metadata: saved });
    const service = manifestOf(Service, "v", {
      spec: { type: "ExternalName", externalName: "a.example.com" },
      status: { loadBalancer: {} },
    });
    const first = b.start();
    await b.apply("a", [mapOf("m1"), mapOf("m2"), secret, service]);
    expect((await b.readyOf("a")).message).toBe("4 objects are ready");

    await w.edit(ConfigMap, "m1", { data: { a: "edited" } });
    await w.admin.delete(Secret, w.key("s"));
    await eventually(async () => {
      expect((await w.admin.get(ConfigMap, w.key("m1"))).data).toEqual({ a: "1" });
      expect(await b.names(Secret)).toEqual(["s"]);
    });
    await w.settled(first.operator);
    await first.stop();

    const before = w.proxy.requests(isWrite).length;
    const { operator, runs } = b.start();
    await eventually(() => expect(runs).not.toEqual([]));
    await w.settled(operator);
    expect(w.proxy.requests(isWrite).slice(before)).toEqual([]);

    await b.apply("a", [mapOf("m1"), service]);
    expect([await b.names(ConfigMap), await b.names(Secret)]).toEqual([["m1"], []]);
    expect(operator.explain(w.key("a")).runs.flatMap(({ writes }) => writes)).toContainEqual({
      verb: "delete",
      object: `Secret ${w.ns}/s`,
      paths: [],
    });
    await b.remove("a");
    for (const kind of [ConfigMap, Service, ControllerRevision])
      expect(await b.names(kind)).toEqual([]);
    await eventually(() => expect(operator.inspect().controllers[0].stateSize).toBe(0));
  },
);

test.concurrent(
  "CRDs and Namespaces come first and webhooks last, and deletion is the reverse and waits",
  async ({ w }) => {
    const b = bundlesOf(w);
    const { Thing, crd } = thingsOf(w);
    const namespace = `${w.ns}-made`;
    const manifests = [
      manifestOf(ValidatingWebhookConfiguration, w.ns),
      manifestOf(Thing, "t", { metadata: { namespace }, spec: {} }),
      mapOf("m", {}, { namespace }),
      crd,
      manifestOf(Namespace, namespace),
    ];
    startAnywhere(b, w);
    await b.apply("a", manifests, { anywhere: true });
    const order = (verb) =>
      w.proxy
        .requests((each) => ofChildren(each) && each.verb === verb)
        .map(({ resource }) => resource);
    const rest = ["configmaps", "things", "validatingwebhookconfigurations"];
    expect(order("patch").slice(2)).toEqual(rest);

    const thing = { namespace, name: "t" };
    await w.admin.patch(Thing, thing, {
      merge: { metadata: { finalizers: ["example.com/slow"] } },
    });
    await w.admin.delete(Widget, w.key("a"));
    await b.says("a", "False", `waits for the deletion of Thing ${namespace}/t`);
    expect(order("delete")).toEqual(rest.slice(1).toReversed());
    await w.admin.patch(Thing, thing, { merge: { metadata: { finalizers: null } } });
    await b.remove("a");
    expect(order("delete").slice(0, 3)).toEqual(rest.toReversed());
    expect(await w.admin.get(Namespace, { name: namespace })).toBeUndefined();
    expect(await w.admin.get(CustomResourceDefinition, crd.metadata)).toBeUndefined();
  },
);

test.concurrent("independent objects are applied side by side", async ({ w }) => {
  const b = bundlesOf(w);
  const applying = { verb: "patch", resource: "configmaps" };
  const release = w.proxy.inject(applying, { type: "hold" });
  b.start();
  await b.set(
    "a",
    Array.from({ length: 40 }, (_, index) => mapOf(`m${index}`)),
  );
  await eventually(() => expect(w.proxy.open(applying)).toHaveLength(16));
  release();
  await b.says("a", "True", "40 objects");
});

test.concurrent(
  "a mistake anywhere in the list is named by its index, and nothing is written",
  async ({ w }) => {
    const b = bundlesOf(w);
    b.start();
    const cases = [
      [mapOf("ok", {}, { namespace: w.ns }), /^Manifest 1 is a duplicate of manifest 0/],
      [{ apiVersion: "v1", kind: "ConfigMap" }, /^Manifest 1 .*metadata.name is required/],
      [{ apiVersion: "v1", metadata: { name: "a" } }, /^Manifest 1 .*kind is required/],
      [null, /^Manifest 1 .*must be an object/],
      [mapOf("../x"), /^Manifest 1 .*metadata.name is not valid/],
      [mapOf("x", {}, { labels: { on: true } }), /^Manifest 1 .*put quotes/],
      [
        mapOf("x", {}, { namespace: "default" }),
        /^Manifest 1 .* is in another namespace.*anywhere/,
      ],
      [manifestOf(ClusterRole, w.ns), /^Manifest 1 .* is cluster-scoped/],
      [manifestOf(Role, "r"), /^Manifest 1 .* is a role or a binding/],
    ];
    for (const [bad, message] of cases) {
      await b.set("a", [mapOf("ok"), bad]);
      await b.says("a", "False", message);
    }
    expect(w.proxy.requests(ofChildren)).toEqual([]);
    expect((await b.inventory("a")).places).toEqual([]);
  },
);

test.concurrent("a list of over 10,000 is refused", async ({ w }) => {
  const b = bundlesOf(w);
  const list = Array.from({ length: 10_001 }, (_, index) => mapOf(`m${index}`));
  b.start({ reconcile: (_widget, ctx) => ctx.applyAll(list) });
  await b.set("a", []);
  await b.says("a", "False", /10001 manifests, and an owner may have 10,000. Divide/);
  expect(w.proxy.requests(ofChildren)).toEqual([]);
});

test.concurrent(
  "a rejected object is named, nothing is pruned, and what was applied beside it is not leaked",
  async ({ w }) => {
    const b = bundlesOf(w);
    b.start();
    await b.apply("a", [mapOf("old")]);
    const bad = manifestOf(Service, "bad", { spec: { ports: [{ port: 987_654 }] } });
    await b.set("a", [manifestOf(Secret, "new"), bad]);
    await b.says(
      "a",
      "False",
      new RegExp(`^Manifest 1 \\(Service ${w.ns}/bad\\) was not applied.*spec.ports\\[0\\].port`),
    );
    expect((await b.readyOf("a")).message).not.toContain("987");
    expect([await b.names(ConfigMap), await b.names(Secret)]).toEqual([["old"], ["new"]]);

    await b.apply("a", []);
    expect([await b.names(ConfigMap), await b.names(Secret)]).toEqual([[], []]);
    await eventually(async () => expect((await b.inventory("a")).places).toEqual([]));
  },
);

test.concurrent(
  "a delete that is refused keeps the place, and is made good later",
  async ({ w }) => {
    const b = bundlesOf(w);
    const first = b.start();
    await b.apply("a", [mapOf("m")]);
    const lift = w.proxy.inject(
      { verb: "delete", resource: "configmaps" },
      { type: "answer", code: 403 },
    );
    await b.set("a", []);
    await b.says("a", "False");
    await first.stop();
    expect((await b.inventory("a")).places).toMatchObject([{ kind: "ConfigMap" }]);
    lift();
    b.start();
    await b.says("a", "True");
    expect(await b.names(ConfigMap)).toEqual([]);
  },
);

test.concurrent(
  "the list's readiness is that of its worst object, and follows it",
  async ({ w }) => {
    const b = bundlesOf(w);
    const labels = { app: "a" };
    const template = { metadata: { labels }, spec: { containers: [{ name: "a", image: "a" }] } };
    b.start();
    await b.set("a", [
      mapOf("m"),
      manifestOf(Deployment, "d", { spec: { selector: { matchLabels: labels }, template } }),
    ]);
    await b.says("a", "False", `^Deployment ${w.ns}/d is not ready: replicas is 0 of 1`);
    const counts = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
    const status = {
      observedGeneration: 1,
      ...counts,
      conditions: [{ type: "Available", status: "True" }],
    };
    await w.admin.patch(Deployment, w.key("d"), { merge: { status }, subresource: "status" });
    await b.says("a", "True");
  },
);

const declarations = [
  ["any kind", [anyKind]],
  ["declared kinds", [ConfigMap, PersistentVolumeClaim]],
];

test.concurrent.for(declarations)(
  "of %s, what is marked keep or is an adopted claim outlasts its list and its owner",
  async ([, owns], { w }) => {
    const b = bundlesOf(w);
    await w.admin.create(PersistentVolumeClaim, { ...claimOf("found"), metadata: w.key("found") });
    const { operator } = b.start({ owns });
    const staying = [
      mapOf("marked-later"),
      mapOf("unmarked"),
      mapOf("listed", {}, keep),
      claimOf("found"),
      claimOf("made"),
    ];
    await b.set("a", [...staying.with(1, mapOf("unmarked", {}, keep)), mapOf("dropped", {}, keep)]);
    await b.says("a", "False", "Not bound yet");
    await w.edit(ConfigMap, "marked-later", { metadata: keep });
    await b.set("a", staying);
    await b.says("a", "False", "Not bound yet");
    await w.settled(operator);
    expect((await w.admin.get(ConfigMap, w.key("dropped"))).metadata.labels).toBeUndefined();
    const before = w.proxy.requests(ofChildren).length;
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await w.settled(operator);
    expect(w.proxy.requests(ofChildren).slice(before)).toEqual([]);

    // No controller protects claims here, so none would take this finalizer off.
    await w.edit(PersistentVolumeClaim, "made", { metadata: { finalizers: null } });
    await b.remove("a");
    await eventually(async () => {
      expect(await b.names(ConfigMap)).toEqual(["dropped", "listed", "marked-later"]);
      expect(await b.names(PersistentVolumeClaim)).toEqual(["found"]);
    });
    const left = [
      ...(await w.admin.list(ConfigMap, { namespace: w.ns })),
      await w.admin.get(PersistentVolumeClaim, w.key("found")),
    ];
    expect(
      left.filter(({ metadata }) => metadata.ownerReferences?.length || metadata.deletionTimestamp),
    ).toEqual([]);
  },
);

test.concurrent(
  "a Namespace or CRD stays if it was found, holds a kept object, or holds one that is still listed",
  async ({ w }) => {
    const b = bundlesOf(w);
    const { crd, install } = thingsOf(w);
    await install();
    const found = await w.namespace();
    const keeping = `${w.ns}-keeping`;
    const needed = `${w.ns}-needed`;
    const labelled = manifestOf(Namespace, found, { metadata: { labels: { a: "1" } } });
    const inNeeded = mapOf("m", {}, { namespace: needed });
    startAnywhere(b, w);
    const made = [keeping, needed].map((name) => manifestOf(Namespace, name));
    await b.apply(
      "a",
      [crd, labelled, ...made, inNeeded, mapOf("m", {}, { namespace: keeping, ...keep })],
      { anywhere: true },
    );
    await b.apply("a", [made[0], inNeeded], { anywhere: true });
    const deletes = () =>
      w.proxy
        .requests((each) => ofChildren(each) && each.verb === "delete")
        .map(({ name }) => name);
    expect(deletes()).toEqual([]);
    expect((await w.admin.get(Namespace, { name: found })).metadata.labels.a).toBe("1");
    await b.remove("a");
    expect(deletes()).toEqual(["m", needed]);
    expect(await b.names(ConfigMap, keeping)).toEqual(["m"]);
  },
);

test.concurrent("two owners share a Namespace, which outlasts its creator", async ({ w }) => {
  const b = bundlesOf(w);
  const namespace = `${w.ns}-shared`;
  startAnywhere(b, w);
  for (const name of ["a", "b"])
    await b.apply(name, [manifestOf(Namespace, namespace), mapOf(name, {}, { namespace })], {
      anywhere: true,
    });
  await b.remove("a");
  expect(await b.names(ConfigMap, namespace)).toEqual(["b"]);
  await b.remove("b");
  expect(
    (await w.admin.get(Namespace, { name: namespace })).metadata.deletionTimestamp,
  ).toBeUndefined();
});

test.concurrent("an object that is not ours is refused, unless it is adopted", async ({ w }) => {
  const b = bundlesOf(w);
  await w.map("m", { a: "theirs" });
  b.start();
  await b.set("a", [mapOf("m")]);
  await b.says("a", "False", /exists and is not ours.*adopt/);
  expect((await w.admin.get(ConfigMap, w.key("m"))).data).toEqual({ a: "theirs" });
  await b.apply("a", [mapOf("m")], { adopt: true });
  expect((await w.admin.get(ConfigMap, w.key("m"))).data).toEqual({ a: "1" });
});

test.concurrent("a dry run writes nothing, and gives paths and no values", async ({ w }) => {
  const b = bundlesOf(w);
  const { Thing, crd } = thingsOf(w);
  const secretOf = (password) => manifestOf(Secret, "s", { stringData: { password } });
  let preview;
  const { operator } = b.start({
    async reconcile(widget, ctx) {
      const { manifests, dryRun } = JSON.parse(widget.spec.text);
      if (dryRun) preview = await ctx.applyAll(manifests, { dryRun, anywhere: true });
      else await bundleController().reconcile(widget, ctx);
    },
  });
  await b.apply("a", [mapOf("same"), mapOf("dropped"), mapOf("kept", {}, keep), secretOf("first")]);
  await w.settled(operator);
  const before = w.proxy.requests(isWrite).length;
  await b.apply(
    "a",
    [mapOf("same"), mapOf("new"), secretOf("hunter2"), crd, manifestOf(Thing, "t")],
    { dryRun: true },
  );

  const at = ({ apiVersion, kind }, name) => ({ apiVersion, kind, namespace: w.ns, name });
  expect(preview).toEqual({
    state: "progressing",
    message: "3 would be created, 1 changed and 1 deleted",
    created: [
      at(ConfigMap, "new"),
      { ...at(crd, crd.metadata.name), namespace: undefined },
      at(Thing, "t"),
    ],
    changed: [{ ...at(Secret, "s"), paths: ["data.password"] }],
    deleted: [at(ConfigMap, "dropped")],
  });
  const stored = w.proxy
    .requests(isWrite)
    .slice(before)
    .filter(({ url }) => !url.searchParams.has("dryRun"));
  expect(stored.map(({ resource }) => resource)).toEqual(["widgets/status"]);
});

test.concurrent(
  "declared kinds work under the derived rules, with no finalizer, beside children that are applied singly",
  async ({ w }) => {
    const b = bundlesOf(w);
    const operator = w.operator({ name: w.ns });
    const reconcile = async (widget, ctx) => {
      await ctx.apply(ConfigMap, { metadata: { name: "single" } });
      await ctx.prune(ConfigMap);
      await bundleController().reconcile(widget, ctx);
    };
    operator.controller(Widget, bundleController({ owns: [ConfigMap], reconcile }));
    await runConfined(w, operator);
    await b.apply("a", [mapOf("m1"), mapOf("m2")]);
    const { uid } = (await w.admin.get(ConfigMap, w.key("m1"))).metadata;
    await b.apply("a", [mapOf("m1")]);
    expect(await b.names(ConfigMap)).toEqual(["m1", "single"]);
    expect((await w.admin.get(ConfigMap, w.key("m1"))).metadata).toMatchObject({
      uid,
      ownerReferences: [{ name: "a" }],
    });
    expect((await b.stored("a")).metadata.finalizers).toBeUndefined();
    await b.set("a", [mapOf("m1"), manifestOf(Secret, "s")]);
    await b.says("a", "False", /^Manifest 1 is a Secret of v1, which is not a declared child/);
  },
);
