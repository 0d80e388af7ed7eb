import { ManualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { retry } from "../../../src/base/retry.ts";

function failing(delayAfter, signal) {
  const clock = new ManualClock();
  const times = [];
  const attempt = () => Promise.reject(new Error(`attempt ${times.push(clock.now())}`));
  return { clock, times, ended: retry(attempt, { clock, signal, delayAfter }).catch(String) };
}

test("it waits as told after each failure, and gives up with the last error", async () => {
  const { clock, times, ended } = failing((_error, failures) => [0, 10, 30][failures - 1]);
  await clock.advance(100);
  expect([times, await ended]).toEqual([[0, 0, 10, 40], "Error: attempt 4"]);
});

test("a Retry-After is waited out, however long it is and however deep in the error", async () => {
  const clock = new ManualClock();
  const times = [];
  const cause = new AggregateError([Object.assign(new Error(), { retryAfterMs: 86_400_000 })]);
  const attempt = async () =>
    times.push(clock.now()) > 1 || Promise.reject(new Error("", { cause }));
  await Promise.all([retry(attempt, { clock, delayAfter: () => 10 }), clock.advance(1e8)]);
  expect(times).toEqual([0, 86_400_000]);
});

test("the signal ends a wait, with its reason and no further attempt", async () => {
  const stopping = new AbortController();
  const { clock, times, ended } = failing(() => 1_000, stopping.signal);
  await clock.advance(1_500);
  stopping.abort("stopped");
  expect([await ended, times, clock.pendingTimers]).toEqual(["stopped", [0, 1_000], 0]);
});
