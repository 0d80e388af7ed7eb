import fc from "fast-check";
import { ManualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { sleep } from "../../../src/base/waiting.ts";
import { WorkQueue } from "../../../src/queue/work-queue.ts";
import { check } from "../../support/property.ts";

function queueOnManualClock(work = async () => undefined, concurrency = 1) {
  const clock = new ManualClock();
  const runs = [];
  const errors = [];
  const queue = new WorkQueue({
    clock,
    concurrency,
    work: async (key) => {
      runs.push([key, clock.now()]);
      return work(key, clock);
    },
    onError: (error) => errors.push(error.message),
  });
  return {
    queue,
    clock,
    runs,
    errors,
    keys: () => runs.map(([key]) => key),
    times: () => runs.map(([, at]) => at),
  };
}

test("a key scheduled twice runs once, at the earlier time", async () => {
  const { queue, clock, runs } = queueOnManualClock();
  for (const delayMs of [60_000, 1_000, 5_000]) queue.add("a", { delayMs });
  await clock.advance(100_000);
  expect(runs).toEqual([["a", 1_000]]);
});

test("changes during a run cause exactly one more", async () => {
  const { queue, clock, times } = queueOnManualClock(
    (_key, time) => sleep(100, { clock: time }),
    4,
  );
  queue.add("a");
  await clock.advance(50);
  queue.add("a");
  queue.add("a");
  await clock.advance(1_000);
  expect(times()).toEqual([0, 100]);
});

test("a rejection is reported, and its key runs again a second later", async () => {
  const { queue, clock, times, errors } = queueOnManualClock(async () => {
    if (errors.length === 0) throw new Error("a bug");
  });
  queue.add("a");
  await clock.advance(10_000);
  expect([times(), errors]).toEqual([[0, 1_000], ["a bug"]]);
});

test("high priority goes first, and low priority still gets every fifth turn", async () => {
  const { queue, clock, keys } = queueOnManualClock();
  for (const key of "xyz") queue.add(key, { priority: "low" });
  for (const key of "abcdefghz") queue.add(key);
  await clock.advance(0);
  expect(keys().join("")).toBe("abcdxefghyz");
});

test("a change waits for the next free worker, and not for the backlog", async () => {
  const { queue, clock, runs } = queueOnManualClock((_key, time) => sleep(300, { clock: time }), 4);
  for (let key = 0; key < 500; key++) queue.add(key, { priority: "low" });
  await clock.advance(100);
  queue.add("change");
  await clock.advance(300);
  expect([runs[4], queue.running().length]).toEqual([["change", 300], 4]);
  await Promise.all([queue.stop(), clock.advance(300)]);
  expect(clock.pendingTimers).toBe(0);
});

test("with the other workers stuck, the last one goes on with the backlog between changes", async () => {
  const { queue, clock } = queueOnManualClock(
    (key, time) => sleep(key < 3 ? 1e6 : 5, { clock: time }),
    4,
  );
  for (let key = 0; key < 1_000; key++) queue.add(key, { priority: "low" });
  for (let change = 0; change < 14; change++) {
    queue.add("change");
    await clock.advance(500);
  }
  expect(queue.depth.low).toBe(0);
});

test("stopping drops what waits, lets runs finish and leaves no timer", async () => {
  const { queue, clock, keys } = queueOnManualClock((_key, time) =>
    sleep(100, { clock: time }).then(() => 10),
  );
  queue.add("running");
  queue.add("waiting");
  queue.add("delayed", { delayMs: 9_000 });
  await clock.advance(10);
  const stoppedAt = queue.stop().then(() => clock.now());
  queue.add("late");
  await clock.advance(200);
  expect([await stoppedAt, keys(), clock.pendingTimers, queue.size]).toEqual([
    100,
    ["running"],
    0,
    0,
  ]);
});

test("whatever the order of adds, no key overlaps itself, none is lost and nothing is left", async () => {
  const step = fc.record({
    key: fc.nat(5),
    delayMs: fc.constantFrom(0, 0, 7, 30),
    priority: fc.constantFrom("high", "low"),
    waitMs: fc.nat(12),
    isPaused: fc.boolean(),
  });
  await check(
    fc.asyncProperty(
      fc.array(step, { maxLength: 40 }),
      fc.integer({ min: 1, max: 3 }),
      async (steps, concurrency) => {
        const running = new Set();
        const owed = new Set();
        const violations = [];
        const { queue, clock } = queueOnManualClock(async (key, time) => {
          if (running.has(key) || running.size >= concurrency) violations.push(key);
          running.add(key);
          owed.delete(key);
          await sleep(key * 3, { clock: time });
          running.delete(key);
        }, concurrency);
        for (const { key, waitMs, isPaused, ...options } of steps) {
          owed.add(key);
          queue.add(key, options);
          queue.setPaused(isPaused);
          await clock.advance(waitMs);
        }
        queue.setPaused(false);
        await clock.advance(10_000);
        expect([violations, owed.size, queue.size, queue.depth]).toEqual([
          [],
          0,
          0,
          { high: 0, low: 0 },
        ]);
      },
    ),
  );
});
