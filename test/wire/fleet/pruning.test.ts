import { anyKind, toCrd } from "keelson";
import { ConfigMap, CustomResourceDefinition, Secret } from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { noteIs, spreading, testWithEdge } from "../../support/fleet.ts";
import { deleted, isReady } from "../../support/records.ts";
import { uniqueResource, Widget } from "../../support/widget.ts";
import { eventually } from "../../support/world.ts";

const test = testWithEdge();

/** Applies a child of each kind in turn, and then prunes all kinds at once. */
function applying(w, children) {
  const kinds = [...new Set(children.map(([kind]) => kind))];
  return spreading(w, {
    controller: (fleet) => ({
      owns: kinds.map((kind) => ({ kind, in: fleet })),
      async reconcile({ spec }, ctx) {
        const apply = async (cluster) => {
          for (const [kind, name] of children)
            await cluster.apply(kind, { metadata: { name }, ...(kind.definition && { spec: {} }) });
        };
        const clusters = await ctx.clusters(fleet, { labels: spec.text });
        const results = await Promise.allSettled(clusters.map(apply));
        await Promise.all(kinds.map((kind) => ctx.prune(kind)));
        ctx.setStatus({ note: results.map(({ reason }) => reason?.reason ?? "ok").join() });
      },
    }),
  });
}

async function withLostCrd(w, edge) {
  const Thing = uniqueResource();
  await installCrds(edge.admin, [Thing]);
  await edge.join();
  await w.widget("a");
  const children = [
    [ConfigMap, "a"],
    [Thing, "a"],
    [ConfigMap, "b"],
  ];
  const { operator } = applying(w, children);
  await noteIs(w, "ok");
  await edge.admin.delete(CustomResourceDefinition, toCrd(Thing).metadata);
  await noteIs(w, "KindNotServed");
  return operator;
}

test.concurrent("a child that comes after a call that fails is not pruned", async ({ w, edge }) => {
  await withLostCrd(w, edge);
  expect(await edge.map("b")).toBeDefined();
});

test.concurrent("a cluster that has lost a CRD is pruned and let go", async ({ w, edge }) => {
  const operator = await withLostCrd(w, edge);
  await w.edit(Widget, "a", { spec: { text: "none" } });
  await eventually(() => expect(operator.inspect().clusters).toMatchObject([{ state: "idle" }]));
  expect([await edge.map("a"), await edge.map("b")]).toEqual([undefined, undefined]);
});

test.concurrent("two kinds are pruned at once", async ({ w, edge }) => {
  await edge.join();
  await w.widget("a");
  applying(w, [
    [ConfigMap, "a"],
    [Secret, "a"],
  ]);
  await noteIs(w, "ok");
  await w.edit(Widget, "a", { spec: { text: "none" } });
  await noteIs(w, "");
  expect([await edge.map(), await edge.admin.get(Secret, w.key("a"))]).toEqual([
    undefined,
    undefined,
  ]);
});

test.concurrent("prune may come before applyAll", async ({ w, edge }) => {
  const proxy = await edge.join();
  await w.widget("a");
  spreading(w, {
    controller: (fleet) => ({
      owns: [{ kind: anyKind, in: fleet }],
      async reconcile(_, ctx) {
        await ctx.prune(anyKind);
        for (const cluster of await ctx.clusters(fleet))
          await cluster.applyAll([
            { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" } },
          ]);
      },
    }),
  });
  await isReady(w);
  await w.edit(Widget, "a", { spec: { size: 2 } });
  await isReady(w);
  expect(await edge.map()).toBeDefined();
  expect(proxy.requests({ verb: "delete" })).toEqual([]);
});

test.concurrent(
  "an inventory that a tenant has written leads to no cluster of another namespace",
  async ({ w, edge }) => {
    await edge.join();
    await w.widget("a");
    const other = await w.namespace();
    const proxy = await edge.join("edge", { namespace: other });
    const { operator } = spreading(w, { namespaces: [w.ns, other] });
    await noteIs(w, "ok");
    const { annotations } = (await w.admin.get(Widget, w.key("a"))).metadata;
    const forged = JSON.stringify(annotations)
      .replaceAll(`${w.ns}/edge`, `${other}/edge`)
      .replaceAll(`${w.ns}/a`, `${w.ns}/b`);
    expect(forged).toContain(`${other}/edge`);
    await w.admin.create(Widget, {
      metadata: { ...w.key("b"), annotations: JSON.parse(forged) },
      spec: { text: "none" },
    });
    await noteIs(w, "", "b");
    await deleted(w, w.key("b"));
    expect(operator.inspect().clusters).toHaveLength(2);
    expect(proxy.requests()).toEqual([]);
  },
);
