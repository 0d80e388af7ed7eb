import { ConfigMap, Pod, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent(
  "a list by field runs only the keys whose result a change can alter, and sees own writes",
  async ({ w }) => {
    const route = (name, ...parents) =>
      w.map(
        name,
        {},
        {
          annotations: { "example.com/x": name },
          finalizers: parents.map((each) => `example.com/${each}`),
        },
      );
    for (const name of ["a", "b", "c"]) await w.widget(name);
    await route("one", "a", "b");
    const found = {};
    const { operator, runs } = controlled(w, {
      reads: [ConfigMap],
      async reconcile({ metadata: { name }, spec }, ctx) {
        if (spec.text)
          await ctx.client.apply(ConfigMap, {
            metadata: { ...w.key("own"), finalizers: [`example.com/${name}`] },
          });
        const maps = await ctx.list(ConfigMap, {
          allNamespaces: true,
          fields: { "metadata.finalizers": `example.com/${name}` },
        });
        found[name] = maps.map(({ metadata }) => metadata.name);
      },
    });
    await w.settled(operator);
    expect(found).toEqual({ a: ["one"], b: ["one"], c: [] });
    runs.length = 0;
    await route("unrelated");
    await route("one", "a");
    await eventually(() => expect(found.b).toEqual([]));
    await w.settled(operator);
    expect(runs.map(({ name }) => name).toSorted()).toEqual(["a", "b"]);

    w.proxy.freeze({ verb: "watch", resource: "configmaps" });
    await w.edit(Widget, "c", { spec: { text: "write" } });
    await eventually(() => expect(found.c).toEqual(["own"]));
  },
);

test.concurrent(
  "a list by an absent field's zero value gives what the server gives",
  async ({ w }) => {
    await w.token("default");
    const containers = [{ name: "a", image: "a" }];
    await w.admin.create(Pod, { metadata: w.key("waiting"), spec: { containers } });
    const placed = { containers, nodeName: "n", hostNetwork: true };
    await w.admin.create(Pod, { metadata: w.key("placed"), spec: placed });
    await w.widget("a");
    const queries = [
      { "spec.nodeName": "" },
      { "spec.hostNetwork": "false" },
      { "spec.hostNetwork": "" },
    ];
    const namesBy = (list) =>
      Promise.all(
        queries.map(async (fields) => (await list(fields)).map(({ metadata }) => metadata.name)),
      );
    const live = () => namesBy((fields) => w.admin.list(Pod, { namespace: w.ns, fields }));
    let cached;
    let annotated;
    const { operator } = controlled(w, {
      reads: [Pod],
      async reconcile(_widget, ctx) {
        annotated = await ctx.list(Pod, { fields: { "metadata.annotations.marker": "" } });
        cached = await namesBy((fields) => ctx.list(Pod, { fields }));
      },
    });
    await w.settled(operator);
    expect(cached).toEqual([["waiting"], ["waiting"], []]);
    expect([cached, annotated]).toEqual([await live(), []]);

    await w.admin.delete(Pod, w.key("waiting"));
    await w.settled(operator);
    expect(cached).toEqual([[], [], []]);
  },
);

test.concurrent("a list in the empty namespace is an error", async ({ w }) => {
  await w.widget("a");
  const { operator } = controlled(w, {
    reads: [ConfigMap],
    async reconcile(_widget, ctx) {
      await ctx.list(ConfigMap, { namespace: "" });
    },
  });
  await w.settled(operator);
  expect(w.logs.problems()[0]?.err.message).toMatch(/allNamespaces: true/);
});

test.concurrent("a path that a cache of metadata lacks is an error", async ({ w }) => {
  await w.widget("a");
  const { operator } = controlled(w, {
    reads: [{ kind: Secret, metadataOnly: true }],
    async reconcile(_widget, ctx) {
      await ctx.list(Secret, { fields: { "metadata.annotations['a.b/c']": "x" } });
      await ctx.list(Secret, { fields: { type: "Opaque" } });
    },
  });
  await w.settled(operator);
  expect(w.logs.problems()[0]?.err.message).toMatch(/metadataOnly, so its cache has no type/);
});

test.concurrent(
  "an object that fails when is left alone, but is cleaned up if it has the finalizer",
  async ({ w }) => {
    for (const text of ["yes", "no", "throws"]) await w.widget(text, { text });
    const cleaned = [];
    const { operator, runs, stored } = controlled(w, {
      when: ({ spec }) => (spec.text === "throws" ? spec.missing.field : spec.text === "yes"),
      finalizer: {
        name: "example.com/ours",
        cleanUp: ({ metadata }) => void cleaned.push(metadata.name),
      },
    });
    await w.settled(operator);
    expect([runs.length, await w.events()]).toMatchObject([
      1,
      [{ involvedObject: { name: "throws" } }],
    ]);
    expect((await stored("no")).metadata.finalizers).toBeUndefined();
    await w.edit(Widget, "yes", { spec: { text: "no longer" } });
    await w.admin.delete(Widget, w.key("yes"));
    await w.settled(operator);
    expect(await stored("yes")).toBeUndefined();
    expect([runs.length, cleaned]).toEqual([1, ["yes"]]);
  },
);

test.concurrent("triggerOn of an item hides other modifications", async ({ w }) => {
  await w.map("m", { a: "1" });
  await w.widget("a");
  const seen = [];
  const { operator } = controlled(w, {
    reads: [{ kind: ConfigMap, triggerOn: ["labels"] }],
    async reconcile({ metadata }, ctx) {
      seen.push(`${metadata.name} ${(await ctx.get(ConfigMap, { name: "m" })).data.a}`);
    },
  });
  await w.settled(operator);
  await w.map("m", { a: "2" });
  await w.map("later");
  await w.settled(operator);
  expect(operator.inspect().caches[1].objects).toBeGreaterThan(1);
  await w.map("m", { a: "3" }, { labels: { new: "yes" } });
  await w.settled(operator);
  expect(seen).toEqual(["a 1", "a 3"]);
});

test.concurrent(
  "a controller of metadata gets no spec, and its status write keeps the rest",
  async ({ w }) => {
    await w.widget("a");
    await w.admin.patch(Widget, w.key("a"), {
      merge: { status: { note: "theirs" } },
      subresource: "status",
    });
    const { operator, runs, stored } = controlled(w, { metadataOnly: true, manageReady: true });
    await w.settled(operator);
    expect(runs.map(({ spec }) => spec)).toEqual([undefined]);
    expect((await stored("a")).status).toMatchObject({
      note: "theirs",
      conditions: [{ status: "True" }],
    });
  },
);
