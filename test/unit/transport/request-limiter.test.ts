import fc from "fast-check";
import { ManualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { deferred } from "../../../src/base/waiting.ts";
import { Flow } from "../../../src/transport/flow.ts";
import { RequestLimiter } from "../../../src/transport/request-limiter.ts";
import { check } from "../../support/property.ts";

/** Exchanges that connect and end when the test says so. */
function limiterOnManualClock(options = {}) {
  const clock = new ManualClock();
  const ownFlow = new Flow();
  const limiter = new RequestLimiter({ clock, hasIdleSocket: () => false, ...options });
  const all = [];
  const add = (lane, { isReused = false, flow = ownFlow } = {}) => {
    const response = deferred();
    const exchange = {
      lane,
      state: "waiting",
      response: response.promise,
      get isOver() {
        return exchange.state === "over";
      },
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
    limiter.start(exchange, { lane, flow });
    return exchange;
  };
  const count = (lane, state) =>
    all.filter((each) => each.lane === lane && each.state === state).length;
  return { clock, all, add, count };
}

test("dials that hang give up their places after five seconds", async () => {
  const { clock, add, count } = limiterOnManualClock();
  for (let index = 0; index < 20; index++) add("dedicated");
  const diallingAfter = async (ms) => {
    await clock.advance(ms);
    return count("dedicated", "dialling");
  };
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

test("behind a flow that has taken every place, another starts at once, and then they take turns", async () => {
  const { clock, all, add } = limiterOnManualClock();
  const busy = new Flow();
  const quiet = new Flow();
  const send = (flow, count) =>
    Array.from({ length: count }, () => add("shared", { isReused: true, flow }));
  const started = (exchanges) => exchanges.filter(({ state }) => state !== "waiting").length;
  const flows = [send(new Flow(busy), 500), send(new Flow(busy), 500), send(new Flow(quiet), 500)];
  expect(flows.map(started)).toEqual([64, 1, 1]);
  for (const exchange of all.slice(0, 42)) exchange.moveTo("over");
  await clock.advance(0);
  expect(flows.map(started)).toEqual([74, 11, 21]);
});

test("a request does not wait for a dial while a socket is idle", () => {
  let isIdle = false;
  const { add, count } = limiterOnManualClock({ hasIdleSocket: () => isIdle });
  for (let index = 0; index < 4; index++) add("shared");
  isIdle = true;
  expect([count("shared", "dialling"), add("shared", { isReused: true }).state]).toEqual([
    4,
    "open",
  ]);
});

test("a rate limit lets a burst through, then qps, never holds up a Lease or a watch, and leaves no timer", async () => {
  const { clock, all, add, count } = limiterOnManualClock({ rateLimit: { qps: 10, burst: 5 } });
  for (const lane of ["shared", "urgent", "dedicated"]) {
    for (let index = 0; index < 30; index++) add(lane, { isReused: true });
  }
  const openAfter = async (ms) => {
    await clock.advance(ms);
    return count("shared", "open");
  };
  expect([count("urgent", "open"), count("dedicated", "open")]).toEqual([30, 30]);
  expect([
    await openAfter(0),
    await openAfter(99),
    await openAfter(1),
    await openAfter(1_000),
  ]).toEqual([5, 5, 6, 16]);
  for (const exchange of all) exchange.moveTo("over");
  await clock.advance(0);
  expect(clock.pendingTimers).toBe(0);
});
