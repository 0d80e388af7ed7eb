import { ConfigMap, Secret } from "keelson/kinds";
import { installCrds, ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { aborted, deferred } from "../../../src/base/waiting.ts";
import { controlled } from "../../support/controlled.ts";
import { uniqueResource, Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

const ready = { type: "Ready", status: "True", reason: "Done" };

test.concurrent(
  "a run gets a frozen object with its defaults, and can read only what is declared",
  async ({ w }) => {
    await w.widget("a");
    const seen = deferred();
    controlled(w, {
      reads: [ConfigMap],
      reconcile: async (widget, { get }) =>
        seen.resolve([
          widget,
          await get(Secret, { name: "a" }).catch(String),
          await get(ConfigMap, { namespace: "other", name: "a" }).catch(String),
        ]),
    });
    const [widget, undeclared, elsewhere] = await seen.promise;
    expect(widget).toMatchObject({
      apiVersion: Widget.apiVersion,
      kind: "Widget",
      spec: { size: 1 },
    });
    expect(widget.metadata.managedFields).toBeUndefined();
    for (const part of [widget, widget.spec, widget.metadata])
      expect(() => (part.added = 1)).toThrow(TypeError);
    expect([undeclared, elsewhere]).toEqual([
      expect.stringMatching(/Secret is not declared/),
      expect.stringMatching(/not cached in namespace other/),
    ]);
    expect(w.proxy.requests({ resource: "secrets" })).toEqual([]);
  },
);

test.concurrent(
  "watches map changes to keys, triggerOn and selectors narrow them, and resync runs all",
  async ({ w }) => {
    const clock = new ManualClock();
    await w.widget("a");
    await w.widget("unselected");
    const watches = [
      {
        kind: ConfigMap,
        keys: ({ data }) => (data.target === "throw" ? expect.unreachable() : [w.key(data.target)]),
      },
    ];
    const { operator, runs } = controlled(
      w,
      { watches, triggerOn: ["generation"], fields: "metadata.name!=unselected", resyncMs: 1_000 },
      { clock },
    );
    await w.settled(operator);
    await w.edit(Widget, "a", { metadata: { labels: { ignored: "yes" } } });
    await w.widget("b");
    await w.settled(operator);
    expect(runs).toHaveLength(2);
    for (const target of ["throw", "unselected", "a"]) await w.map("pointer", { target });
    await w.settled(operator);
    expect(runs).toHaveLength(3);
    await clock.advance(1_100);
    await w.settled(operator);
    expect(runs.map(({ name, triggers }) => `${name} ${triggers[0].type}`)).toEqual([
      "a start",
      "b added",
      "a watched",
      "a resync",
      "b resync",
    ]);
  },
);

test.concurrent(
  "the signal fires on the timeout, the client obeys it, and a run that ignores it overlaps nothing",
  async ({ w }) => {
    await w.widget("a");
    const refusal = deferred();
    const release = deferred();
    const { operator, runs } = controlled(w, {
      timeoutMs: 50,
      async reconcile(_widget, { signal, client }) {
        if (runs.length > 1) return;
        await aborted(signal);
        refusal.resolve(await client.create(ConfigMap, { metadata: w.key("late") }).catch(String));
        await release.promise;
      },
    });
    expect(await refusal.promise).toMatch(/longer than its timeoutMs of 50/);
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await w.widget("b");
    await eventually(() => expect(runs.map(({ name }) => name)).toEqual(["a", "b"]));
    expect(operator.inspect().controllers[0].running).toContainEqual({
      key: `${w.ns}/a`,
      forMs: expect.any(Number),
    });
    release.resolve();
    await eventually(() => expect(runs.at(-1)).toMatchObject({ name: "a", spec: { size: 2 } }));
  },
);

test.concurrent(
  "abortOnChange calls a run off for a new spec or a deletion, and that is no failure",
  async ({ w }) => {
    await w.widget("a");
    const { operator, runs } = controlled(w, {
      abortOnChange: true,
      reconcile: (_widget, { signal }) => aborted(signal),
    });
    await eventually(() => expect(runs).toHaveLength(1));
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await eventually(() => expect(runs).toHaveLength(2));
    await w.admin.delete(Widget, w.key("a"));
    await w.settled(operator);
    expect([runs.length, w.logs.problems()]).toEqual([2, []]);
  },
);

test.concurrent(
  "a missing CRD holds back only its own controller, which survives its coming and going",
  async ({ w }) => {
    const Thing = uniqueResource();
    const things = [];
    const optional = [];
    const operator = w.operator();
    operator.controller(Thing, { reconcile: ({ metadata }) => void things.push(metadata.name) });
    operator.controller(Widget, {
      reads: [{ kind: Thing, optional: true }],
      reconcile: async (_widget, ctx) => void optional.push((await ctx.list(Thing)).length),
    });
    await w.widget("a");
    w.run(operator);
    const expectState = (state, count) =>
      eventually(() =>
        expect([
          operator.inspect().controllers[0].state,
          operator.inspect().isReady,
          optional.at(-1),
        ]).toEqual([state, state === "running", count]),
      );
    for (const name of ["first", "second"]) {
      await expectState("waiting", 0);
      if (name === "first")
        expect([w.logs.problems(), w.logs.matching(/Waiting for the CRD/).length]).toEqual([[], 2]);
      await installCrds(w.admin, [Thing]);
      await w.admin.create(Thing, { metadata: w.key(name) });
      await expectState("running", 1);
      await eventually(() => expect(things.at(-1)).toBe(name));
      await w.kubectl(["delete", "crd", `things.${Thing.apiVersion.split("/")[0]}`]);
    }
  },
);

test.concurrent(
  "kinds resolved at run time reconcile like typed ones, and stats can be replaced",
  async ({ w }) => {
    await w.widget("a");
    const [Primary, Child] = await Promise.all(
      ["wdg", "cm"].map((name) => w.client.resolveKind(name)),
    );
    const stats = [];
    const operator = w.operator({ stats: { report: (stat) => stats.push(stat) } });
    operator.controller(Primary, {
      owns: [Child],
      async reconcile(_object, ctx) {
        await ctx.apply(Child, { metadata: { name: "child" } });
        ctx.stats.count("applied", 2);
        ctx.setCondition(ready);
      },
    });
    w.run(operator);
    await w.settled(operator);
    expect(stats).toMatchObject([
      { type: "count", name: "applied", amount: 2 },
      { type: "ready" },
      { type: "reconcile", result: "success", queueDepth: 0, key: `${w.ns}/a` },
    ]);
    expect(await w.admin.get(ConfigMap, w.key("child"))).toBeDefined();
  },
);
