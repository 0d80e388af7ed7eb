import { ControllerRevision, Namespace, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { lose, restore } from "../../support/backup.ts";
import {
  deleted,
  isReady,
  readyIs,
  recordSystem,
  runRecords,
  withRecords,
} from "../../support/records.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

/** Makes the Widget `a` and its child, and gives the Widget as a backup has it. */
async function madeOnce(w, type) {
  await w.widget("a");
  const { stop } = runRecords(w, type);
  await isReady(w);
  await stop();
  return w.admin.get(Widget, w.key("a"));
}

async function loseAll(w, { withKey }) {
  await lose(w.admin, Widget, w.key("a"));
  for (const { metadata } of await w.admin.list(ControllerRevision, { namespace: w.ns }))
    await lose(w.admin, ControllerRevision, metadata);
  if (withKey) await w.admin.delete(Secret, w.key("test-inventory-key"));
}

const keptEvent = (w, text) =>
  eventually(async () =>
    expect(await w.events({ reason: "ChildrenKept" })).toMatchObject([
      { message: expect.stringContaining(text) },
    ]),
  );

test.concurrent.for([
  ["with the operator's key", { withKey: false }, { recover: "ask" }],
  ["without that key, by its token", { withKey: true }, {}],
])("a restored owner has its child again, %s", async ([, loss, options], { w }) => {
  const system = recordSystem();
  const type = system.type(options);
  const saved = await madeOnce(w, type);
  await loseAll(w, loss);
  await restore(w.admin, Widget, { ...saved, spec: { size: 1, text: "second" } });
  runRecords(w, type);
  await isReady(w);
  expect([...system.records.values()]).toMatchObject([{ id: "id-1", value: "second" }]);
  await deleted(w);
  expect(system.ids()).toEqual([]);
});

test.concurrent(
  "a copy under another name, or in another namespace, gets a child of its own",
  async ({ w }) => {
    const system = recordSystem();
    const type = system.type();
    const saved = await madeOnce(w, type);
    const namespace = await w.namespace();
    const operator = w.operator({ namespaces: [w.ns, namespace] });
    operator.controller(Widget, withRecords(type));
    w.run(operator);
    for (const key of [w.key("b"), { namespace, name: "a" }]) {
      await restore(w.admin, Widget, { ...saved, spec: { size: 1, text: "copy" } }, key);
      await isReady(w, key);
      expect(system.values()).toEqual(["first", "copy"]);
      await deleted(w, key);
      expect(system.ids()).toEqual(["id-1"]);
    }
  },
);

test.concurrent(
  "after a restore into another cluster, the child is kept on deletion",
  async ({ w }) => {
    const system = recordSystem();
    const type = system.type();
    const saved = await madeOnce(w, type);
    await loseAll(w, { withKey: false });
    const identity = await w.admin.get(Namespace, { name: "kube-system" });
    const body = JSON.stringify({
      ...identity,
      metadata: { ...identity.metadata, uid: crypto.randomUUID() },
    });
    w.proxy.inject({ name: "kube-system" }, { type: "answer", code: 200, body });
    await restore(w.admin, Widget, saved);
    runRecords(w, type);
    await isReady(w);
    await deleted(w);
    expect(system.ids()).toEqual(["id-1"]);
    await keptEvent(w, "another cluster");
  },
);

const withId = ({ annotations }, id) =>
  Object.fromEntries(
    Object.entries(annotations).map(([key, text]) => [key, text.replace('"id-1"', `"${id}"`)]),
  );

test.concurrent("an edited or dropped inventory changes nothing", async ({ w }) => {
  const system = recordSystem();
  const type = system.type();
  const saved = await madeOnce(w, type);
  const { id } = system.add({ value: "stranger" });
  await w.edit(Widget, "a", {
    metadata: { annotations: withId(saved.metadata, id) },
    spec: { text: "second" },
  });
  const first = runRecords(w, type);
  await isReady(w);
  await first.stop();
  const { apiVersion, kind } = saved;
  const input = JSON.stringify({ apiVersion, kind, metadata: w.key("a"), spec: { text: "third" } });
  await w.kubectl(["replace", "-f", "-"], { input });
  runRecords(w, type);
  await isReady(w);
  expect(system.values()).toEqual(["third", "stranger"]);
  await deleted(w);
  expect(system.values()).toEqual(["stranger"]);
});

test.concurrent(
  "a new owner with a forged inventory gets no stranger changed or deleted",
  async ({ w }) => {
    const system = recordSystem();
    const type = system.type();
    const saved = await madeOnce(w, type);
    const { id } = system.add({ value: "stranger" });
    await loseAll(w, { withKey: false });
    await restore(w.admin, Widget, saved, { annotations: withId(saved.metadata, id) });
    runRecords(w, type);
    await readyIs(w, { reason: "ChildUnproven" });
    await deleted(w);
    expect(system.calls("update", "delete")).toEqual([]);
    await keptEvent(w, "nothing proves");
  },
);

test.concurrent.for([
  [{ adopt: "id-1" }, ["id-1"]],
  [{ adopt: "id-1", keep: false }, []],
  [{ keep: true }, ["id-1", "id-2"]],
])("with %o, a deletion leaves %o", async ([options, left], { w }) => {
  const system = recordSystem();
  system.add({ value: "old" });
  await w.widget("a");
  runRecords(w, system.type(), options);
  await isReady(w);
  expect(system.values()).toEqual(options.adopt ? ["first"] : ["old", "first"]);
  await deleted(w);
  expect(system.ids()).toEqual(left);
});

test.concurrent(
  "an ID that does not exist cannot be adopted, and nothing is made in its place",
  async ({ w }) => {
    const system = recordSystem();
    await w.widget("a");
    runRecords(w, system.type(), { adopt: "typo" });
    await readyIs(w, { reason: "ChildNotFound" });
    expect(system.ids()).toEqual([]);
  },
);

test.concurrent("a delete that orphans keeps the child", async ({ w }) => {
  const system = recordSystem();
  await w.widget("a");
  runRecords(w, system.type());
  await isReady(w);
  await w.admin.delete(Widget, w.key("a"), { propagationPolicy: "Orphan" });
  await eventually(async () => {
    const finalizers = (await w.admin.get(Widget, w.key("a")))?.metadata.finalizers ?? [];
    expect(finalizers.filter((name) => name !== "orphan")).toEqual([]);
  });
  expect(system.ids()).toEqual(["id-1"]);
});
