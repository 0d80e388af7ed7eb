import fc from "fast-check";
import { expect, test } from "vitest";
import { Gate } from "../../../src/external/gate.ts";
import { check } from "../../support/property.ts";

/** Each caller comes back when it is told to. Gives the time at which each has passed, and the number of tries. */
function play(gate, arrivals) {
  const callers = arrivals.map((at) => ({ at, ticket: {}, hasPassed: false }));
  let tries = 0;
  for (;;) {
    const [next] = callers.filter((each) => !each.hasPassed).toSorted((a, b) => a.at - b.at);
    if (next === undefined) return { times: callers.map(({ at }) => at), tries };
    const waitMs = gate.pass(next.ticket, next.at);
    tries += 1;
    next.at += Math.ceil(waitMs);
    next.hasPassed = waitMs === 0;
  }
}

test("no period has more calls than the limit allows, and a caller needs few tries", async () => {
  const limits = fc.record({
    qps: fc.integer({ min: 1, max: 50 }),
    burst: fc.integer({ min: 1, max: 10 }),
  });
  const arrivals = fc.array(fc.nat(3_000), { maxLength: 60, size: "max" });
  await check(
    fc.property(limits, arrivals, (limit, all) => {
      const { times, tries } = play(new Gate(limit, 0), all);
      const sorted = times.toSorted((a, b) => a - b);
      const excess = sorted.flatMap((from, first) =>
        sorted.slice(first).map((to, more) => more + 1 - ((to - from) * limit.qps) / 1_000),
      );
      expect(Math.max(0, ...excess)).toBeLessThanOrEqual(limit.burst + 1e-6);
      expect(tries).toBeLessThanOrEqual(4 * all.length);
    }),
  );
});

test("those that were turned away pass in their order, before a newcomer", () => {
  const { times } = play(new Gate({ qps: 1, burst: 1 }, 0), [0, 1, 2, 1_000]);
  expect(times.map((ms) => Math.round(ms / 1_000))).toEqual([0, 1, 2, 3]);
});

test("a pause holds back every call, also without a limit", () => {
  const gate = new Gate(undefined, 0);
  gate.closeUntil(5_000);
  gate.closeUntil(2_000);
  expect(play(gate, [0, 4_000, 6_000]).times).toEqual([5_000, 5_000, 6_000]);
});
