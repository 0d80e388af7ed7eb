import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";
import { deferred } from "../../../src/base/waiting.ts";
import { thingsOf } from "../../support/bundles.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test, times } from "../../support/world.ts";

const isUp = (operator, phase = "running") =>
  eventually(() => expect(operator.inspect().phase).toBe(phase));

test.concurrent(
  "a controller that is added while the operator runs works, and its removal waits for its runs and leaves nothing",
  async ({ w }) => {
    const operator = w.operator({ metrics: { port: 0, host: "127.0.0.1" } });
    w.run(operator);
    await isUp(operator);
    await w.widget("a");
    const started = deferred();
    const finish = deferred();
    const handle = operator.controller(await w.client.resolveKind("Widget", Widget), {
      owns: [ConfigMap],
      async reconcile(_widget, ctx) {
        started.resolve();
        await finish.promise;
        await ctx.apply(ConfigMap, { metadata: { name: "m" } });
      },
    });
    await started.promise;
    const metrics = async () =>
      (await fetch(`http://127.0.0.1:${operator.inspect().ports.metrics}/metrics`)).text();
    expect(await metrics()).toContain('controller="widget"');

    const removal = handle.remove();
    expect(() => operator.controller(Widget, { reconcile() {} })).toThrow(
      /already a controller named widget/,
    );
    finish.resolve();
    await removal;
    await handle.remove();
    expect(await w.admin.get(ConfigMap, w.key("m"))).toBeDefined();
    expect(operator.inspect()).toMatchObject({ isReady: true, controllers: [], caches: [] });
    expect(await metrics()).not.toContain('controller="widget"');
    await eventually(() => expect(w.proxy.open({ verb: "watch" })).toEqual([]));
  },
);

test.concurrent(
  "a removed controller's finalizer stays, and the next of that name cleans up",
  async ({ w }) => {
    const operator = w.operator();
    const cleaned = [];
    const finalizer = {
      name: "example.com/a",
      cleanUp: ({ metadata }) => void cleaned.push(metadata.name),
    };
    const add = () => operator.controller(Widget, { finalizer, reconcile() {} });
    const first = add();
    await w.widget("a");
    w.run(operator);
    await w.settled(operator);
    await first.remove();
    await w.admin.delete(Widget, w.key("a"));
    expect((await w.admin.get(Widget, w.key("a"))).metadata.finalizers).toEqual(["example.com/a"]);
    add();
    await eventually(() => expect(cleaned).toEqual(["a"]));
  },
);

test.concurrent(
  "one that waits for its CRD costs no readiness, can be removed, and does not outlast the run",
  async ({ w }) => {
    const operator = w.operator();
    const { Thing } = thingsOf(w);
    const { stop } = w.run(operator);
    await isUp(operator);
    const waiting = operator.controller(Thing, { reconcile() {} });
    await eventually(() =>
      expect(operator.inspect()).toMatchObject({
        isReady: true,
        caches: [{ state: "not-served" }],
      }),
    );
    await waiting.remove();
    operator.controller(Thing, { reconcile() {} });
    await stop();
    w.run(operator);
    await isUp(operator);
    expect(operator.inspect().controllers).toEqual([]);
  },
);

test.concurrent("one that is added the moment that run is called is started", async ({ w }) => {
  const operator = w.operator({ client: undefined, kubeconfig: w.kubeconfig() });
  const ran = deferred();
  await w.widget("a");
  w.run(operator);
  operator.controller(Widget, { reconcile: ({ metadata }) => ran.resolve(metadata.name) });
  expect(await ran.promise).toBe("a");
});

test.concurrent.for(["leaderElection", "sharding"])(
  "with %s, each key runs on one replica, and moves when that stops",
  async (scheme, { w }) => {
    const replicas = [];
    for (const identity of ["first", "second"]) {
      const operator = w.operator({ [scheme]: { identity, retryPeriodMs: 200 } });
      replicas.push({ operator, seen: new Set(), ...w.run(operator) });
      await isUp(
        operator,
        scheme === "leaderElection" && identity === "second" ? "standby" : "running",
      );
    }
    if (scheme === "sharding")
      await eventually(() =>
        expect(replicas.map(({ operator }) => operator.inspect().shard.buckets)).toEqual([
          128, 128,
        ]),
      );
    await times(20, (index) => w.widget(`w${index}`));
    for (const { operator, seen } of replicas)
      operator.controller(Widget, { reconcile: ({ metadata }) => void seen.add(metadata.name) });
    const [first, second] = replicas;
    await eventually(() => expect(new Set([...first.seen, ...second.seen]).size).toBe(20));
    expect(first.seen.size + second.seen.size).toBe(20);
    expect(second.seen.size > 0).toBe(scheme === "sharding");
    await first.stop();
    await eventually(() => expect(second.seen.size).toBe(20));
  },
);
