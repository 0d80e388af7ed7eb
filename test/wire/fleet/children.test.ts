import { anyKind } from "keelson";
import { ConfigMap, ControllerRevision, Namespace, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { lose, restore } from "../../support/backup.ts";
import { runConfined } from "../../support/confined.ts";
import { eventSays, noteIs, spreading, testWithEdge } from "../../support/fleet.ts";
import { deleted, isReady, once, readyIs } from "../../support/records.ts";
import { uniqueResource, Widget } from "../../support/widget.ts";
import { eventually, isWrite } from "../../support/world.ts";
import { installCrds } from "keelson/testing";

const test = testWithEdge();

test.concurrent(
  "a remote child is made, repaired, pruned and cleaned up, with the derived rights in both clusters",
  async ({ w, edge }) => {
    const name = `fleet-${w.ns}`;
    const { operator, running } = spreading(w, { name, run: (each) => runConfined(w, each) });
    await running;
    await edge.applyAll(operator.requirements({ namespace: w.ns }).remoteRbac);
    await edge.join("edge", { user: { token: await edge.token(name, w.ns) }, more: { tier: "a" } });
    await w.widget("a", { text: "tier=a" });
    await noteIs(w, "ok");
    expect(await edge.map()).toMatchObject({ data: { size: "1" } });
    expect(await w.admin.get(ConfigMap, w.key("a"))).toBeUndefined();

    await edge.admin.patch(ConfigMap, w.key("a"), { merge: { data: { size: "edited" } } });
    await edge.has({ size: "1" });
    await edge.admin.delete(ConfigMap, w.key("a"));
    await edge.has({ size: "1" });
    await w.edit(Widget, "a", { spec: { text: "tier=b" } });
    await edge.has(undefined);
    await eventually(() => expect(operator.inspect().clusters).toMatchObject([{ state: "idle" }]));
    await w.edit(Secret, "edge", { metadata: { labels: { tier: "b" } } });
    await edge.has({ size: "1" });
    await deleted(w);
    expect(await edge.map()).toBeUndefined();
    expect(w.logs.problems()).toEqual([]);
  },
);

test.concurrent(
  "another run, a restart and new credentials write nothing, and a run reads from the cache",
  async ({ w, edge }) => {
    const proxy = await edge.join();
    await w.widget("a");
    const first = spreading(w);
    await noteIs(w, "ok");
    await w.settled(first.operator);
    expect(first.runs).toHaveLength(1);
    const ofMaps = () =>
      proxy.requests(
        ({ resource, verb }) => resource === "configmaps" && verb !== "watch" && verb !== "list",
      );
    await w.edit(Widget, "a", { metadata: { labels: { again: "1" } } });
    await w.settled(first.operator);
    expect(first.runs).toHaveLength(2);
    await first.running.stop();
    const hubWrites = w.proxy.requests(isWrite).length;

    const { operator } = spreading(w);
    await w.settled(operator);
    const next = await edge.join();
    await eventually(() => expect(next.open({ verb: "watch" })).toHaveLength(1));
    await w.settled(operator);
    expect(proxy.open()).toEqual([]);
    expect(ofMaps()).toHaveLength(1);
    expect(next.requests(isWrite)).toEqual([]);
    expect(w.proxy.requests(isWrite)).toHaveLength(hubWrites);
  },
);

test.concurrent(
  "an apply that fails is spared by prune, shown in an Event and tried again",
  async ({ w, edge }) => {
    const proxy = await edge.join();
    await w.widget("a");
    spreading(w);
    await noteIs(w, "ok");
    const lift = proxy.inject({ verb: "patch" }, { type: "answer", code: 500 });
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await noteIs(w, "InternalError");
    await eventSays(w, "ClusterCallFailed", `${w.ns}/edge has failed: ApiError: patch configmaps`);
    expect(proxy.requests({ verb: "delete" })).toEqual([]);
    lift();
    await edge.has({ size: "2" });
  },
);

test.concurrent(
  "a child that is wanted through another Secret of the same cluster is not pruned",
  async ({ w, edge }) => {
    await edge.join("old", { more: { tier: "a" } });
    await edge.join("new", { more: { tier: "b" } });
    await w.widget("a", { text: "tier=a" });
    const { operator } = spreading(w);
    await noteIs(w, "ok");
    const { uid } = (await edge.map()).metadata;
    await w.edit(Widget, "a", { spec: { text: "tier=b" } });
    await w.settled(operator);
    expect((await edge.map()).metadata.uid).toBe(uid);
  },
);

/** Makes the hub seem to be another cluster from now on. */
async function becomeOtherHub(w) {
  const identity = await w.admin.get(Namespace, { name: "kube-system" });
  const body = JSON.stringify({
    ...identity,
    metadata: { ...identity.metadata, uid: crypto.randomUUID() },
  });
  w.proxy.inject({ name: "kube-system" }, { type: "answer", code: 200, body });
}

async function lostOwner(w, edge) {
  await edge.join();
  await w.widget("a");
  const { running } = spreading(w);
  await noteIs(w, "ok");
  await running.stop();
  const saved = await w.admin.get(Widget, w.key("a"));
  await lose(w.admin, Widget, w.key("a"));
  for (const { metadata } of await w.admin.list(ControllerRevision, { namespace: w.ns }))
    await lose(w.admin, ControllerRevision, metadata);
  return { saved, child: await edge.map() };
}

test.concurrent(
  "an owner of the same name in another hub leaves the child alone",
  async ({ w, edge }) => {
    const { child } = await lostOwner(w, edge);
    await becomeOtherHub(w);
    await w.widget("a", { size: 2 });
    spreading(w);
    await noteIs(w, "OwnershipError");
    await deleted(w);
    expect(await edge.map()).toEqual(child);
  },
);

test.concurrent("an owner that is restored in its hub has its child again", async ({ w, edge }) => {
  const { saved, child } = await lostOwner(w, edge);
  await restore(w.admin, Widget, saved);
  spreading(w);
  await noteIs(w, "ok");
  expect((await edge.map()).metadata.uid).toBe(child.metadata.uid);
  await deleted(w);
  expect(await edge.map()).toBeUndefined();
});

test.concurrent(
  "an owner that is restored in another hub updates the child, and never takes or deletes it",
  async ({ w, edge }) => {
    const { saved, child } = await lostOwner(w, edge);
    await becomeOtherHub(w);
    await restore(w.admin, Widget, saved);
    spreading(w);
    await noteIs(w, "ok");
    expect(await edge.map()).toEqual(child);
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await edge.has({ size: "2" });
    await w.edit(Widget, "a", { spec: { text: "none" } });
    await noteIs(w, "");
    await deleted(w);
    expect((await edge.map()).metadata.labels).toEqual(child.metadata.labels);
    await eventSays(w, "ChildrenKept", "restored copy");
  },
);

test.concurrent(
  "no write goes to another cluster after leadership is lost",
  async ({ w, edge }) => {
    const proxy = await edge.join();
    await w.widget("a");
    const outcomes = [];
    spreading(w, {
      leaderElection: { leaseDurationMs: 6_000, renewDeadlineMs: 4_000, retryPeriodMs: 500 },
      controller: (fleet) => ({
        reconcile: once(async (_, ctx) => {
          const [cluster] = await ctx.clusters(fleet);
          await cluster.apply(ConfigMap, { metadata: { name: "a" } });
          const { client } = cluster;
          w.proxy.inject({ resource: "leases" }, { type: "answer", code: 500 });
          await eventually(() => expect(ctx.signal.aborted).toBe(true));
          const late = [
            cluster.apply(ConfigMap, { metadata: { name: "b" } }),
            client.delete(ConfigMap, w.key("a")),
          ];
          outcomes.push(...(await Promise.allSettled(late)));
        }),
      }),
    });
    await eventually(() =>
      expect(outcomes.map(({ status }) => status)).toEqual(["rejected", "rejected"]),
    );
    expect(proxy.requests(isWrite)).toHaveLength(1);
  },
);

test.concurrent(
  "a remote read runs its reader again, and is told apart from a local one",
  async ({ w, edge }) => {
    await edge.join();
    await w.widget("a");
    const { operator } = spreading(w, {
      controller: (fleet) => ({
        owns: [],
        reads: [{ kind: ConfigMap, in: fleet }, ConfigMap],
        async reconcile(_, ctx) {
          const [cluster] = await ctx.clusters(fleet);
          ctx.setStatus({
            note: (await cluster.get(ConfigMap, { name: "plan" }))?.data.value ?? "none",
          });
        },
      }),
    });
    await noteIs(w, "none");
    await w.settled(operator);
    await w.map("plan", { value: "local" });
    await w.settled(operator);
    expect(operator.explain(w.key("a")).runs).toHaveLength(1);
    await edge.admin.create(ConfigMap, { metadata: w.key("plan"), data: { value: "remote" } });
    await noteIs(w, "remote");
    await w.settled(operator);
    const source = `ConfigMap ${w.ns}/plan in ${w.ns}/edge`;
    expect(operator.explain(w.key("a")).runs[0]).toMatchObject({
      triggers: [{ type: "read", source }],
      reads: expect.arrayContaining([source]),
    });
    expect((await w.admin.get(Widget, w.key("a"))).metadata.finalizers).toBeUndefined();
  },
);

test.concurrent(
  "a CRD that one cluster lacks fails only that cluster, until it comes",
  async ({ w, edge }) => {
    const Thing = uniqueResource();
    await installCrds(w.admin, [Thing]);
    await edge.join("edge");
    await edge.join("hub", { to: w });
    await w.widget("a");
    const { operator } = spreading(w, {
      controller: (fleet) => ({
        owns: [{ kind: Thing, in: fleet }],
        async reconcile(_, ctx) {
          const apply = (cluster) => cluster.apply(Thing, { metadata: { name: "a" }, spec: {} });
          const results = await Promise.allSettled((await ctx.clusters(fleet)).map(apply));
          ctx.setStatus({ note: results.map(({ reason }) => reason?.reason ?? "ok").join() });
        },
      }),
    });
    await noteIs(w, "KindNotServed,ok");
    expect(operator.inspect().isReady).toBe(true);
    await installCrds(edge.admin, [Thing]);
    await noteIs(w, "ok,ok");
  },
);

test.concurrent(
  "applyAll keeps a list of any kinds in a cluster, and prune empties one that is no longer selected",
  async ({ w, edge }) => {
    await edge.join();
    await w.widget("a", { size: 2 });
    spreading(w, {
      controller: (fleet) => ({
        owns: [{ kind: anyKind, in: fleet }],
        async reconcile({ spec }, ctx) {
          const list = ["ConfigMap", "Secret"]
            .slice(0, spec.size)
            .map((kind) => ({ apiVersion: "v1", kind, metadata: { name: "a" } }));
          for (const cluster of await ctx.clusters(fleet, { labels: spec.text }))
            await cluster.applyAll(list);
          await ctx.prune(anyKind);
        },
      }),
    });
    const present = async () => {
      await isReady(w);
      return (
        await Promise.all([ConfigMap, Secret].map((kind) => edge.admin.get(kind, w.key("a"))))
      ).map(Boolean);
    };
    expect(await present()).toEqual([true, true]);
    await w.edit(Widget, "a", { spec: { size: 1 } });
    expect(await present()).toEqual([true, false]);
    await w.edit(Widget, "a", { spec: { text: "none" } });
    expect(await present()).toEqual([false, false]);
  },
);

test.concurrent(
  "a release that declares no clusters holds the owner, and one that drops only the kind cleans up",
  async ({ w, edge }) => {
    await edge.join();
    await w.widget("a");
    const first = spreading(w);
    await noteIs(w, "ok");
    await first.running.stop();
    await w.admin.delete(Widget, w.key("a"));
    const bare = w.operator();
    bare.controller(Widget, { manageReady: true, reconcile() {} });
    const second = w.run(bare);
    await readyIs(w, { reason: "ClustersUnknown" });
    await second.stop();
    spreading(w, { controller: () => ({ owns: [], reconcile() {} }) });
    await deleted(w);
    expect(await edge.map()).toBeUndefined();
  },
);

test.concurrent("a namespace that the other cluster lacks is named", async ({ w, edge }) => {
  await edge.join();
  await w.widget("a");
  const child = { metadata: { namespace: "absent", name: "a" } };
  spreading(w, {
    controller: (fleet) => ({
      async reconcile(_widget, ctx) {
        const clusters = await ctx.clusters(fleet);
        await Promise.allSettled(clusters.map((cluster) => cluster.apply(ConfigMap, child)));
      },
    }),
  });
  await eventSays(w, "ClusterCallFailed", "as the namespace absent does not exist");
});
