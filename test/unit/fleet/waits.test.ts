import fc from "fast-check";
import { ManualClock } from "keelson/testing";
import { expect, test, vi } from "vitest";
import { Waits } from "../../../src/fleet/waits.ts";
import { Workers, WorkQueue } from "../../../src/queue/index.ts";
import { check } from "../../support/property.ts";

const waiter = () => ({ releaseWorker: vi.fn() });

test("a run keeps its worker for a second, and not at all while its cluster is slow", async () => {
  const clock = new ManualClock();
  const waits = new Waits(clock);
  const runs = [waiter(), waiter(), waiter()];
  const released = () => runs.map(({ releaseWorker }) => releaseWorker.mock.calls.length);
  const endFirst = waits.begin(runs[0]);
  await clock.advance(999);
  expect(released()).toEqual([0, 0, 0]);
  await clock.advance(1);
  endFirst();
  waits.begin(runs[1])();
  waits.begin(runs[2])();
  expect(released()).toEqual([1, 1, 0]);
});

test("beyond 32 runs that wait for one cluster, only those may send more", async () => {
  const clock = new ManualClock();
  const waits = new Waits(clock);
  const runs = Array.from({ length: 32 }, waiter);
  const ends = runs.map((run) => waits.begin(run));
  expect(waits.isCrowdedFor(waiter())).toBe(false);
  await clock.advance(1_000);
  expect([waits.isCrowdedFor(waiter()), waits.isCrowdedFor(runs[0])]).toEqual([true, false]);
  ends[0]();
  expect(waits.isCrowdedFor(waiter())).toBe(false);
});

test("queues that share workers never exceed them, and lose none, whatever is stopped or given back", async () => {
  const step = fc.record({
    type: fc.constantFrom("add", "add", "end", "release", "remove", "stop"),
    queue: fc.nat(2),
    key: fc.nat(3),
  });
  await check(
    fc.asyncProperty(fc.array(step, { maxLength: 40, size: "max" }), async (steps) => {
      const clock = new ManualClock();
      const workers = new Workers(2);
      const running = new Map();
      let most = 0;
      const queues = [0, 1, 2].map((index) => {
        const work = (key) =>
          new Promise((resolve) => {
            running.set(`${index} ${key}`, { resolve, hasWorker: true });
            most = Math.max(
              most,
              [...running.values()].filter(({ hasWorker }) => hasWorker).length,
            );
          });
        return new WorkQueue({ clock, workers, work, concurrency: 3, onError: () => {} });
      });
      const end = (id) => {
        running.get(id)?.resolve();
        running.delete(id);
      };
      for (const { type, queue, key } of steps) {
        const id = `${queue} ${key}`;
        if (type === "release" && running.has(id)) running.get(id).hasWorker = false;
        if (type === "end") end(id);
        else void queues[queue][type === "release" ? "releaseWorker" : type](key);
        if (key % 2 === 0) await clock.advance(0);
      }
      for (let round = 0; round < 30; round++) {
        for (const id of running.keys()) end(id);
        await clock.advance(0);
      }
      let free = 0;
      for (let index = 0; index < 5; index++) workers.request(() => (free += 1));
      expect([most <= 2, free, queues.map(({ size }) => size)]).toEqual([true, 2, [0, 0, 0]]);
    }),
  );
});
