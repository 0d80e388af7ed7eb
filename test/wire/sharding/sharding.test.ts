import { setTimeout as sleep } from "node:timers/promises";
import { ConfigMap, Lease } from "keelson/kinds";
import { expect, vi } from "vitest";
import { script } from "../../support/processes.ts";
import { builtRelease } from "../../support/release.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, isWrite, test, times } from "../../support/world.ts";

const timing = { leaseDurationMs: 10_000, renewDeadlineMs: 8_000, retryPeriodMs: 800 };
/** For tests in which no Lease may lapse, however long a busy machine stalls. */
const patient = { ...timing, leaseDurationMs: 60_000, renewDeadlineMs: 40_000 };
const count = 30;

// All replicas share one event loop. With more of them, a busy machine would do nothing but renew Leases.
vi.setConfig({ maxConcurrency: 2 });

/** Replicas in this process, each with a proxy and only the derived rights. They note any key that runs on two at once. */
async function group(w, { reconcile = () => sleep(10), leaseTiming = timing, ...options } = {}) {
  await times(count, (index) => w.widget(`w${index}`));
  const replicas = [];
  const runs = [];
  const running = new Set();
  const overlaps = [];
  const leading = new Set();
  const token = await w.token("test");
  async function add(identity, election = { sharding: { ...leaseTiming, identity } }) {
    const proxy = await w.startProxy();
    const operator = w.operator({
      ...election,
      client: await w.open({
        kubeconfig: w.kubeconfig({ user: { token }, cluster: { server: proxy.url } }),
      }),
    });
    const handle = operator.controller(Widget, {
      owns: [ConfigMap],
      ...options,
      async reconcile(widget, ctx) {
        const { name } = widget.metadata;
        if (running.has(name)) overlaps.push(name);
        running.add(name);
        runs.push({ identity, name, type: ctx.triggers[0].type });
        try {
          if ((await ctx.list(ConfigMap, { owned: true })).length === 0)
            await ctx.create(ConfigMap, { metadata: { generateName: `${name}-` } });
          ctx.setStatus({ size: widget.spec.size });
          return await reconcile(widget, ctx);
        } finally {
          running.delete(name);
        }
      },
    });
    operator.controller(Widget, { name: "single", sharded: false, reconcile() {} });
    operator.task({
      name: "lead",
      async run({ signal }) {
        leading.add(identity);
        if (leading.size > 1) overlaps.push("leader");
        await new Promise((resolve) => signal.addEventListener("abort", resolve));
        leading.delete(identity);
      },
    });
    if (replicas.length === 0)
      await w.applyAll(operator.requirements({ namespace: w.ns, sharding: true }).rbac);
    const replica = { identity, operator, proxy, handle, ...w.run(operator) };
    replicas.push(replica);
    return replica;
  }
  const isShared = (...members) =>
    eventually(() => {
      const seen = members.map(({ operator }) => operator.inspect());
      expect(seen.map(({ shard }) => shard?.buckets > 0 && shard.members)).toEqual(
        members.map(() => members.length),
      );
      expect(seen.reduce((sum, { shard }) => sum + shard.buckets, 0)).toBe(256);
      expect(
        seen.flatMap(({ controllers: [, single] }) => (single.state === "running" ? 1 : [])),
      ).toEqual([1]);
      expect(seen.map(({ controllers: [own] }) => [own.state, own.queueDepth])).toEqual(
        members.map(() => ["running", 0]),
      );
      expect(leading.size).toBe(1);
    });
  async function converges(size) {
    await times(count, (index) => w.edit(Widget, `w${index}`, { spec: { size } }));
    await eventually(async () =>
      expect(
        new Set(
          (await w.admin.list(Widget, { namespace: w.ns })).map(({ status }) => status?.size),
        ),
      ).toEqual(new Set([size])),
    );
    expect([overlaps, (await w.admin.list(ConfigMap, { namespace: w.ns })).length]).toEqual([
      [],
      count,
    ]);
  }
  const leases = () => w.admin.list(Lease, { namespace: w.ns, labels: "keelson.dev/shard-group" });
  return { add, runs, isShared, converges, leases, leading };
}

test.concurrent(
  "a join and a clean stop move only their own keys, write nothing, and hand the leadership on",
  async ({ w }) => {
    const { add, runs, isShared, converges, leases } = await group(w, { leaseTiming: patient });
    const a = await add("a");
    await isShared(a);
    const b = await add("b");
    await isShared(a, b);
    await converges(2);
    const holders = () =>
      Array.from(
        { length: count },
        (_, index) => b.operator.explain(w.key(`w${index}`), { controller: "widget" }).holder,
      );
    await eventually(() => expect(new Set(holders())).toEqual(new Set(["a", "b"])));

    runs.length = 0;
    const c = await add("c");
    await isShared(a, b, c);
    await eventually(() =>
      expect(runs).toHaveLength(holders().filter((holder) => holder === "c").length),
    );
    expect(runs.filter(({ identity }) => identity !== "c")).toEqual([]);
    expect(
      c.proxy.requests((request) => isWrite(request) && request.resource !== "leases"),
    ).toEqual([]);

    runs.length = 0;
    for (const { handle } of [a, b, c]) handle.enqueue(w.key("w0"));
    await eventually(() =>
      expect(runs).toEqual([{ identity: holders()[0], name: "w0", type: "enqueued" }]),
    );

    const ofA = holders().filter((holder) => holder === "a").length;
    runs.length = 0;
    await a.stop();
    expect((await w.admin.get(Lease, w.key("test"))).spec.holderIdentity).toMatch(/^[bc]$/);
    await isShared(b, c);
    await eventually(() => expect(runs).toHaveLength(ofA));
    await converges(3);
    await eventually(async () => expect(await leases()).toHaveLength(2));
    await b.stop();
    await c.stop();
    expect([await leases(), (await w.admin.get(Lease, w.key("test"))).spec.holderIdentity]).toEqual(
      [[], ""],
    );
    expect(w.logs.matching(/aborted until/)).toEqual([]);
  },
);

test.concurrent(
  "replicas take the lowest slots: when they start together, replace one, or find theirs edited",
  async ({ w }) => {
    const { add, isShared, converges, leases } = await group(w);
    const first = await add("a");
    const [second, third] = await Promise.all([add("b"), add("c")]);
    // The shares of release 0.2, with whose replicas all later ones must agree.
    const expected = [
      [0, 0x11511a1445a288548851a22896215051988548a1918462892845168149152918n],
      [1, 0x2288a50a8a44452a160619160948a8a4461285464609894254922162868a1225n],
      [2, 0xcc2640e13019328161a844c16096070a21683218287214348328c81c3060c4c2n],
    ];
    const isEven = () =>
      eventually(async () => {
        const claims = (await leases()).map(({ metadata: { annotations } }) => [
          Number.parseInt(annotations["keelson.dev/shard-slot"]),
          BigInt(`0x${annotations["keelson.dev/buckets"]}`),
        ]);
        expect(claims.toSorted(([a], [b]) => a - b)).toEqual(expected);
      });
    await isShared(first, second, third);
    await isEven();

    await second.stop();
    await isShared(first, third, await add("d"));
    await isEven();

    for (const [index, { metadata }] of (await leases()).entries()) {
      const annotations = { "keelson.dev/shard-slot": ["1", "many", "9".repeat(20)][index] };
      await w.edit(Lease, metadata.name, { metadata: { annotations } });
    }
    await isEven();
    await converges(2);
  },
);

test.concurrent.for(["leader", "other"])(
  "the keys of the %s resume elsewhere when it is cut off, and it joins again",
  async (which, { w }) => {
    let aborted = 0;
    const { add, isShared, converges, leases, leading } = await group(w, {
      concurrency: count,
      reconcile: ({ spec }, { signal }) =>
        spec.text &&
        new Promise((resolve) =>
          signal.addEventListener("abort", () => {
            aborted += 1;
            return resolve();
          }),
        ),
    });
    const replicas = [await add("a"), await add("b")];
    await isShared(...replicas);
    await converges(2);
    const [victim, survivor] =
      leading.has("a") === (which === "leader") ? replicas : replicas.toReversed();
    const name = Array.from({ length: count }, (_, index) => `w${index}`).find(
      (each) =>
        victim.operator.explain(w.key(each), { controller: "widget" }).holder === victim.identity,
    );
    await w.edit(Widget, name, { spec: { text: "hang" } });
    await eventually(() =>
      expect(victim.operator.explain(w.key(name), { controller: "widget" }).state).toBe("running"),
    );
    const lift = victim.proxy.inject({}, { type: "answer", code: 503 });
    await w.edit(Widget, name, { spec: { text: null } });
    await isShared(survivor);
    expect([aborted, victim.operator.inspect().shard.buckets, (await leases()).length]).toEqual([
      1, 0, 1,
    ]);
    await converges(3);
    lift();
    await isShared(...replicas);
    await converges(4);
  },
);

test.concurrent(
  "after an outage, and after Leases are deleted by hand, all recover with no key run twice",
  async ({ w }) => {
    const { add, isShared, converges, leases } = await group(w, {
      reconcile: () => sleep(50).then(() => ({ requeueAfterMs: 1_500 })),
      concurrency: count,
    });
    const replicas = [await add("a"), await add("b"), await add("c")];
    await isShared(...replicas);
    const lifts = replicas.map(({ proxy }) =>
      proxy.inject({ resource: "leases" }, { type: "answer", code: 503 }),
    );
    await eventually(() =>
      expect(replicas.map(({ operator }) => operator.inspect().shard.buckets)).toEqual([0, 0, 0]),
    );
    for (const lift of lifts) lift();
    await isShared(...replicas);
    const [{ metadata }] = await leases();
    await w.admin.delete(Lease, metadata);
    await eventually(async () => expect(await leases()).toHaveLength(3));
    await isShared(...replicas);
    await converges(2);
  },
);

test.concurrent(
  "a new holder with a frozen watch makes no child twice, and finalizers work across shards",
  async ({ w }) => {
    const cleaned = [];
    const { add, isShared, converges } = await group(w, {
      labels: "!out",
      finalizer: {
        name: "example.com/a",
        cleanUp: ({ metadata }) => void cleaned.push(metadata.name),
      },
    });
    const a = await add("a");
    const b = await add("b");
    await isShared(a, b);
    await converges(2);
    b.proxy.freeze({ verb: "watch", resource: "configmaps" });
    await times(10, (index) => w.widget(`new${index}`));
    const fresh = async () => (await w.admin.list(ConfigMap, { namespace: w.ns })).length - count;
    await eventually(async () => expect(await fresh()).toBe(10));
    await a.stop();
    await isShared(b);
    await eventually(() => expect(b.operator.inspect().controllers[0].running).toEqual([]));
    expect(await fresh()).toBe(10);

    await isShared(b, await add("c"));
    await times(10, (index) =>
      index < 5
        ? w.admin.delete(Widget, w.key(`new${index}`))
        : w.edit(Widget, `new${index}`, { metadata: { labels: { out: "1" } } }),
    );
    await eventually(async () =>
      expect(
        (await w.admin.list(Widget, { namespace: w.ns })).filter(
          ({ metadata }) => metadata.finalizers,
        ),
      ).toHaveLength(count),
    );
    expect(cleaned.toSorted((x, y) => x.localeCompare(y))).toEqual([
      "new0",
      "new1",
      "new2",
      "new3",
      "new4",
    ]);
  },
);

test.concurrent(
  "sharding is turned on beside an elected replica of 4f1df93, and off again",
  async ({ w }) => {
    const { add, runs, isShared, converges } = await group(w);
    const cwd = await builtRelease("4f1df93");
    const startOld = () =>
      w.launch(
        script(`
      import { createOperator, shutdownSignal } from "keelson";
      const operator = createOperator({ name: "test", leaderElection: ${JSON.stringify(timing)}, namespaces: ["${w.ns}"] });
      operator.task({ name: "standby", leaderOnly: false, run: () => console.log("standby") });
      operator.task({ name: "lead", run: () => console.log("leading") });
      await operator.run({ signal: shutdownSignal() });`),
        { cwd },
      );
    let old = startOld();
    await eventually(() => expect(old.stdout).toContain("leading"));
    const a = await add("a");
    const b = await add("b");
    await eventually(() =>
      expect(a.proxy.requests({ verb: "get", resource: "leases" }).length).toBeGreaterThan(20),
    );
    expect([runs, a.operator.inspect().isReady]).toEqual([[], true]);
    old.child.kill("SIGTERM");
    await isShared(a, b);
    await converges(2);

    old = startOld();
    await eventually(() => expect(old.stdout).toContain("standby"));
    const [first, last] = a.operator.inspect().leader.isLeader ? [a, b] : [b, a];
    await first.stop();
    await isShared(last);
    expect(old.stdout).not.toContain("leading");
    await last.stop();
    await eventually(() => expect(old.stdout).toContain("leading"));
  },
);

test.concurrent(
  "a leader keeps its term and its buckets through two lost renewals in a row",
  async ({ w }) => {
    const { add, isShared } = await group(w);
    // The lost renewals use up half of the deadline, and a busy machine must fit into the rest.
    const sharding = { ...timing, leaseDurationMs: 20_000, renewDeadlineMs: 16_000, identity: "a" };
    const replica = await add("a", { sharding });
    await isShared(replica);
    for (const verb of ["patch", "update"]) {
      const renewals = () => replica.proxy.requests({ verb, resource: "leases" }).length;
      replica.proxy.inject({ verb, resource: "leases" }, { type: "hold", times: 2 });
      const before = renewals();
      await eventually(() => expect(renewals()).toBeGreaterThan(before + 4));
    }
    await isShared(replica);
    expect(w.logs.problems()).toEqual([]);
  },
);
