import fc from "fast-check";
import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { sleep } from "../../../src/base/waiting.ts";
import { check } from "../../support/property.ts";
import { schedulerOnManualClock } from "../../support/scheduler.ts";

test("failures back off exponentially up to the cap, and a success resets that", async () => {
  const script = ["retry", "retry", "retry", "retry", "later", "retry", "done"];
  const { request, clock, times, errors } = schedulerOnManualClock(async () => {
    const type = script.shift();
    if (script.length === 5) throw new Error("a rejection is a failure too");
    return type === "later" ? { type: "done", againAfterMs: 1_000 } : { type };
  });
  request("a");
  await clock.advance(10_000);
  expect([times(), errors.length]).toEqual([[0, 10, 30, 70, 110, 1_110, 1_120], 1]);
});

test("a new object of a deleted one's name does not inherit its backoff", async () => {
  const { scheduler, request, clock, times } = schedulerOnManualClock(async () => ({
    type: "retry",
  }));
  request("a");
  await clock.advance(75);
  scheduler.record("a").retries = 0;
  request("a");
  await clock.advance(10);
  expect(times()).toEqual([0, 10, 30, 70, 75, 85]);
});

test("the watch event of an own write runs nothing, even if it comes before the write's response", async () => {
  const own = { uid: "u", from: "1", to: "2" };
  const { request, clock, times } = schedulerOnManualClock(async (record) => {
    await sleep(100, { clock });
    record.noteOwnWrite(own);
  });
  request("a");
  await clock.advance(50);
  request("a", { transition: own });
  await clock.advance(100);
  request("a", { transition: own });
  await clock.advance(50);
  request("a", { transition: { ...own, to: "3" } });
  await clock.advance(1_000);
  expect(times()).toEqual([0, 200]);
});

test("a key whose object is gone leaves no record and no read behind", async () => {
  const { scheduler, tracker, request, clock, runs } = schedulerOnManualClock(async (record) => {
    tracker.track(record, { kind: ConfigMap, key: "n/a" });
    return runs.length === 2 ? { type: "gone" } : undefined;
  });
  const sizesAfterRun = async () => {
    request("a");
    await clock.advance(0);
    return [scheduler.size, tracker.size > 0];
  };
  expect([await sizesAfterRun(), await sizesAfterRun()]).toEqual([
    [1, true],
    [0, false],
  ]);
});

test.for([undefined, "lost"])(
  "a release waits for the run in progress, whose signal gets the reason (%s)",
  async (reason) => {
    let seen;
    const { scheduler, request, clock, runs, foreign } = schedulerOnManualClock(
      async (record, { aborting: { signal } }) => {
        if (record.key === "running") await sleep(100, { clock, signal });
        seen = signal.reason;
        return { type: "done", againAfterMs: 500 };
      },
    );
    for (const key of ["waiting", "running"]) request(key);
    await clock.advance(10);
    foreign.add("waiting").add("running");
    const releasedAt = scheduler.release(() => true, reason).then(() => clock.now());
    request("waiting");
    await clock.advance(1_000);
    expect([await releasedAt, seen, runs.length, scheduler.size]).toEqual([
      reason ? 10 : 100,
      reason,
      2,
      0,
    ]);
  },
);

test("however keys are won and lost, only owned keys start, none overlaps, and no request is lost", async () => {
  const step = fc.record({
    action: fc.constantFrom("request", "request", "lose", "win"),
    key: fc.constantFrom("a", "b", "c"),
    waitMs: fc.nat(12),
  });
  const outcomes = fc.array(fc.constantFrom("done", "gone", "retry"));
  await check(
    fc.asyncProperty(
      fc.array(step, { maxLength: 40, size: "max" }),
      outcomes,
      async (steps, script) => {
        const running = new Set();
        const owed = new Set();
        const violations = [];
        const left = [...script];
        const { scheduler, request, clock, foreign } = schedulerOnManualClock(async ({ key }) => {
          if (running.has(key) || foreign.has(key)) violations.push(key);
          running.add(key);
          owed.delete(key);
          await sleep(7, { clock });
          running.delete(key);
          return { type: left.pop() ?? "done" };
        });
        for (const { action, key, waitMs } of steps) {
          if (action === "lose") {
            foreign.add(key);
            owed.delete(key);
            void scheduler.release((each) => each === key);
          } else {
            if (action === "win") foreign.delete(key);
            if (!foreign.has(key)) owed.add(key);
            request(key);
          }
          await clock.advance(waitMs);
        }
        await clock.advance(10_000);
        const kept = [...scheduler.records()].filter(({ key }) => foreign.has(key));
        expect([violations, [...owed], kept, scheduler.queue.size]).toEqual([[], [], [], 0]);
      },
    ),
  );
});
