import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";
import { startWebhook } from "../../support/admission.ts";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

const listThenCreate = {
  owns: [ConfigMap],
  async reconcile({ spec }, ctx) {
    const [found] = await ctx.list(ConfigMap, { owned: true });
    const child = found ?? (await ctx.create(ConfigMap, { metadata: { generateName: "job-" } }));
    await ctx.prune(ConfigMap);
    ctx.setStatus({ note: child.metadata.name, size: spec.size });
  },
};

async function expectOneChild(w, size = 1) {
  await eventually(async () =>
    expect((await w.admin.get(Widget, w.key("a"))).status?.size).toBe(size),
  );
  const names = (await w.admin.list(ConfigMap, { namespace: w.ns })).map(
    ({ metadata }) => metadata.name,
  );
  expect(names).toEqual([(await w.admin.get(Widget, w.key("a"))).status.note]);
  expect(names[0]).toMatch(/^job-\w{5}$/);
}

/** An operator is ready once it has listed, and its watch may open a moment later. */
async function freezeWatch(w, resource) {
  const match = { verb: "watch", resource };
  await eventually(() => expect(w.proxy.open(match)).toHaveLength(1));
  return w.proxy.freeze(match);
}

test.concurrent(
  "create makes no duplicate after a lost response on a frozen watch",
  async ({ w }) => {
    const { operator } = controlled(w, listThenCreate);
    await eventually(() => expect(operator.inspect().isReady).toBe(true));
    await freezeWatch(w, "configmaps");
    w.proxy.inject({ verb: "create", resource: "configmaps" }, { type: "lose-reply", times: 1 });
    await w.widget("a");
    await expectOneChild(w);
    expect(w.proxy.requests({ verb: "create", resource: "configmaps" })).toHaveLength(1);
  },
);

test.concurrent(
  "a create that is repeated while the first may still land has the same name",
  async ({ w }) => {
    const names = [];
    const hold = async ({ name }) => {
      if (names.push(name) === 1) w.proxy.cut({ verb: "create", resource: "configmaps" });
      await eventually(() => expect(names.length).toBeGreaterThan(1));
    };
    const probe = () => w.admin.create(ConfigMap, { metadata: w.key("probe") }, { dryRun: true });
    w.defer(
      await startWebhook(w.admin, {
        ...w.plane,
        namespace: w.ns,
        kind: ConfigMap,
        operations: ["CREATE"],
        hold,
        probe,
      }),
    );
    controlled(w, listThenCreate);
    await w.widget("a");
    await expectOneChild(w);
    expect(new Set(names).size).toBe(1);
  },
);

async function takeOver(w, { options, lagging, meanwhile }) {
  const leaderElection = { leaseDurationMs: 60_000, renewDeadlineMs: 50_000, retryPeriodMs: 100 };
  const first = controlled(w, options, {
    leaderElection,
    client: await w.open({ kubeconfig: w.kubeconfig() }),
  });
  await eventually(() => expect(first.operator.inspect().phase).toBe("running"));
  const second = controlled(w, options, { leaderElection });
  await eventually(() => expect(second.operator.inspect().isReady).toBe(true));
  const thaw = lagging ? await freezeWatch(w, lagging) : undefined;
  await meanwhile();
  await first.stop();
  await eventually(() => expect(second.operator.inspect().controllers[0].state).toBe("running"));
  return { ...second, thaw };
}

test.concurrent(
  "a new leader whose watch is frozen does not create the child again",
  async ({ w }) => {
    await takeOver(w, {
      options: listThenCreate,
      lagging: "configmaps",
      meanwhile: () => w.widget("a").then(() => expectOneChild(w)),
    });
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await expectOneChild(w, 2);
  },
);

test.concurrent(
  "a new leader never runs an object that came and went while its watch lagged",
  async ({ w }) => {
    const options = { finalizer: { name: "example.com/a", cleanUp() {} } };
    const { runs, thaw } = await takeOver(w, {
      options,
      lagging: "widgets",
      async meanwhile() {
        await w.widget("gone");
        await eventually(async () =>
          expect((await w.admin.get(Widget, w.key("gone"))).metadata.finalizers).toBeDefined(),
        );
        await w.admin.delete(Widget, w.key("gone"));
        await eventually(async () =>
          expect(await w.admin.get(Widget, w.key("gone"))).toBeUndefined(),
        );
      },
    });
    thaw();
    await w.widget("next");
    await eventually(() => expect(runs.map(({ name }) => name)).toEqual(["next"]));
    expect(w.proxy.requests({ name: "gone" })).toEqual([]);
  },
);

test.concurrent(
  "a takeover with caches that are current reads no object and keeps its watches",
  async ({ w }) => {
    const options = { finalizer: { name: "example.com/a", cleanUp() {} } };
    let before;
    const { runs } = await takeOver(w, {
      options,
      async meanwhile() {
        await w.widget("a");
        await eventually(async () =>
          expect((await w.admin.get(Widget, w.key("a"))).metadata.finalizers).toBeDefined(),
        );
        before = w.proxy.requests({ resource: "widgets" }).length;
      },
    });
    await eventually(() => expect(runs).toHaveLength(1));
    expect(
      w.proxy
        .requests({ resource: "widgets" })
        .slice(before)
        .map(({ verb }) => verb),
    ).toEqual(["list"]);
  },
);

test.concurrent(
  "a create that lands between the next run's list and its create makes no second child",
  async ({ w }) => {
    const names = [];
    w.proxy.inject(
      { verb: "create", resource: "configmaps" },
      { type: "answer", code: 504, times: 1 },
    );
    const { operator } = controlled(w, {
      owns: [ConfigMap],
      async reconcile(widget, ctx) {
        const [found] = await ctx.list(ConfigMap, { owned: true });
        const [pending] = w.proxy.requests({ verb: "get", resource: "configmaps" });
        if (pending && names.push(pending.name) === 1) {
          const {
            apiVersion,
            kind,
            metadata: { name, uid },
          } = widget;
          await w.map(
            pending.name,
            {},
            { ownerReferences: [{ apiVersion, kind, name, uid, controller: true }] },
          );
          await eventually(async () =>
            expect(await ctx.list(ConfigMap, { owned: true })).toHaveLength(1),
          );
        }
        const child =
          found ?? (await ctx.create(ConfigMap, { metadata: { generateName: "job-" } }));
        ctx.setStatus({ note: child.metadata.name, size: 1 });
      },
    });
    await w.widget("a");
    await expectOneChild(w);
    expect([names.length > 0, operator.inspect().isReady]).toEqual([true, true]);
  },
);

// With `resourceVersion=0`, as client-go sends it, an API server that lags may answer from its own cache.
test.concurrent(
  "a cache is filled from the newest state, at a start and at a relist",
  async ({ w }) => {
    await w.widget("a");
    const { operator } = controlled(w, listThenCreate);
    await w.settled(operator);
    const fills = () => w.proxy.requests(w.isFullList);
    const atStart = fills().length;
    await eventually(() => expect(w.proxy.open(w.isWatch)).toHaveLength(2));
    w.proxy.forceRelist();
    const refilled = () =>
      new Set(
        fills()
          .slice(atStart)
          .map(({ resource }) => resource),
      );
    await eventually(() => expect(refilled()).toEqual(new Set(["widgets", "configmaps"])));
    expect(fills().filter(({ url }) => url.searchParams.has("resourceVersion"))).toEqual([]);
  },
);
