import { anyKind } from "keelson";
import { ConfigMap, CustomResourceDefinition, Secret } from "keelson/kinds";
import { expect } from "vitest";
import {
  bundleController,
  bundlesOf,
  grant,
  manifestOf,
  mapOf,
  thingsOf,
} from "../../support/bundles.ts";
import { runConfined } from "../../support/confined.ts";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, isWrite, test } from "../../support/world.ts";

/** A retry would come too late for any test, so a key that runs again was woken. */
const noRetries = { backoff: { initialMs: 600_000, maxMs: 600_000 } };
const watchesOf = (w, resource) => w.proxy.open({ verb: "watch", resource });

test.concurrent(
  "a kind's watch starts at first use, selects children, is shared, and ends with its last user",
  async ({ w }) => {
    const b = bundlesOf(w);
    await w.map("stranger");
    const { operator } = b.start();
    await b.apply("a", []);
    expect(w.proxy.requests({ resource: "configmaps" })).toEqual([]);
    await b.apply("a", [mapOf("a")]);
    await b.apply("b", [mapOf("b")]);
    await w.settled(operator);
    expect(
      watchesOf(w, "configmaps").map(({ url }) => url.searchParams.get("labelSelector")),
    ).toEqual(["keelson.dev/owner-uid"]);
    expect(operator.inspect().caches).toContainEqual(
      expect.objectContaining({ resource: "configmaps", objects: 2 }),
    );

    await b.apply("a", []);
    await w.settled(operator);
    expect(watchesOf(w, "configmaps")).toHaveLength(1);
    await b.remove("b");
    await eventually(() => expect(watchesOf(w, "configmaps")).toEqual([]));
    expect(operator.inspect().caches.map(({ resource }) => resource)).toEqual([
      "widgets.test.example.com",
    ]);
  },
);

test.concurrent(
  "each member of the context takes any kind, and reads see the run's own writes",
  async ({ w }) => {
    const seen = [];
    await w.map("plan", { size: "2" });
    const { operator } = controlled(w, {
      owns: [anyKind],
      async reconcile(_widget, ctx) {
        const { data } = await ctx.get(ConfigMap, { name: "plan" });
        for (let index = 0; index < Number(data.size); index++)
          await ctx.apply(Secret, { metadata: { name: `s${index}` } });
        await ctx.ensure(ConfigMap, { metadata: { name: "once" } });
        const { metadata } = await ctx.create(Secret, { metadata: { generateName: "brief-" } });
        expect(await ctx.get(Secret, metadata)).toBeDefined();
        await ctx.delete(Secret, metadata);
        await ctx.prune(anyKind);
        seen.push((await ctx.list(Secret, { owned: true })).length);
        // The deletion of that Secret would run the owner again, so the test ends the loop.
        await ctx.client.patch(Widget, w.key("a"), {
          merge: { metadata: { labels: { ran: data.size } } },
        });
      },
      when: ({ metadata }) => metadata.labels?.ran === undefined || metadata.labels.ran === "again",
    });
    await w.widget("a");
    await eventually(() => expect(seen).toEqual([2]));
    await w.settled(operator);
    await w.map("plan", { size: "1" });
    await w.settled(operator);
    await w.edit(Widget, "a", { metadata: { labels: { ran: "again" } } });
    await eventually(() => expect(seen.at(-1)).toBe(1));
    expect(await bundlesOf(w).names(ConfigMap)).toEqual(["once", "plan"]);
  },
);

test.concurrent(
  "with anyKind in reads, a change of what was read runs the key, and nothing can be written",
  async ({ w }) => {
    const seen = [];
    const { stored } = controlled(w, {
      reads: [anyKind],
      async reconcile({ spec }, ctx) {
        const kind = await ctx.client.resolveKind(spec.text);
        seen.push(
          (await ctx.get(kind, { name: "x" }))?.kind ??
            (await ctx.apply(kind, { metadata: { name: "x" } }).catch(({ message }) => message)),
        );
      },
    });
    await w.widget("a", { text: "ConfigMap" });
    await eventually(() => expect(seen.at(-1)).toMatch(/not a declared child/));
    await w.map("x");
    await eventually(() => expect(seen.at(-1)).toBe("ConfigMap"));
    expect((await stored("a")).metadata.finalizers).toBeUndefined();
    await w.edit(Widget, "a", { spec: { text: "Secret" } });
    await eventually(() =>
      expect([watchesOf(w, "configmaps").length, watchesOf(w, "secrets").length]).toEqual([0, 1]),
    );
  },
);

test.concurrent(
  "a kind that is not served fails only its keys, which run again when it appears",
  async ({ w }) => {
    const b = bundlesOf(w);
    const { Thing, install } = thingsOf(w);
    const { operator } = b.start({ ...noRetries, concurrency: 1 });
    await b.set("a", [manifestOf(Thing, "t", { spec: {} })]);
    await b.says("a", "False", `does not serve Thing of ${Thing.apiVersion}.*install its CRD`);
    await b.apply("b", [mapOf("m")]);
    expect(operator.inspect().isReady).toBe(true);
    await install();
    await b.says("a", "True");
  },
);

test.concurrent(
  "a kind that is forbidden fails only its keys, which run again when it is granted",
  async ({ w }) => {
    const b = bundlesOf(w);
    const operator = w.operator({
      name: w.ns,
      permissions: [{ apiGroups: [""], resources: ["configmaps"], verbs: ["*"] }],
    });
    operator.controller(Widget, bundleController({ ...noRetries, concurrency: 1 }));
    await runConfined(w, operator);
    for (const name of ["a", "dropping"]) {
      await b.set(name, [manifestOf(Secret, name)]);
      await b.says(name, "False", /may not list and watch secrets. Declare that/);
    }
    await b.apply("b", [mapOf("m")]);
    await b.remove("dropping");
    expect(operator.inspect().isReady).toBe(true);
    await grant(w, w.ns, {
      resources: ["secrets"],
      verbs: ["get", "list", "watch", "create", "patch", "delete"],
    });
    await b.says("a", "True");
  },
);

test.concurrent(
  "a kind that is slow holds no worker, then fails its keys, which run again when it has loaded",
  async ({ w }) => {
    const b = bundlesOf(w);
    const release = w.proxy.inject((each) => each.resource === "secrets" && !isWrite(each), {
      type: "hold",
    });
    b.start({ ...noRetries, concurrency: 1 });
    const slow = Array.from({ length: 20 }, (_, index) => `slow${index}`);
    for (const name of slow) await b.set(name, [manifestOf(Secret, name)]);
    await b.apply("b", [mapOf("m")]);
    await b.says("slow0", "False", /Secret of v1 cannot be listed \(it takes over 10 s\)/);
    release();
    for (const name of slow) await b.says(name, "True");
  },
);

test.concurrent(
  "a CRD that is deleted holds up no owner, and its objects return with it",
  async ({ w }) => {
    const b = bundlesOf(w);
    const { Thing, crd, install } = thingsOf(w);
    await install();
    b.start();
    const listOf = (name) => [mapOf(name), manifestOf(Thing, name, { spec: {} })];
    for (const name of ["stays", "drops", "goes"]) await b.apply(name, listOf(name));
    // Kubernetes 1.30 lets an apply create an object while its CRD is being deleted, and then keeps it.
    const resume = w.proxy.inject({ verb: "patch", resource: "things" }, { type: "hold" });
    await w.admin.delete(CustomResourceDefinition, crd.metadata);
    await eventually(() => expect(b.names(Thing)).rejects.toMatchObject({ code: 404 }));
    resume();
    await b.says("stays", "False", /does not serve Thing/);
    await b.apply("drops", []);
    await b.remove("goes");
    expect(await b.names(ConfigMap)).toEqual(["stays"]);
    await install();
    await b.says("stays", "True");
    expect(await b.names(Thing)).toEqual(["stays"]);
  },
);

test.concurrent(
  "a move to a new API version deletes nothing that is listed, and leaks nothing that is not",
  async ({ w }) => {
    const b = bundlesOf(w);
    const { install, inVersion } = thingsOf(w);
    const thing = (version, name) => manifestOf(inVersion(version), name, { spec: {} });
    await install({ v1: true, v2: true });
    const first = b.start();
    for (const name of ["early", "late", "deleted"])
      await b.apply(name, [thing("v1", name), thing("v1", `${name}-dropped`)]);
    await b.apply("early", [thing("v2", "early")]);
    await eventually(async () =>
      expect((await b.inventory("early")).places[0].apiVersion).toMatch(/v2$/),
    );
    await first.stop();

    await install({ v1: false, v2: true });
    await b.set("late", [thing("v2", "late")]);
    await w.admin.delete(Widget, w.key("deleted"));
    const { operator } = b.start();
    await b.says("late", "True");
    await b.remove("deleted");
    expect(await b.names(inVersion("v2"))).toEqual(["early", "late"]);
    expect(
      w.proxy
        .requests({ verb: "delete", resource: "things" })
        .map(({ name }) => name)
        .toSorted(),
    ).toEqual(["deleted", "deleted-dropped", "early-dropped", "late-dropped"]);
    await w.settled(operator);
    expect(watchesOf(w, "things")).toHaveLength(1);
  },
);

test.concurrent(
  "a CRD that serves no version holds its objects' owner, who says so",
  async ({ w }) => {
    const b = bundlesOf(w);
    const { Thing, install } = thingsOf(w);
    await install();
    b.start();
    await b.apply("a", [manifestOf(Thing, "t", { spec: {} })]);
    await install({ v1: false });
    await w.admin.delete(Widget, w.key("a"));
    await b.says("a", "False", /Deletion is held.*serves no version now/);
    await install();
    await b.remove("a");
    expect(await b.names(Thing)).toEqual([]);
  },
);
