import { randomUUID } from "node:crypto";
import { ConfigMap, ControllerRevision, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { lose, restore } from "../../support/backup.ts";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

const linkings = ["reference", "label"];

/** A password, as many applied maps as `size` says, and one map with a generated name. */
const database = (ownedBy) => ({
  owns: [Secret, ConfigMap].map((kind) => ({ kind, ownedBy })),
  manageReady: true,
  async reconcile({ spec }, ctx) {
    const made = await ctx.list(ConfigMap, { owned: true });
    if (!made.some(({ metadata }) => metadata.generateName))
      await ctx.create(ConfigMap, { metadata: { generateName: "job-" } });
    await ctx.ensure(Secret, {
      metadata: { name: "login" },
      stringData: { password: randomUUID() },
    });
    for (let index = 0; index < spec.size; index++)
      await ctx.apply(ConfigMap, { metadata: { name: `m${index}` }, data: { a: "1" } });
    await Promise.all([ctx.prune(ConfigMap), ctx.prune(Secret)]);
    ctx.setStatus({ size: spec.size });
  },
});

async function backUp(w, namespace = w.ns) {
  const kinds = [Secret, ConfigMap, ControllerRevision, Widget];
  const lists = await Promise.all(kinds.map((kind) => w.admin.list(kind, { namespace })));
  return lists.flatMap((objects, index) =>
    objects.map((object) => ({ kind: kinds[index], object })),
  );
}

const contents = (saved) =>
  saved
    .filter(({ kind }) => kind === Secret || kind === ConfigMap)
    .map(({ object }) => [object.metadata.name, object.data]);

const hasSize = (w, size, namespace = w.ns) =>
  eventually(async () =>
    expect((await w.admin.get(Widget, { namespace, name: "a" })).status?.size).toBe(size),
  );

async function runOnce(w, options, size = 2) {
  await w.widget("a", { size });
  const { operator, stop } = controlled(w, options);
  await hasSize(w, size);
  await w.settled(operator);
  await stop();
  return backUp(w);
}

async function deleteOwner(w, { namespace = w.ns, propagationPolicy } = {}) {
  await w.admin.delete(Widget, { namespace, name: "a" }, { propagationPolicy });
  await eventually(async () =>
    expect(await w.admin.get(Widget, { namespace, name: "a" })).toBeUndefined(),
  );
}

const isEmptied = (w, namespace) =>
  eventually(async () => expect(contents(await backUp(w, namespace))).toEqual([]));

test.concurrent.for(
  linkings.flatMap((ownedBy) =>
    [true, false].map((keepsManagedFields) => ({ ownedBy, keepsManagedFields })),
  ),
)(
  "a restored owner carries on with its children (by $ownedBy, with managedFields: $keepsManagedFields)",
  async ({ ownedBy, keepsManagedFields }, { w }) => {
    const saved = await runOnce(w, database(ownedBy));
    for (const { kind, object } of saved) await lose(w.admin, kind, object.metadata);
    for (const { kind, object } of saved)
      await restore(w.admin, kind, object, keepsManagedFields ? {} : { managedFields: undefined });
    const { operator } = controlled(w, database(ownedBy));
    await hasSize(w, 2);
    await w.settled(operator);
    expect([contents(await backUp(w)), w.logs.problems()]).toEqual([contents(saved), []]);

    await w.edit(Widget, "a", { spec: { size: 1 } });
    await hasSize(w, 1);
    expect(await w.admin.get(ConfigMap, w.key("m1"))).toBeUndefined();
    await deleteOwner(w);
    await isEmptied(w, w.ns);
    await eventually(async () => expect(await backUp(w)).toEqual([]));
  },
);

test.concurrent.for(linkings)(
  "an owner that is restored into another namespace has the children that came with it (by %s)",
  async (ownedBy, { w }) => {
    const saved = await runOnce(w, database(ownedBy));
    const namespace = await w.namespace();
    for (const { kind, object } of saved) await restore(w.admin, kind, object, { namespace });
    const { operator } = controlled(w, database(ownedBy), { namespaces: [w.ns, namespace] });
    await hasSize(w, 2, namespace);
    await w.settled(operator);
    expect([contents(await backUp(w, namespace)), w.logs.problems()]).toEqual([
      contents(saved),
      [],
    ]);
    await deleteOwner(w, { namespace });
    await isEmptied(w, namespace);
    expect(await backUp(w)).toEqual(saved);
  },
);

test.concurrent.for(linkings)(
  "a new owner of the name takes back what an orphaning delete left (by %s)",
  async (ownedBy, { w }) => {
    const saved = await runOnce(w, database(ownedBy));
    controlled(w, database(ownedBy));
    await deleteOwner(w, { propagationPolicy: "Orphan" });
    await w.widget("other");
    await eventually(async () =>
      expect(
        await w.events({ "involvedObject.name": "other", reason: "ReconcileFailed" }),
      ).not.toEqual([]),
    );
    await w.admin.delete(Widget, w.key("other"));
    await w.widget("a", { size: 2 });
    await hasSize(w, 2);
    await eventually(async () => expect(contents(await backUp(w))).toEqual(contents(saved)));
    await deleteOwner(w);
    await isEmptied(w, w.ns);
  },
);

test.concurrent.for(linkings)(
  "copies of a child are not listed, pruned or deleted (by %s)",
  async (ownedBy, { w }) => {
    const options = database(ownedBy);
    const saved = await runOnce(w, options);
    const namespace = await w.namespace();
    const { object } = saved.find(({ kind }) => kind === Secret);
    await restore(w.admin, Secret, object, { namespace });
    await restore(w.admin, Secret, object, {
      name: "renamed",
      ownerReferences: object.metadata.ownerReferences,
    });
    const listed = new Set();
    const reconcile = async (widget, ctx) => {
      for (const { metadata } of await ctx.list(Secret, { owned: true })) listed.add(metadata.uid);
      await options.reconcile(widget, ctx);
    };
    const { operator } = controlled(
      w,
      { ...options, reconcile },
      { namespaces: [w.ns, namespace] },
    );
    await w.settled(operator);
    expect([...listed]).toEqual([object.metadata.uid]);
    expect(await w.admin.get(Secret, w.key("renamed"))).toBeDefined();
    await deleteOwner(w);
    await eventually(async () => expect(await w.admin.get(Secret, w.key("login"))).toBeUndefined());
    expect((await w.admin.get(Secret, { namespace, name: "login" })).data).toEqual(object.data);
  },
);

test.concurrent(
  "a copy of an owner does not get the children that the original has elsewhere",
  async ({ w }) => {
    const shared = await w.namespace();
    const staging = await w.namespace();
    const options = {
      owns: [{ kind: Secret, ownedBy: "label", namespaces: [shared] }],
      async reconcile(_widget, ctx) {
        await ctx.ensure(Secret, { metadata: { namespace: shared, name: "login" } });
        ctx.setStatus({ size: 2 });
      },
    };
    const { object } = (await runOnce(w, options)).find(({ kind }) => kind === Widget);
    const [child] = await w.admin.list(Secret, { namespace: shared });
    await restore(w.admin, Widget, object, { namespace: staging });
    const { operator } = controlled(w, options, { namespaces: [staging] });
    await eventually(() =>
      expect(operator.inspect().controllers[0].lastError).toBe("OwnershipError"),
    );
    await deleteOwner(w, { namespace: staging });
    expect(await w.admin.list(Secret, { namespace: shared })).toEqual([child]);
  },
);

test.concurrent(
  "a restored owner that is being deleted takes nothing back, says so, and goes",
  async ({ w }) => {
    const results = [];
    const cleanUp = async (_widget, ctx) =>
      void results.push(await ctx.delete(Secret, { name: "login" }));
    const options = { ...database("label"), finalizer: { name: "example.com/a", cleanUp } };
    const saved = await runOnce(w, options);
    for (const { kind, object } of saved) await lose(w.admin, kind, object.metadata);
    for (const { kind, object } of saved) await restore(w.admin, kind, object);
    await w.admin.delete(Widget, w.key("a"));
    controlled(w, options);
    await deleteOwner(w);
    expect([contents(await backUp(w)), results]).toEqual([contents(saved), [false]]);
    await eventually(async () =>
      expect(await w.events({ reason: "ChildrenKept" })).not.toEqual([]),
    );
  },
);

test.concurrent(
  "prune leaves what another controller made or still wants, also without managedFields",
  async ({ w }) => {
    await w.widget("a");
    const operator = w.operator();
    const wanting =
      (names) =>
      async ({ spec }, ctx) => {
        for (const name of names(spec)) await ctx.ensure(Secret, { metadata: { name } });
        await ctx.prune(Secret);
      };
    operator.controller(Widget, {
      name: "one",
      owns: [Secret],
      reconcile: wanting(({ size }) => (size < 3 ? ["both", "own"] : ["own"])),
    });
    operator.controller(Widget, {
      name: "two",
      owns: [Secret],
      reconcile: wanting(({ size }) => (size < 2 ? ["both"] : [])),
    });
    w.run(operator);
    await w.settled(operator);
    const uids = async () =>
      (await w.admin.list(Secret, { namespace: w.ns })).map(({ metadata }) => metadata.uid);
    const [both, own] = await uids();
    for (const name of ["both", "own"])
      await w.edit(Secret, name, { metadata: { managedFields: [{}] } });
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await w.settled(operator);
    expect(await w.events({ reason: "ChildrenKept" })).toHaveLength(1);
    expect(await uids()).toEqual([both, own]);
    await w.edit(Widget, "a", { spec: { size: 3 } });
    await w.settled(operator);
    expect(await uids()).toEqual([own]);
  },
);

test.concurrent(
  "an owner that moves to a sibling install, and a kind that changes its link, keep their password",
  async ({ w }) => {
    await w.widget("a", {}, { labels: { install: "one" } });
    const installs = ["one", "two"].map((install) =>
      controlled(w, { ...database("label"), labels: { install } }, { installName: install }),
    );
    await hasSize(w, 1);
    const before = contents(await backUp(w));
    await w.edit(Widget, "a", { metadata: { labels: { install: "two" } } });
    await w.edit(Widget, "a", { spec: { text: "moved" } });
    const isServed = () =>
      eventually(async () => {
        const { metadata, status } = await w.admin.get(Widget, w.key("a"));
        expect(status.conditions).toMatchObject([
          { status: "True", observedGeneration: metadata.generation },
        ]);
      });
    await isServed();
    for (const { stop } of installs) await stop();
    for (const ownedBy of ["reference", "label", "reference"]) {
      await w.edit(Widget, "a", { metadata: { finalizers: null }, spec: { text: randomUUID() } });
      const { stop } = controlled(w, database(ownedBy));
      await isServed();
      await stop();
    }
    expect(contents(await backUp(w))).toEqual(before);
    await deleteOwner(w);
    await isEmptied(w, w.ns);
  },
);

test.concurrent.for(linkings)(
  "a cleanUp can use the children of a restored owner by %s, which stay",
  async (ownedBy, { w }) => {
    const passwords = [];
    const options = {
      ...database(ownedBy),
      finalizer: {
        name: "example.com/a",
        async cleanUp(_widget, ctx) {
          passwords.push((await ctx.ensure(Secret, { metadata: { name: "login" } })).data);
          await ctx.apply(ConfigMap, { metadata: { name: "m0" }, data: { a: "closed" } });
        },
      },
    };
    const saved = await runOnce(w, options, 1);
    for (const { kind, object } of saved) await lose(w.admin, kind, object.metadata);
    for (const { kind, object } of saved) await restore(w.admin, kind, object);
    await w.admin.delete(Widget, w.key("a"));
    controlled(w, options);
    await deleteOwner(w);
    const { data, metadata } = await w.admin.get(ConfigMap, w.key("m0"));
    expect([passwords[0], data, metadata.ownerReferences]).toEqual([
      saved[0].object.data,
      { a: "closed" },
      undefined,
    ]);
  },
);
