import fc from "fast-check";
import { ManualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { deferred } from "../../../src/base/waiting.ts";
import { RequestLimiter } from "../../../src/transport/request-limiter.ts";
import { check } from "../../support/property.ts";

/** Exchanges that connect and end when the test says so. */
function limiterOnManualClock() {
  const clock = new ManualClock();
  const limiter = new RequestLimiter(clock);
  const all = [];
  const add = (lane, { isReused = false } = {}) => {
    const response = deferred();
    const exchange = {
      lane,
      state: "waiting",
      response: response.promise,
      startTimeout() {},
      start(onConnected) {
        if (exchange.state === "over") return false;
        exchange.state = isReused ? "open" : "dialling";
        exchange.onConnected = isReused ? undefined : onConnected;
        return !isReused;
      },
      moveTo(state) {
        const wasDialling = exchange.state === "dialling";
        if (wasDialling || state === "over") exchange.state = state;
        if (wasDialling) exchange.onConnected?.();
        if (state === "over") response.resolve();
      },
    };
    all.push(exchange);
    limiter.start(exchange, lane);
    return exchange;
  };
  const count = (lane, state) =>
    all.filter((each) => each.lane === lane && each.state === state).length;
  return { clock, all, add, count };
}

test("dials that hang give up their places after five seconds", async () => {
  const { clock, add, count } = limiterOnManualClock();
  for (let index = 0; index < 20; index++) add("dedicated");
  const diallingAfter = async (ms) => (await clock.advance(ms), count("dedicated", "dialling"));
  expect([await diallingAfter(4_999), await diallingAfter(1), await diallingAfter(5_000)]).toEqual([
    4, 8, 12,
  ]);
});

test("any number that ended while they waited pass their turns on", () => {
  const { all, add } = limiterOnManualClock();
  for (let index = 0; index < 50_000; index++) add("dedicated");
  for (const exchange of all.slice(4, -1)) exchange.moveTo("over");
  all[0].moveTo("open");
  expect(all.at(-1).state).toBe("dialling");
});

test("in any order the bounds hold, an urgent request never waits, and no place is lost", async () => {
  const lane = fc.constantFrom("shared", "shared", "dedicated", "urgent");
  const step = fc.oneof(
    fc.record({ lane, isReused: fc.boolean(), times: fc.nat(40) }),
    fc.record({ state: fc.constantFrom("open", "over"), every: fc.integer({ min: 1, max: 5 }) }),
  );
  await check(
    fc.asyncProperty(fc.array(step, { maxLength: 25 }), async (steps) => {
      const { clock, all, add, count } = limiterOnManualClock();
      for (const each of steps) {
        for (let index = 0; index < (each.times ?? 0); index++) add(each.lane, each);
        all.forEach((exchange, index) => index % each.every === 0 && exchange.moveTo(each.state));
        await clock.advance(0);
        const [dialling, open] = ["dialling", "open"].map((state) => count("shared", state));
        expect(Math.max(dialling, count("dedicated", "dialling"))).toBeLessThanOrEqual(4);
        expect(dialling + open).toBeLessThanOrEqual(64);
        expect(count("urgent", "waiting")).toBe(0);
        if (count("shared", "waiting") > 0)
          expect(dialling === 4 || dialling + open === 64).toBe(true);
        if (count("dedicated", "waiting") > 0) expect(count("dedicated", "dialling")).toBe(4);
      }
      for (const exchange of all) exchange.moveTo("over");
      await clock.advance(0);
      expect(clock.pendingTimers).toBe(0);
    }),
  );
});
