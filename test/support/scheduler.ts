import { ManualClock } from "keelson/testing";
import { Scheduler } from "../../src/controller/keys/scheduler.ts";
import { Tracker } from "../../src/controller/keys/tracker.ts";

/** A scheduler that notes each run. It owns every key that is not in `foreign`. */
export function schedulerOnManualClock(work = async () => undefined) {
  const clock = new ManualClock();
  const runs = [];
  const errors = [];
  const foreign = new Set();
  const tracker = new Tracker({ clock, leaseMs: Infinity });
  const scheduler = new Scheduler({
    clock,
    concurrency: 4,
    backoff: { initialMs: 10, maxMs: 40 },
    ownership: { owns: (key) => !foreign.has(key) },
    tracker,
    async work(record, attempt) {
      runs.push({ key: record.key, at: clock.now(), triggers: record.takeTriggers() });
      return (await work(record, attempt)) ?? { type: "done" };
    },
    onError: (error) => errors.push(error),
    onAdd() {},
    onDrop() {},
  });
  const request = (key, more = {}) =>
    scheduler.request(key, { trigger: { type: "modified" }, priority: "high", ...more });
  const times = () => runs.map(({ at }) => at);
  return { scheduler, tracker, clock, runs, errors, foreign, request, times };
}
