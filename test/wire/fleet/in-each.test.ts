import { setTimeout as sleep } from "node:timers/promises";
import { ConfigMap, Event, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { runConfined } from "../../support/confined.ts";
import { cutOff, labels, testWithEdge } from "../../support/fleet.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, times } from "../../support/world.ts";

const test = testWithEdge();

function inEach(w, { reconcile, ...options }, operatorOptions) {
  const operator = w.operator(operatorOptions);
  const runs = [];
  operator.controller(Widget, {
    in: operator.clusters({ labels }),
    namespaces: [w.ns],
    ...options,
    reconcile(widget, ctx) {
      runs.push(`${ctx.cluster.name.split("/")[1]} ${widget.metadata.name}`);
      return reconcile?.(widget, ctx);
    },
  });
  return { operator, runs };
}

const create = (w, admin, name) => admin.create(Widget, { metadata: w.key(name), spec: {} });

test.concurrent(
  "its objects, children, status, Events and finalizer are in that cluster, with the derived rights",
  async ({ w, edge }) => {
    const name = `each-${w.ns}`;
    const cleaned = [];
    const { operator, runs } = inEach(
      w,
      {
        owns: [ConfigMap],
        manageReady: true,
        finalizer: {
          name: "example.com/f",
          cleanUp: (_, ctx) => void cleaned.push(ctx.cluster.name),
        },
        async reconcile(_, ctx) {
          await ctx.apply(ConfigMap, {
            metadata: { name: "a" },
            data: { tier: ctx.cluster.labels.tier ?? "none" },
          });
          ctx.events.record({ reason: "Seen", message: "" });
        },
      },
      { name },
    );
    await w.widget("local");
    await runConfined(w, operator);
    await edge.applyAll(operator.requirements({ namespace: w.ns }).remoteRbac);
    await create(w, edge.admin, "a");
    await edge.join("edge", { user: { token: await edge.token(name, w.ns) } });
    await edge.has({ tier: "none" });
    await w.edit(Secret, "edge", { metadata: { labels: { tier: "gold" } } });
    await edge.has({ tier: "gold" });
    await w.settled(operator);
    expect((await edge.admin.get(Widget, w.key("a"))).status.conditions).toMatchObject([
      { type: "Ready", status: "True" },
    ]);
    await eventually(async () =>
      expect(await edge.admin.list(Event, { namespace: w.ns })).toMatchObject([{ reason: "Seen" }]),
    );
    expect(operator.explain(w.key("a"), { cluster: `${w.ns}/edge` }).runs).toHaveLength(2);
    expect(new Set(runs)).toEqual(new Set(["edge a"]));

    await edge.admin.delete(Widget, w.key("a"));
    await eventually(() => expect(cleaned).toEqual([`${w.ns}/edge`]));
    expect(w.logs.problems()).toEqual([]);
  },
);

test.concurrent(
  "it stops with its cluster, starts again, and leaves nothing when the Secret goes",
  async ({ w, edge }) => {
    const proxy = await edge.join();
    const { operator, runs } = inEach(w, {});
    w.run(operator);
    await create(w, edge.admin, "a");
    await eventually(() => expect(runs).toEqual(["edge a"]));
    const lift = cutOff(proxy);
    await eventually(() =>
      expect(operator.inspect()).toMatchObject({
        isReady: true,
        clusters: [{ state: "unreachable" }],
      }),
    );
    await create(w, edge.admin, "b");
    lift();
    await eventually(() => expect(runs).toContain("edge b"));

    await w.admin.delete(Secret, w.key("edge"));
    await eventually(() => {
      expect(operator.inspect()).toMatchObject({
        clusters: [],
        caches: [{ user: "clusters" }],
        controllers: [{ stateSize: 0 }],
      });
      expect(proxy.open()).toEqual([]);
    });
  },
);

test.concurrent(
  "clusters take turns at the workers, and concurrency holds for all together",
  async ({ w, edge }) => {
    await times(60, (index) => create(w, edge.admin, `w${index}`));
    await edge.join("busy");
    await edge.join("calm", { to: w });
    const load = { now: 0, most: 0 };
    let open;
    const gate = new Promise((resolve) => (open = resolve));
    const { operator, runs } = inEach(w, {
      concurrency: 2,
      async reconcile() {
        load.now += 1;
        load.most = Math.max(load.most, load.now);
        await gate;
        await sleep(2);
        load.now -= 1;
      },
    });
    w.run(operator);
    await eventually(() => expect(runs).toHaveLength(2));
    await w.widget("a");
    await eventually(() => expect(operator.inspect().controllers[0].queueDepth).toBe(59));
    open();
    await eventually(() => expect(runs).toHaveLength(61));
    expect(runs.indexOf("calm a")).toBeLessThan(5);
    expect(load.most).toBe(2);
  },
);

test.concurrent(
  "a cluster that holds its writes leaves the workers to the others",
  async ({ w, edge }) => {
    const slow = await edge.join("slow");
    await edge.join("well", { to: w });
    const lift = slow.inject({ verb: "patch" }, { type: "hold" });
    await times(5, (index) => create(w, edge.admin, `w${index}`));
    const { operator, runs } = inEach(w, { concurrency: 1, manageReady: true });
    w.run(operator);
    w.defer(lift);
    await eventually(() => expect(runs).toHaveLength(1));
    await w.widget("a");
    await eventually(() => expect(runs).toContain("well a"), 20_000);
    expect(runs).toHaveLength(2);
  },
);

test.concurrent(
  "with sharding, each cluster is connected by one replica, and moves when that one stops",
  async ({ w, edge }) => {
    const names = Array.from({ length: 16 }, (_, index) => `c${index}`);
    const timing = { leaseDurationMs: 10_000, renewDeadlineMs: 8_000, retryPeriodMs: 500 };
    const replicas = ["one", "two"].map((identity) =>
      inEach(w, {}, { sharding: { ...timing, identity } }),
    );
    const [first] = replicas.map(({ operator }) => w.run(operator));
    await eventually(() =>
      expect(replicas.map(({ operator }) => operator.inspect().shard?.buckets)).toEqual([128, 128]),
    );
    await create(w, edge.admin, "a");
    const proxies = await Promise.all(names.map((name) => edge.join(name)));
    const all = names.map((name) => `${name} a`);
    const sorted = (list) => list.toSorted((a, b) => a.localeCompare(b));
    await eventually(() =>
      expect(sorted(replicas.flatMap(({ runs }) => runs))).toEqual(sorted(all)),
    );
    await eventually(() =>
      expect(proxies.map((proxy) => proxy.open({ verb: "watch" }).length)).toEqual(
        names.map(() => 1),
      ),
    );
    const connected = replicas.map(
      ({ operator }) => operator.inspect().clusters.filter(({ state }) => state !== "idle").length,
    );
    expect(connected).toEqual(replicas.map(({ runs }) => runs.length));

    await first.stop();
    await eventually(() => expect(sorted(replicas[1].runs)).toEqual(sorted(all)));
  },
);
