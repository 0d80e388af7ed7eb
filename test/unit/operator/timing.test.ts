import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { deferred } from "../../../src/base/waiting.ts";
import { scriptedOperator } from "../../support/scripted-server.ts";

test("with one worker, fresh changes go first and the start-up backlog still finishes", async () => {
  const gate = deferred();
  const runs = [];
  const names = new Set();
  const { clock, server, stop } = await scriptedOperator((operator, scripted) => {
    for (let index = 0; index < 520; index++) scripted.put(`m${index}`);
    operator.controller(ConfigMap, {
      concurrency: 1,
      async reconcile({ metadata: { name }, data }) {
        runs.push(data);
        names.add(name);
        await gate.promise;
        // The fresh ones never stop changing.
        if (data.count && names.size < 520)
          scripted.put(name, { count: `${Number(data.count) + 1}` });
      },
    });
  });
  expect(runs).toHaveLength(1);
  for (let index = 500; index < 520; index++) server.put(`m${index}`, { count: "1" });
  await clock.advance(0);
  gate.resolve();
  await clock.advance(0);
  expect(names.size).toBe(520);
  expect(runs.slice(1, 26).filter(({ count }) => count).length).toBeGreaterThanOrEqual(19);
  await stop();
});

async function failureTimes(seed) {
  const times = [];
  const { clock, server, stop } = await scriptedOperator(
    (operator) =>
      operator.controller(ConfigMap, {
        reconcile(_map, ctx) {
          times.push(ctx.now().getTime());
          throw new Error("It fails");
        },
      }),
    { seed },
  );
  server.put("a");
  await clock.advance(3_600_000);
  await stop();
  return times.slice(1).map((time, index) => time - times[index]);
}

test("a key's backoff doubles from 50 ms to 5 minutes, with up to a tenth more, and the same for one seed", async () => {
  const delays = await failureTimes(1);
  expect(delays.length).toBeGreaterThan(20);
  for (const [index, delayMs] of delays.entries()) {
    const leastMs = Math.min(300_000, 50 * 2 ** index);
    expect(delayMs).toBeGreaterThanOrEqual(leastMs - 1);
    expect(delayMs).toBeLessThanOrEqual(1.1 * leastMs + 1);
  }
  expect(await failureTimes(1)).toEqual(delays);
  expect(await failureTimes(2)).not.toEqual(delays);
});

test("an outage shows in the cluster's health at once, and costs readiness after 30 s", async () => {
  const { operator, cluster, clock, faults, stop } = await scriptedOperator((made) =>
    made.controller(ConfigMap, { reconcile() {} }),
  );
  const state = () => [cluster.health, operator.inspect().isReady];
  await clock.advance(5_000);
  expect(state()).toEqual(["connected", true]);
  faults.isDown = true;
  faults.cut();
  await clock.advance(29_000);
  expect(state()).toEqual(["unreachable", true]);
  await clock.advance(2_000);
  expect(state()).toEqual(["unreachable", false]);
  faults.isDown = false;
  await clock.advance(20_000);
  expect(state()).toEqual(["connected", true]);
  await stop();
});
