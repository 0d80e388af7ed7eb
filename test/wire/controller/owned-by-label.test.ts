import { ClusterRole, ConfigMap, ControllerRevision, Namespace } from "keelson/kinds";
import { expect } from "vitest";
import { deferred } from "../../../src/base/waiting.ts";
import { childrenFinalizer } from "../../../src/children/owning/deletion-markers.ts";
import { appliedAnnotation } from "../../../src/resource/child-marks.ts";
import { startWebhook } from "../../support/admission.ts";
import { runConfined } from "../../support/confined.ts";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, isWrite, test } from "../../support/world.ts";

async function setUp(w, more = {}) {
  const namespace = await w.namespace();
  const options = {
    owns: [
      { kind: ConfigMap, ownedBy: "label", namespaces: [namespace] },
      { kind: ClusterRole, ownedBy: "label" },
    ],
    async reconcile({ spec }, ctx) {
      await ctx.apply(ClusterRole, { metadata: { name: w.ns } });
      for (let index = 0; index < spec.size; index++)
        await ctx.apply(ConfigMap, {
          metadata: { namespace, name: `m${index}` },
          data: { a: "1" },
        });
      await ctx.prune(ConfigMap);
      ctx.setStatus({ size: (await ctx.list(ConfigMap, { owned: true })).length });
    },
    ...more,
  };
  const names = async () =>
    [
      ...(await w.admin.list(ConfigMap, { namespace })),
      await w.admin.get(ClusterRole, { name: w.ns }),
    ].flatMap((each) => each?.metadata.name ?? []);
  const has = (...expected) => eventually(async () => expect(await names()).toEqual(expected));
  const isGone = (name) =>
    eventually(async () => expect(await w.admin.get(Widget, w.key(name))).toBeUndefined());
  return { namespace, options, has, isGone };
}

test.concurrent(
  "children of an owner with the longest name are repaired, pruned and deleted under the derived rules",
  async ({ w }) => {
    const { namespace, options, has, isGone } = await setUp(w);
    const operator = w.operator({ name: w.ns });
    operator.controller(Widget, options);
    await runConfined(w, operator);
    const name = "w".repeat(253);
    await w.widget(name, { size: 2 });
    await has("m0", "m1", w.ns);
    await w.admin.delete(ConfigMap, { namespace, name: "m0" });
    await has("m0", "m1", w.ns);
    const { labels, annotations } = (await w.admin.get(ConfigMap, { namespace, name: "m0" }))
      .metadata;
    await w.edit(Widget, name, { spec: { size: 1 } });
    await has("m0", w.ns);
    await eventually(async () =>
      expect((await w.admin.get(Widget, w.key(name))).status.size).toBe(1),
    );

    await w.admin.create(ConfigMap, { metadata: { namespace, name: "copy", labels, annotations } });
    await w.admin.delete(Widget, w.key(name));
    await isGone(name);
    await has("copy");
    expect(await w.admin.list(ControllerRevision, { namespace: w.ns })).toEqual([]);
  },
);

test.concurrent(
  "an owner that is deleted before it has its finalizer leaves no marker",
  async ({ w }) => {
    const { options } = await setUp(w);
    const operator = w.operator({ name: w.ns });
    operator.controller(Widget, options);
    const adding = { verb: "patch", resource: "widgets" };
    const release = w.proxy.inject(adding, { type: "hold" });
    await w.run(operator);
    await w.widget("a", { size: 1 });
    await eventually(() => expect(w.proxy.open(adding)).toHaveLength(1));
    await w.admin.delete(Widget, w.key("a"));
    release();
    await w.settled(operator);
    await eventually(async () =>
      expect(await w.admin.list(ControllerRevision, { namespace: w.ns })).toEqual([]),
    );
  },
);

test.concurrent.for(["Background", "Foreground", "Orphan"])(
  "a delete with %s while the operator is down is honoured",
  async (propagationPolicy, { w }) => {
    const { namespace, options, has, isGone } = await setUp(w);
    await w.widget("a");
    for (let start = 0; start < 2; start++) {
      const writes = w.proxy.requests(isWrite).length;
      const { operator, stop, runs } = controlled(w, options);
      await eventually(() => expect(runs).not.toEqual([]));
      await w.settled(operator);
      await stop();
      expect(w.proxy.requests(isWrite).length > writes).toBe(start === 0);
    }
    await w.admin.delete(Widget, w.key("a"), { propagationPolicy });
    await eventually(async () =>
      expect((await w.admin.get(Widget, w.key("a"))).metadata.finalizers).toHaveLength(1),
    );
    controlled(w, options);
    await isGone("a");
    if (propagationPolicy !== "Orphan") return has();
    await has("m0", w.ns);
    expect(
      (await w.admin.get(ConfigMap, { namespace, name: "m0" })).metadata.labels,
    ).toBeUndefined();
  },
);

test.concurrent(
  "an owner that leaves the selectors keeps its children, is told so, and has them again on its return",
  async ({ w }) => {
    const cleaned = [];
    const finalizer = {
      name: "example.com/a",
      cleanUp: ({ metadata }) => void cleaned.push(metadata.name),
    };
    const { options, has, isGone } = await setUp(w, { labels: { on: "1" }, finalizer });
    controlled(w, options);
    await w.widget("a", {}, { labels: { on: "1" } });
    await has("m0", w.ns);
    await w.edit(Widget, "a", { metadata: { labels: null } });
    const hasFinalizers = (count) =>
      eventually(async () =>
        expect((await w.admin.get(Widget, w.key("a"))).metadata.finalizers ?? []).toHaveLength(
          count,
        ),
      );
    await hasFinalizers(0);
    await eventually(async () =>
      expect(await w.events({ reason: "FinalizerReleased" })).toMatchObject([
        { message: expect.stringContaining("Its children are kept") },
      ]),
    );
    await has("m0", w.ns);
    expect([cleaned, w.proxy.requests({ verb: "delete", resource: "configmaps" })]).toEqual([
      [],
      [],
    ]);

    await w.edit(Widget, "a", { metadata: { labels: { on: "1" } } });
    await hasFinalizers(2);
    await w.admin.delete(Widget, w.key("a"));
    await isGone("a");
    await has();
    expect(cleaned).toEqual(["a"]);
  },
);

test.concurrent(
  "another owner's child, and a namespace that is not watched, are refused",
  async ({ w }) => {
    const errors = new Set();
    const { options, has } = await setUp(w);
    controlled(w, {
      ...options,
      async reconcile(widget, ctx) {
        const note = (error) => errors.add(error.message);
        await options.reconcile(widget, ctx).catch(note);
        await ctx.apply(ConfigMap, { metadata: { name: "here" } }).catch(note);
      },
    });
    await w.widget("a");
    await has("m0", w.ns);
    await w.widget("b");
    await eventually(() =>
      expect([...errors].join()).toMatch(
        new RegExp(`Add its namespace.*Widget.test.example.com/${w.ns}/a controls it`),
      ),
    );
  },
);

test.concurrent.for([
  ["the finalizers of a saved copy", "Orphan", true],
  ["the finalizers of a saved copy", "Foreground", false],
  ["markers that somebody deletes", "Orphan", true],
])(
  "an owner with %s is deleted with %s while the operator is down",
  async ([history, propagationPolicy, stay], { w }) => {
    const { options, has, isGone } = await setUp(w);
    await w.widget("a", {}, { finalizers: [childrenFinalizer("test/widget")] });
    const first = controlled(w, options);
    await has("m0", w.ns);
    await w.settled(first.operator);
    await first.stop();
    const isInDoubt = history.startsWith("markers");
    if (isInDoubt) await w.admin.deleteAll(ControllerRevision, { namespace: w.ns, labels: {} });
    await w.admin.delete(Widget, w.key("a"), { propagationPolicy });
    await eventually(async () =>
      expect((await first.stored("a")).metadata.finalizers).toHaveLength(1),
    );
    const { operator } = controlled(w, options);
    await isGone("a");
    await w.settled(operator);
    await (stay ? has("m0", w.ns) : has());
    expect(await w.events({ reason: "ChildrenKept" })).toHaveLength(isInDoubt ? 1 : 0);
    expect(await w.admin.list(ControllerRevision, { namespace: w.ns })).toEqual([]);
  },
);

test.concurrent(
  "children go with a namespace that is deleted while the operator is down",
  async ({ w }) => {
    const { options, has, isGone } = await setUp(w);
    await w.widget("a");
    const first = controlled(w, options);
    await has("m0", w.ns);
    await first.stop();
    await w.admin.delete(Namespace, { name: w.ns });
    await eventually(async () => {
      expect((await first.stored("a")).metadata.deletionTimestamp).toBeDefined();
      expect(await w.admin.list(ControllerRevision, { namespace: w.ns })).toEqual([]);
    }, 120_000);
    controlled(w, options);
    await isGone("a");
    await has();
  },
);

test.concurrent.for(["create", "apply"])(
  "a child whose %s lands after its run was aborted goes with the owner",
  async (verb, { w }) => {
    const { namespace, options, has, isGone } = await setUp(w);
    const held = deferred();
    const allowed = deferred();
    const metadata = { namespace, name: "late" };
    w.defer(
      await startWebhook(w.admin, {
        ...w.plane,
        namespace,
        kind: ConfigMap,
        operations: ["CREATE"],
        hold: () => {
          held.resolve();
          return allowed.promise;
        },
        probe: () => w.admin.create(ConfigMap, { metadata }, { dryRun: true }),
      }),
    );
    await w.widget("a");
    const { operator, stored } = controlled(w, {
      ...options,
      abortOnChange: true,
      async reconcile(_widget, ctx) {
        await ctx[verb](ConfigMap, { metadata });
      },
    });
    await held.promise;
    await w.admin.delete(Widget, w.key("a"));
    await eventually(() =>
      expect(operator.explain(w.key("a")).runs[0]?.result).toBe("requeue_after"),
    );
    expect(await stored("a")).toBeDefined();
    allowed.resolve();
    // The server gives up a request whose client has gone, so this stands in for one that it had begun to store.
    const { uid } = (await stored("a")).metadata;
    await w.admin
      .create(
        ConfigMap,
        {
          metadata: {
            ...metadata,
            labels: { "keelson.dev/owner-uid": uid },
            annotations: { [appliedAnnotation("test/widget")]: "created" },
          },
        },
        { fieldManager: "test/widget" },
      )
      .catch((error) => expect(error.reason).toBe("AlreadyExists"));
    await isGone("a");
    await has();
  },
);
