import { TerminalError } from "keelson";
import { ConfigMap, Namespace, ResourceQuota, Secret } from "keelson/kinds";
import { captureEvents, installCrds, ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { aborted, deferred } from "../../src/base/index.ts";
import { controlled } from "../support/controlled.ts";
import { uniqueResource, Widget } from "../support/widget.ts";
import { eventually, isWrite, test, times } from "../support/world.ts";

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
  "status keys replace, and the rest and other writers' conditions stay",
  async ({ w }) => {
    await w.widget("a");
    const foreign = { type: "Foreign", status: "False" };
    await w.admin.patch(Widget, w.key("a"), {
      subresource: "status",
      merge: { status: { size: 9, note: "old", detail: { a: "old" }, conditions: [foreign] } },
    });
    const { operator, stored, runs } = controlled(w, {
      reconcile: (_widget, { setStatus, setCondition }) => (
        setStatus({ note: undefined }),
        setStatus({ detail: { b: "new" } }),
        setCondition(ready)
      ),
    });
    await w.idle(operator);
    expect((await stored("a")).status).toEqual({
      size: 9,
      detail: { b: "new" },
      conditions: [
        foreign,
        { ...ready, message: "", observedGeneration: 1, lastTransitionTime: expect.any(String) },
      ],
    });
    expect([runs.length, w.proxy.requests(isWrite).length]).toEqual([1, 1]);
  },
);

test.concurrent.for(["reply first", "watch first", "folded by a relist"])(
  "our status write causes no run, and another's change always does: %s",
  async (order, { w }) => {
    await w.widget("a");
    if (order === "reply first") w.proxy.inject({ verb: "watch" }, { type: "delay", delayMs: 300 });
    if (order === "watch first") w.proxy.inject({ verb: "patch" }, { type: "delay", delayMs: 300 });
    const { operator, runs, stored } = controlled(w, {
      async reconcile({ spec }, ctx) {
        ctx.setStatus({ size: spec.size });
        ctx.setCondition(ready);
        if (spec.size !== 2) return;
        if (order === "folded by a relist") w.proxy.freeze({ verb: "watch" });
        await w.edit(Widget, "a", { spec: { size: 3 } });
      },
    });
    await w.idle(operator);
    expect(runs).toHaveLength(1);
    await w.edit(Widget, "a", { spec: { size: 2 } });
    if (order === "folded by a relist") {
      await eventually(async () =>
        expect((await stored("a")).status).toMatchObject({
          size: 2,
          conditions: [{ observedGeneration: 2 }],
        }),
      );
      w.proxy.forceRelist();
    }
    await eventually(async () => expect((await stored("a")).status.size).toBe(3));
    await w.idle(operator);
    expect(runs.map(({ spec }) => spec.size)).toEqual([1, 2, 3]);
  },
);

test.concurrent(
  "the same condition on every pass is one write, with a stable transition time",
  async ({ w }) => {
    await w.widget("a");
    const clock = new ManualClock();
    const { operator, runs } = controlled(
      w,
      { reconcile: (_widget, ctx) => (ctx.setCondition(ready), { requeueAfterMs: 5_000 }) },
      { clock },
    );
    for (let pass = 1; pass <= 3; pass++) {
      await w.idle(operator);
      expect(runs).toHaveLength(pass);
      await clock.advance(5_000);
    }
    expect([runs[1].triggers, w.proxy.requests(isWrite).length]).toEqual([
      [{ type: "requeue" }],
      1,
    ]);
  },
);

test.concurrent(
  "failures that write a new status each time follow the backoff, and an edit is handled at once",
  async ({ w }) => {
    await w.widget("a");
    const clock = new ManualClock();
    const reconcile = (_widget, ctx) => {
      ctx.setStatus({ note: `attempt ${runs.length}` });
      throw new Error("failed");
    };
    const { operator, runs, stored } = controlled(
      w,
      { reconcile, backoff: { initialMs: 1_000 }, recorder: captureEvents() },
      { clock },
    );
    for (const [waitMs, count] of [
      [0, 1],
      [999, 1],
      [101, 2],
      [1_899, 2],
      [400, 3],
    ]) {
      await clock.advance(waitMs);
      await w.idle(operator);
      expect(runs).toHaveLength(count);
    }
    expect((await stored("a")).status.note).toBe("attempt 3");
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await eventually(() => expect(runs.at(-1).spec.size).toBe(2));
    expect(w.logs.matching(/The run failed/)).toMatchObject([
      {
        key: `${w.ns}/a`,
        controller: "widget",
        run: expect.any(String),
        err: { message: "failed" },
      },
    ]);
  },
);

test.concurrent(
  "a failure's Event has the error's class, and only a terminal error's text",
  async ({ w }) => {
    const failures = {
      plain: () => Promise.reject(new RangeError("hunter2")),
      api: (ctx) => ctx.client.create(ConfigMap, { metadata: w.key("HUNTER2") }),
      terminal: () => Promise.reject(new TerminalError("The size cannot shrink")),
    };
    for (const name of Object.keys(failures)) await w.widget(name);
    const { operator, runs } = controlled(w, {
      reconcile: ({ metadata }, ctx) => failures[metadata.name](ctx),
    });
    await eventually(() => expect(runs.length).toBeGreaterThan(8));
    await eventually(async () =>
      expect((await w.events({ type: "Warning" })).map(({ message }) => message)).toEqual([
        expect.stringContaining("ApiError: create configmaps: Invalid."),
        expect.stringContaining("with RangeError."),
        "The size cannot shrink",
      ]),
    );
    expect(JSON.stringify([await w.events(), operator.inspect()])).not.toMatch(/hunter2/i);
    expect(runs.filter(({ name }) => name === "terminal")).toHaveLength(1);
  },
);

test.concurrent(
  "an object that fails its schema gets a Warning, harms no other, and can be mended or deleted",
  async ({ w }) => {
    for (const name of ["bad", "mended"]) await w.widget(name, { text: "forbidden" });
    await w.widget("good");
    const { operator, runs, stored } = controlled(w, {
      finalizer: { name: "example.com/a", cleanUp() {} },
    });
    await w.idle(operator);
    expect(runs.map(({ name }) => name)).toEqual(["good"]);
    expect(await w.events({ "involvedObject.name": "bad" })).toMatchObject([
      { type: "Warning", reason: "InvalidSpec", message: "spec.text: may not be forbidden" },
    ]);
    expect((await stored("mended")).status.conditions).toMatchObject([
      { status: "False", reason: "InvalidSpec" },
    ]);
    await w.edit(Widget, "mended", { spec: { text: "fine" } });
    await w.admin.delete(Widget, w.key("bad"));
    await eventually(async () =>
      expect([await stored("bad"), (await stored("mended")).status.conditions]).toEqual([
        undefined,
        [],
      ]),
    );
  },
);

test.concurrent(
  "with one worker, fresh changes go first and the start-up backlog still finishes",
  async ({ w }) => {
    await times(520, (index) => w.widget(`w${index}`));
    const gate = deferred();
    const { operator, runs } = controlled(w, {
      concurrency: 1,
      async reconcile({ metadata, spec }) {
        await gate.promise;
        const isBacklogDone = new Set(runs.map(({ name }) => name)).size === 520;
        if (spec.size > 1 && !isBacklogDone)
          await w.edit(Widget, metadata.name, { spec: { size: spec.size + 1 } });
      },
    });
    await eventually(() => expect(runs).toHaveLength(1));
    await times(20, (index) => w.edit(Widget, `w${500 + index}`, { spec: { size: 2 } }));
    await w.widget("marker");
    await eventually(() => expect(operator.inspect().caches[0].objects).toBe(521));
    await w.admin.delete(Widget, w.key("marker"));
    await eventually(() => expect(operator.inspect().caches[0].objects).toBe(520));
    gate.resolve();
    await eventually(() => expect(new Set(runs.map(({ name }) => name)).size).toBe(520), 150_000);
    expect(runs.slice(1, 26).filter(({ spec }) => spec.size > 1).length).toBeGreaterThanOrEqual(19);
  },
);

test.concurrent(
  "what a run read runs it again: absent, entering, leaving, changed mid-run; and only while it is read",
  async ({ w }) => {
    await w.widget("a");
    let during;
    const { operator, runs } = controlled(w, {
      reads: [ConfigMap],
      async reconcile({ spec }, ctx) {
        const seen =
          spec.size === 1
            ? [
                (await ctx.get(ConfigMap, { name: "named" }))?.data.v,
                (await ctx.list(ConfigMap, { labels: "in" })).length,
              ]
            : [];
        runs.at(-1).seen = seen;
        await during?.();
      },
    });
    const expectSeen = (seen) => eventually(() => expect(runs.at(-1)?.seen).toEqual(seen));
    await expectSeen([undefined, 0]);
    during = () => ((during = undefined), w.map("named", { v: "2" }));
    await w.map("named", { v: "1" });
    await expectSeen(["2", 0]);
    expect(runs[1].triggers).toEqual([{ type: "read", source: `ConfigMap ${w.ns}/named` }]);
    expect(w.logs.matching(/^Reconciled/)[1].triggers).toEqual(runs[1].triggers);
    await w.map("member", {}, { labels: { in: "yes" } });
    await expectSeen(["2", 1]);
    await w.map("member");
    await expectSeen(["2", 0]);
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await expectSeen([]);
    await w.idle(operator);
    const count = runs.length;
    await w.admin.delete(ConfigMap, w.key("named"));
    await eventually(() => expect(operator.inspect().caches[1].objects).toBe(1));
    await w.idle(operator);
    expect(runs).toHaveLength(count);
  },
);

test.concurrent(
  "with the watches frozen, reads and the next run still see every kind of write",
  async ({ w }) => {
    await w.widget("a");
    const labels = { in: "yes" };
    for (const name of ["old", "leaves", "bulk"])
      await w.map(name, {}, { labels: { ...labels, name } });
    const result = deferred();
    const seen = [];
    let thaw;
    const { operator } = controlled(w, {
      reads: [{ kind: ConfigMap, labels }],
      async reconcile({ status, spec }, { client, get, list, setStatus }) {
        if (status) return result.resolve([status.note, spec.size]);
        await eventually(() => expect(w.proxy.open({ verb: "watch" })).toHaveLength(2));
        thaw = w.proxy.freeze({ verb: "watch" });
        const note = async () => seen.push((await get(ConfigMap, { name: "new" }))?.data.v);
        const draft = (v) => ({ metadata: { ...w.key("new"), labels }, data: { v } });
        await client.create(ConfigMap, draft("created")).then(note);
        await client.update(ConfigMap, draft("updated")).then(note);
        await client
          .patch(ConfigMap, w.key("new"), { merge: { data: { v: "patched" } } })
          .then(note);
        await client.apply(ConfigMap, draft("dry"), { force: true, dryRun: true }).then(note);
        await client.delete(ConfigMap, w.key("new")).then(note);
        await client.apply(ConfigMap, draft("applied")).then(note);
        await client.delete(ConfigMap, w.key("old"));
        await client.deleteAll(ConfigMap, { namespace: w.ns, labels: "name=bulk" });
        await client.patch(ConfigMap, w.key("leaves"), { merge: { metadata: { labels: null } } });
        seen.push((await list(ConfigMap)).map(({ metadata }) => metadata.name));
        await client.setScale(Widget, w.key("a"), { replicas: 5 });
        setStatus({ note: "written" });
        return { requeueAfterMs: 0 };
      },
    });
    expect(await result.promise).toEqual(["written", 5]);
    expect(seen).toEqual([
      "created",
      "updated",
      "patched",
      "patched",
      undefined,
      "applied",
      ["new"],
    ]);
    thaw();
    await w.idle(operator);
  },
);

test.concurrent(
  "a run that changes nothing sends nothing, where the server rewrites values too; drift is repaired",
  async ({ w }) => {
    await w.widget("a");
    const { operator, runs, handle } = controlled(w, {
      owns: [ResourceQuota],
      async reconcile(_widget, ctx) {
        await ctx.apply(ResourceQuota, {
          metadata: { name: "quota" },
          spec: { hard: { cpu: "2000m" } },
        });
        ctx.setStatus({ detail: { a: "the server adds b" } });
      },
    });
    await w.idle(operator);
    const writes = w.proxy.requests(isWrite).length;
    const reads = w.proxy.requests({ verb: "get" }).length;
    handle.enqueue(w.key("a"));
    await w.idle(operator);
    await w.admin.patch(ResourceQuota, w.key("quota"), {
      subresource: "status",
      merge: { status: { used: { cpu: "1" } } },
    });
    await eventually(() =>
      expect(runs.map(({ triggers }) => triggers[0].type)).toEqual(["start", "enqueued", "owned"]),
    );
    await w.idle(operator);
    expect([w.proxy.requests(isWrite).length, w.proxy.requests({ verb: "get" }).length]).toEqual([
      writes,
      reads,
    ]);

    await w.edit(ResourceQuota, "quota", { spec: { hard: { cpu: "9" } } });
    await eventually(async () =>
      expect((await w.admin.get(ResourceQuota, w.key("quota"))).spec.hard).toEqual({ cpu: "2" }),
    );
    const { metadata } = await w.admin.get(ResourceQuota, w.key("quota"));
    expect(metadata.managedFields.map(({ manager }) => manager)).toContain("test/widget");
    expect(metadata.ownerReferences).toMatchObject([
      { kind: "Widget", name: "a", controller: true, blockOwnerDeletion: true },
    ]);
  },
);

test.concurrent(
  "apply takes over nothing that is not ours, even what the cache has not seen",
  async ({ w }) => {
    const other = await w.widget("other", { size: 2 });
    await w.widget("a");
    for (const name of ["foreign", "adopted"]) await w.map(name);
    await w.map(
      "controlled",
      {},
      {
        ownerReferences: [
          {
            apiVersion: other.apiVersion,
            kind: "Widget",
            name: "other",
            uid: other.metadata.uid,
            controller: true,
          },
        ],
      },
    );
    const outcomes = deferred();
    controlled(w, {
      owns: [ConfigMap, Namespace],
      async reconcile({ spec }, { apply }) {
        if (spec.size === 2) return;
        w.proxy.inject({ verb: "watch" }, { type: "hold" });
        w.proxy.freeze({ verb: "watch" });
        await w.map("unseen");
        const attempt = (metadata, options, kind = ConfigMap) =>
          apply(kind, { metadata }, options).then(() => "applied", String);
        outcomes.resolve(
          await Promise.all([
            attempt({ name: "foreign" }),
            attempt({ name: "unseen" }),
            attempt({ name: "controlled" }, { adopt: true }),
            attempt({ name: "a", namespace: "default" }),
            attempt({ name: "a" }, {}, Namespace),
            attempt({ name: "adopted" }, { adopt: true }),
          ]),
        );
      },
    });
    expect(await outcomes.promise).toEqual(
      [
        /not ours/,
        /not ours/,
        /Widget other .* controls it/,
        /only within its own namespace/,
        /cannot own Namespace/,
        /^applied$/,
      ].map((pattern) => expect.stringMatching(pattern)),
    );
    const maps = await w.admin.list(ConfigMap, { namespace: w.ns });
    expect(
      maps.map(({ metadata }) => `${metadata.name} ${metadata.ownerReferences?.[0].name}`),
    ).toEqual(["adopted a", "controlled other", "foreign undefined", "unseen undefined"]);
  },
);

test.concurrent(
  "a child that loses its cache's label gets it back, and prune deletes only unwanted children",
  async ({ w }) => {
    await w.widget("a", { size: 3 });
    const labels = { managed: "yes" };
    await w.map("foreign", {}, { labels });
    const { operator, runs } = controlled(w, {
      owns: [{ kind: ConfigMap, labels }],
      async reconcile({ spec }, ctx) {
        if (spec.size === 0) return;
        for (let index = 0; index < spec.size; index++)
          await ctx.apply(ConfigMap, { metadata: { name: `c${index}`, labels } });
        await ctx.prune(ConfigMap);
      },
    });
    const expectMaps = (names) =>
      eventually(async () =>
        expect(
          (await w.admin.list(ConfigMap, { namespace: w.ns, labels })).map(
            ({ metadata }) => metadata.name,
          ),
        ).toEqual(names),
      );
    await w.idle(operator);
    await w.edit(ConfigMap, "c0", { metadata: { labels: null } });
    await expectMaps(["c0", "c1", "c2", "foreign"]);
    await w.idle(operator);
    expect(runs.length).toBeLessThanOrEqual(3);
    await w.edit(Widget, "a", { spec: { size: 0 } });
    await eventually(() => expect(runs.at(-1).spec.size).toBe(0));
    await w.idle(operator);
    await expectMaps(["c0", "c1", "c2", "foreign"]);
    await w.edit(Widget, "a", { spec: { size: 1 } });
    await expectMaps(["c0", "foreign"]);
  },
);

test.concurrent("a kind declared both narrowly and as metadata is read whole", async ({ w }) => {
  await w.widget("a");
  await w.map("plain", { v: "1" });
  const seen = deferred();
  controlled(w, {
    owns: [{ kind: ConfigMap, labels: "ours" }],
    reads: [{ kind: ConfigMap, metadataOnly: true }],
    reconcile: async (_widget, ctx) =>
      seen.resolve([await ctx.get(ConfigMap, { name: "plain" }), ...(await ctx.list(ConfigMap))]),
  });
  expect(await seen.promise).toMatchObject([{ data: { v: "1" } }, { data: { v: "1" } }]);
});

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
    await w.idle(operator);
    await w.edit(Widget, "a", { metadata: { labels: { ignored: "yes" } } });
    await w.widget("b");
    await eventually(() => expect(runs).toHaveLength(2));
    for (const target of ["throw", "unselected", "a"]) await w.map("pointer", { target });
    await eventually(() => expect(runs).toHaveLength(3));
    await w.idle(operator);
    await clock.advance(1_100);
    await w.idle(operator);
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
    const [refusal, release] = [deferred(), deferred()];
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
    await w.idle(operator);
    expect([runs.length, w.logs.problems()]).toEqual([2, []]);
  },
);

test.concurrent(
  "a missing CRD holds back only its own controller, which survives its coming and going",
  async ({ w }) => {
    const Thing = uniqueResource();
    const [things, optional] = [[], []];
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
    await eventually(() =>
      expect(stats).toMatchObject([
        { type: "count", name: "applied", amount: 2 },
        { type: "ready" },
        { type: "reconcile", result: "success", queueDepth: 0, key: `${w.ns}/a` },
      ]),
    );
    expect(await w.admin.get(ConfigMap, w.key("child"))).toBeDefined();
  },
);
