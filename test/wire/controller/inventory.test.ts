import { anyKind } from "keelson";
import { ConfigMap, ControllerRevision, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { lose, restore } from "../../support/backup.ts";
import { bundlesOf, manifestOf, mapOf } from "../../support/bundles.ts";
import { runConfined } from "../../support/confined.ts";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, isWrite, test } from "../../support/world.ts";

/** An owner with a Secret in another namespace, made by a release that has then stopped. */
async function madeByEarlierRelease(w) {
  const b = bundlesOf(w);
  const namespace = await w.namespace();
  const { stop } = controlled(w, {
    owns: [{ kind: Secret, ownedBy: "label", namespaces: [namespace] }],
    manageReady: true,
    reconcile: (_widget, ctx) => ctx.apply(Secret, { metadata: { namespace, name: "s" } }),
  });
  await w.widget("a");
  await b.says("a", "True");
  await stop();
  return { b, namespace };
}

async function ranOnce(w, options) {
  const running = controlled(w, options);
  await eventually(() => expect(running.runs).not.toEqual([]));
  await w.settled(running.operator);
  return running;
}

test.concurrent("a place is stored before its first child can exist", async ({ w }) => {
  const b = bundlesOf(w);
  const applying = { verb: "patch", resource: "configmaps" };
  w.proxy.inject(applying, { type: "hold" });
  b.start({}, { shutdownTimeoutMs: 0 });
  await b.set("a", [mapOf("m")]);
  await eventually(() => expect(w.proxy.open(applying)).toHaveLength(1));
  const { metadata } = await b.stored("a");
  expect(await b.inventory("a")).toEqual({
    key: "keelson.dev/inventory-" + metadata.finalizers[0].slice(-12),
    owner: `Widget.test.example.com/${w.ns}/a`,
    uid: metadata.uid,
    places: [
      {
        apiVersion: "v1",
        kind: "ConfigMap",
        plural: "configmaps",
        namespaces: [w.ns],
        listedAs: "",
      },
    ],
  });
});

test.concurrent(
  "an operator with only ordinary children writes and reads nothing for it",
  async ({ w }) => {
    await w.widget("a");
    const reconcile = (_widget, ctx) => ctx.apply(ConfigMap, { metadata: { name: "m" } });
    const { operator } = await ranOnce(w, { owns: [ConfigMap], reconcile });
    expect(w.proxy.requests(isWrite).map(({ resource }) => resource)).toEqual(["configmaps"]);
    const isDiscovery = ({ resource, url }) => resource === "" && url.pathname !== "/version";
    expect(w.proxy.requests(isDiscovery)).toEqual([]);
    expect(w.proxy.requests({ resource: "controllerrevisions" })).toEqual([]);
    expect(JSON.stringify(operator.requirements({ namespace: w.ns }).rbac)).not.toContain(
      "controllerrevisions",
    );
  },
);

test.concurrent.for([
  ["beside others by label", [{ kind: ConfigMap, ownedBy: "label" }]],
  ["as the last by label", [ConfigMap]],
  ["for a reference", [Secret]],
])(
  "a kind that is dropped %s is kept while its owner lives, and then cleaned up",
  async ([, owns], { w }) => {
    const { b, namespace } = await madeByEarlierRelease(w);
    await ranOnce(w, { owns });
    expect(await b.names(Secret, namespace)).toEqual(["s"]);
    await b.remove("a");
    expect([await b.names(Secret, namespace), await b.names(ControllerRevision)]).toEqual([[], []]);
  },
);

test.concurrent(
  "a dropped kind's children are found after a restore of their owner",
  async ({ w }) => {
    const { b, namespace } = await madeByEarlierRelease(w);
    const saved = await b.stored("a");
    await lose(w.admin, Widget, w.key("a"));
    await restore(w.admin, Widget, saved);
    await ranOnce(w, {});
    await b.remove("a");
    expect(await b.names(Secret, namespace)).toEqual([]);
  },
);

test.concurrent(
  "the finalizer goes by itself once the last child of a dropped kind has",
  async ({ w }) => {
    const { b, namespace } = await madeByEarlierRelease(w);
    await w.admin.delete(Secret, { namespace, name: "s" });
    await ranOnce(w, {});
    const { finalizers, annotations } = (await b.stored("a")).metadata;
    expect([finalizers, annotations, await b.names(ControllerRevision)]).toEqual([
      undefined,
      undefined,
      [],
    ]);
  },
);

test.concurrent(
  "without the rights for a dropped kind, runs go on, and a deletion is held and names the rights",
  async ({ w }) => {
    const { b, namespace } = await madeByEarlierRelease(w);
    const start = (permissions) => {
      const operator = w.operator({ permissions });
      operator.controller(Widget, { manageReady: true, reconcile() {} });
      return runConfined(w, operator);
    };
    await w.edit(Widget, "a", { spec: { size: 2 } });
    const { stop } = await start([]);
    await b.says("a", "True");
    await w.admin.delete(Widget, w.key("a"));
    await b.says(
      "a",
      "False",
      `Deletion is held.*get, list, patch and delete secrets in ${namespace}.*controllerrevisions.apps.*patch widgets`,
    );
    await stop();

    await start([
      { kind: Secret, verbs: ["get", "list", "patch", "delete"], namespaces: [namespace] },
      { kind: ControllerRevision, verbs: ["get", "create", "delete"] },
      { kind: Widget, verbs: ["patch"] },
    ]);
    await b.remove("a");
    expect(await b.names(Secret, namespace)).toEqual([]);
  },
);

test.concurrent(
  "a kubectl replace that drops the annotation and a kind, while the operator is down, leaks nothing",
  async ({ w }) => {
    const b = bundlesOf(w);
    const first = b.start();
    await b.apply("a", [mapOf("m"), manifestOf(Secret, "s")]);
    await first.stop();
    const replacement = manifestOf(Widget, "a", {
      spec: { text: JSON.stringify({ manifests: [mapOf("m")] }) },
    });
    await w.kubectl(["replace", "-n", w.ns, "-f", "-"], { input: JSON.stringify(replacement) });
    expect(await b.inventory("a")).toBeUndefined();
    b.start();
    await b.says("a", "True");
    expect([await b.names(ConfigMap), await b.names(Secret)]).toEqual([["m"], []]);
    await b.remove("a");
    expect(await b.names(ConfigMap)).toEqual([]);
  },
);

test.concurrent(
  "an owner that is restored elsewhere with its children has them, and a copy under another name does not",
  async ({ w }) => {
    const b = bundlesOf(w);
    const namespace = await w.namespace();
    const both = { namespaces: [w.ns, namespace] };
    const first = b.start(both);
    await b.apply("a", [mapOf("m")]);
    await first.stop();
    const saved = await b.stored("a");
    await restore(w.admin, ConfigMap, await w.admin.get(ConfigMap, w.key("m")), { namespace });
    await restore(w.admin, Widget, saved, { namespace });
    await restore(
      w.admin,
      Widget,
      { ...saved, spec: { text: '{"manifests":[]}' } },
      { name: "copy" },
    );

    const { operator } = b.start(both);
    await b.says("copy", "True");
    await w.settled(operator);
    await b.remove("copy");
    await w.admin.delete(Widget, { namespace, name: "a" });
    await eventually(async () => expect(await b.names(Widget, namespace)).toEqual([]));
    expect([await b.names(ConfigMap), await b.names(ConfigMap, namespace)]).toEqual([["m"], []]);
  },
);

test.concurrent(
  "a forged inventory changes and deletes nothing of others, and a garbled one hides nothing",
  async ({ w }) => {
    const b = bundlesOf(w);
    const first = b.start();
    await b.apply("victim", [mapOf("theirs")]);
    await w.map("stranger");
    await first.stop();
    const before = await w.admin.list(ConfigMap, { namespace: w.ns });
    const { key, ...inventory } = await b.inventory("victim");
    const { finalizers } = (await b.stored("victim")).metadata;
    const odd = [
      { apiVersion: "v1", kind: "Secret", plural: "../x", namespaces: ["a/b"] },
      { apiVersion: "no.example.com/v1", kind: "No", plural: "nos" },
    ];
    const forged = {
      ...inventory,
      owner: inventory.owner.replace(/victim$/, "forger"),
      places: [...inventory.places, ...odd],
    };
    await w.widget(
      "forger",
      { text: '{"manifests":[]}' },
      { finalizers, annotations: { [key]: JSON.stringify(forged) } },
    );
    await w.edit(Widget, "victim", { metadata: { annotations: { [key]: "{" } } });

    b.start({ owns: [anyKind] });
    await b.says("forger", "True");
    await b.remove("forger");
    expect(await w.admin.list(ConfigMap, { namespace: w.ns })).toEqual(before);
    await eventually(async () =>
      expect(await b.inventory("victim")).toEqual({ key, ...inventory }),
    );
  },
);

test.concurrent(
  "a controller of metadata alone keeps kubectl's annotation when it writes its own",
  async ({ w }) => {
    const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "{}" };
    await w.widget("a", {}, { annotations });
    const { stored } = await ranOnce(w, { owns: [anyKind], metadataOnly: true });
    expect(Object.keys((await stored("a")).metadata.annotations)).toHaveLength(2);
    expect((await stored("a")).metadata.annotations).toMatchObject(annotations);
  },
);
