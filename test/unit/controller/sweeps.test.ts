import { expect, test } from "vitest";
import { Sweeps } from "../../../src/controller/keys/sweeps.ts";

/** Each key takes long enough that a batch uses up a turn of the event loop. */
function slowSweep(size, queued = []) {
  const entries = () => Array.from({ length: size }, (_, key) => ({ key }));
  const queue = ({ key }) => {
    queued.push(key);
    if (key % 500 === 499) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 11);
  };
  return { entries, queue, queued };
}

test("a few keys are queued at once", () => {
  const sweeps = new Sweeps(new AbortController().signal);
  const sweep = slowSweep(500);
  void sweeps.start(sweep);
  expect([sweep.queued.length, sweeps.backlog, sweeps.isStarting]).toEqual([500, 0, false]);
});

test("many keys are queued once each, in order, and other work gets its turn meanwhile", async () => {
  const sweeps = new Sweeps(new AbortController().signal);
  const sweep = slowSweep(3_000);
  const ended = sweeps.start(sweep);
  await new Promise(setImmediate);
  expect([sweeps.isStarting, sweeps.backlog + sweep.queued.length]).toEqual([true, 3_000]);

  await ended;
  expect(sweep.queued).toEqual(sweep.entries().map(({ key }) => key));
  expect([sweeps.isStarting, sweeps.backlog]).toEqual([false, 0]);
});

test("resyncs that are asked for during one become a single one after it", async () => {
  const sweeps = new Sweeps(new AbortController().signal);
  const sweep = slowSweep(1_500);
  await Promise.all(Array.from({ length: 5 }, () => sweeps.resync(sweep)));
  expect(sweep.queued).toHaveLength(3_000);
});

test("nothing more is queued after a stop", async () => {
  const stopping = new AbortController();
  const sweeps = new Sweeps(stopping.signal);
  const sweep = slowSweep(3_000);
  const ended = sweeps.start(sweep);
  stopping.abort();
  const before = sweep.queued.length;
  await ended;
  expect([before < 3_000, sweep.queued.length, sweeps.backlog]).toEqual([true, before, 0]);
});
