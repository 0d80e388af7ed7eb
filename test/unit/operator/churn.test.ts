import { ConfigMap } from "keelson/kinds";
import { Registry } from "prom-client";
import { expect, test } from "vitest";
import { declareController } from "../../../src/controller/declaration.ts";
import { internalsOf } from "../../../src/operator/interface.ts";
import { controllerService } from "../../../src/operator/services/controllers.ts";
import { liveHeap } from "../../support/heap.ts";
import { scriptedOperator } from "../../support/scripted-server.ts";

async function readsAndRequeues({ metadata }, ctx) {
  await ctx.get(ConfigMap, { name: `for-${metadata.name}` });
  ctx.stats.count("runs");
  return { requeueAfterMs: 1e6 };
}

test("after 200 cuts while 10,000 objects came and went, nothing has piled up", async () => {
  const { operator, clock, server, faults, stop } = await scriptedOperator((made) =>
    made.controller(ConfigMap, { reconcile: readsAndRequeues }),
  );
  const atRest = async () => {
    await clock.advance(60_000);
    server.compact();
    const { controllers, isReady } = operator.inspect();
    expect([controllers, isReady, server.watches.size]).toMatchObject([
      [{ state: "running", stateSize: 0 }],
      true,
      1,
    ]);
    return { timers: clock.pendingTimers, heap: liveHeap() };
  };
  const before = await atRest();
  for (let round = 0; round < 200; round++) {
    for (let index = 0; index < 50; index++) server.put(`m-${round}-${index}`);
    await clock.advance(11_000);
    expect([server.watches.size, operator.inspect().caches[0].objects]).toEqual([1, 50]);
    // In every other round, the deletions are seen only after the watch has been opened again.
    if (round % 2 === 0) server.removeAll();
    faults.cut();
    await clock.advance(0);
    server.removeAll();
  }
  const after = await atRest();
  expect(after.timers).toBeLessThanOrEqual(before.timers);
  expect(after.heap - before.heap).toBeLessThan(4e6);
  expect(faults.paths.filter((path) => path.includes("watch=")).length).toBeGreaterThan(200);
  await stop();
});

test("a controller that is added to a running group and removed a thousand times leaves nothing", async () => {
  const registry = new Registry();
  const { operator, cluster, clock, server, faults, logs, stop } = await scriptedOperator(
    (_made, scripted) => ["a", "b", "c"].forEach((name) => scripted.put(name)),
    { metrics: { registry } },
  );
  const { group, shared } = internalsOf(operator).running;
  const addAndRemove = async (name) => {
    const declaration = declareController(ConfigMap, { name, reconcile: readsAndRequeues });
    const remove = group.add(controllerService(declaration, { settings: [] }));
    await clock.advance(10);
    expect([operator.explain("default/a").runs.length, server.watches.size]).toEqual([1, 1]);
    await remove();
    await clock.advance(0);
    faults.paths.length = 0;
  };
  const remains = async () => ({
    timers: clock.pendingTimers,
    watches: server.watches.size + cluster.informers.all().length,
    series: (await registry.metrics()).match(/^\w+\{.*controller=.*$/gm),
    records: shared.runLog.size + shared.controllers.all().length + shared.caches.all().length,
    inspection: operator.inspect(),
  });
  const before = await remains();
  expect(before).toMatchObject({ watches: 0, series: null, records: 0 });
  for (let round = 0; round < 100; round++) await addAndRemove(`early-${round}`);
  const heap = liveHeap();
  for (let round = 0; round < 900; round++) await addAndRemove(`late-${round}`);
  expect([await remains(), logs.problems()]).toEqual([before, []]);
  // A controller takes over 20 KB, so one that is kept in each round would show many times over.
  expect(liveHeap() - heap).toBeLessThan(2e6);
  await stop();
});

test("a controller that is removed finishes its run in progress, and the others go on", async () => {
  const runs = [];
  const { operator, clock, server, stop } = await scriptedOperator((made) =>
    made.controller(ConfigMap, { name: "kept", reconcile: () => void runs.push("kept") }),
  );
  const reconcile = async (_map, { signal }) => {
    await new Promise((resolve) => clock.after(1_000, resolve));
    runs.push(signal.aborted ? "aborted" : "finished");
  };
  const service = controllerService(declareController(ConfigMap, { reconcile }), { settings: [] });
  const remove = internalsOf(operator).running.group.add(service);
  server.put("a");
  await clock.advance(10);
  const removed = remove();
  await clock.advance(1_000);
  await removed;
  server.put("b");
  await clock.advance(5_000);
  expect(runs).toEqual(["kept", "finished", "kept"]);
  expect(operator.inspect()).toMatchObject({ isReady: true, controllers: [{ name: "kept" }] });
  await stop();
});
