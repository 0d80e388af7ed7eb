import fc from "fast-check";
import { ManualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { Chatter, streak } from "../../src/cache/chatter.ts";
import { batchBytes, Batcher, maxWaitMs } from "../../src/client/batcher.ts";
import { check } from "../support/property.ts";

function batcherOnManualClock() {
  const state = { clock: new ManualClock(), mayWait: true, batches: [] };
  const batcher = new Batcher({
    clock: state.clock,
    mayWait: () => state.mayWait,
    deliver: (bytes) => state.batches.push(Buffer.from(bytes)),
  });
  return Object.assign(state, { batcher });
}

test("pieces that may wait come as one, and a discarded batch leaves no timer", async () => {
  const { batcher, clock, batches } = batcherOnManualClock();
  for (const text of ["a", "b", "c"]) {
    batcher.push(Buffer.from(text));
    await clock.advance(maxWaitMs / 2);
  }
  batcher.discard();
  expect([batches.map(String), clock.pendingTimers]).toEqual([["ab"], 0]);
});

test("in any order each byte comes once and in turn, within the wait, or at once if it may not wait", async () => {
  const step = fc.record({
    size: fc.oneof(
      fc.integer({ min: 1, max: 40_000 }),
      fc.constantFrom(batchBytes, batchBytes + 1),
    ),
    mayWait: fc.constantFrom(true, true, true, false),
    thenMs: fc.nat(30),
  });
  await check(
    fc.asyncProperty(fc.array(step, { maxLength: 20, size: "max" }), async (steps) => {
      const state = batcherOnManualClock();
      const { batcher, clock, batches } = state;
      const pushed = [];
      const total = (pieces) => pieces.reduce((sum, { length }) => sum + length, 0);
      for (const { size, mayWait, thenMs } of steps) {
        const piece = Buffer.alloc(size, pushed.length + 1);
        const dueAt = clock.now() + (mayWait ? maxWaitMs : 0);
        pushed.push(Object.assign(Buffer.from(piece), { dueAt }));
        state.mayWait = mayWait;
        batcher.push(piece);
        piece.fill(0); // The next read takes its place.
        await clock.advance(thenMs);
        const lastDue = pushed.findLastIndex((each) => each.dueAt <= clock.now());
        expect(total(batches)).toBeGreaterThanOrEqual(total(pushed.slice(0, lastDue + 1)));
      }
      batcher.flush();
      expect(Buffer.concat(batches).equals(Buffer.concat(pushed))).toBe(true);
      expect(clock.pendingTimers).toBe(0);
    }),
    100,
  );
});

test("changes are chatter only while many come quickly and none is heeded", async () => {
  const burst = fc.record({ changes: fc.nat(80), gapMs: fc.nat(15), endsHeeded: fc.boolean() });
  await check(
    fc.asyncProperty(fc.array(burst, { maxLength: 5 }), async (bursts) => {
      const clock = new ManualClock();
      const chatter = new Chatter(clock);
      let unheeded = [];
      for (const { changes, gapMs, endsHeeded } of bursts) {
        for (let index = 0; index < changes; index++) {
          chatter.sawChange(false);
          unheeded.push(clock.now());
          await clock.advance(gapMs);
        }
        const recent = unheeded.filter((at) => clock.now() - at <= 2 * streak.withinMs);
        if (recent.length < streak.changes) expect(chatter.isOn).toBe(false);
        if (changes >= 2 * streak.changes && gapMs !== 10) expect(chatter.isOn).toBe(gapMs < 10);
        if (!endsHeeded) continue;
        chatter.sawChange(true);
        unheeded = [];
        expect(chatter.isOn).toBe(false);
      }
      await clock.advance(streak.withinMs);
      expect(chatter.isOn).toBe(false);
    }),
    60,
  );
});
