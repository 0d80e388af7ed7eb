import fc from "fast-check";
import { ManualClock } from "keelson/testing";
import { expect, test, vi } from "vitest";
import { systemClock } from "../../src/base/clock.ts";
import { Fifo, RecentMap } from "../../src/base/collections.ts";
import { canonicalJson, deepFreeze, freezeTree } from "../../src/base/data.ts";
import { LogLimiter } from "../../src/base/logger.ts";
import { Roster } from "../../src/base/roster.ts";
import { fitBytes } from "../../src/base/text.ts";
import { toYaml } from "../../src/yaml/to-yaml.ts";
import { anyText, check } from "../support/property.ts";

test("cut text is valid Unicode within the limit, and marked only when something is missing", async () => {
  await check(
    fc.property(anyText(60), fc.integer({ min: 3, max: 120 }), (text, limit) => {
      const [fitted, whole] = [fitBytes(text, limit), text.toWellFormed()];
      expect(Buffer.byteLength(fitted)).toBeLessThanOrEqual(limit);
      expect(fitted.isWellFormed()).toBe(true);
      if (Buffer.byteLength(whole) <= limit) expect(fitted).toBe(whole);
      else expect(fitted.endsWith("...") && whole.startsWith(fitted.slice(0, -3))).toBe(true);
    }),
  );
});

test("a delay beyond Node's longest timeout is not cut short", () => {
  vi.useFakeTimers();
  const callback = vi.fn();
  systemClock.after(2 ** 32, callback);
  vi.advanceTimersByTime(2 ** 32 - 1);
  expect(callback).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1);
  vi.useRealTimers();
  expect(callback).toHaveBeenCalledOnce();
});

test("a FIFO behaves like an array", async () => {
  await check(
    fc.property(
      fc.array(fc.option(fc.nat(), { nil: undefined, freq: 2 }), { maxLength: 600, size: "max" }),
      (steps) => {
        const [fifo, model] = [new Fifo(), []];
        for (const step of steps) {
          if (step === undefined) expect(fifo.shift()).toBe(model.shift());
          else for (const queue of [fifo, model]) queue.push(step);
        }
        expect(fifo.size).toBe(model.length);
      },
    ),
    50,
  );
});

test("a roster behaves like an array, however often a member is taken off", async () => {
  const step = fc.oneof(fc.constantFrom("add", "add", "shift"), fc.nat(20));
  await check(
    fc.property(fc.array(step, { maxLength: 60, size: "max" }), (steps) => {
      const [roster, removers] = [new Roster(), []];
      let model = [];
      for (const each of steps) {
        if (each === "add") removers.push(roster.add(model[model.push(removers.length) - 1]));
        else if (each === "shift") expect(roster.shift()).toBe(model.shift());
        else {
          removers[each]?.();
          model = model.filter((member) => member !== each);
        }
        expect(roster.size).toBe(model.length);
      }
      expect(model.map(() => roster.shift())).toEqual(model);
    }),
  );
});

test("a recent map stays bounded and keeps what is in use", () => {
  const map = new RecentMap(10);
  map.set("used", 1);
  for (let key = 0; key < 1_000; key++) {
    map.set(key, key);
    expect(map.get("used")).toBe(1);
    expect(map.size).toBeLessThanOrEqual(20);
  }
});

test("freezing reaches the deepest level that the server allows", () => {
  for (const freeze of [deepFreeze, freezeTree]) {
    let inner = freeze(JSON.parse(`${'[{"__proto__":'.repeat(5_000)}1${"}]".repeat(5_000)}`));
    let frozen = 0;
    for (; inner !== 1; inner = Object.values(inner)[0]) frozen += Number(Object.isFrozen(inner));
    expect(frozen).toBe(10_000);
  }
});

test("canonical JSON ignores the order of keys, and YAML quotes what the server would misread", () => {
  expect(canonicalJson({ b: [{ y: 1, x: 2 }], a: 1 })).toBe(
    canonicalJson({ a: 1, b: [{ x: 2, y: 1 }] }),
  );
  expect(toYaml({ a: "on", b: "no" })).toBe('a: "on"\nb: "no"\n');
});

test("a repeated log line passes once a minute, with a count of the rest", async () => {
  const clock = new ManualClock();
  const limiter = new LogLimiter(clock);
  expect(["a", "a", "a", "b"].map((topic) => limiter.admit(topic))).toEqual([
    {},
    undefined,
    undefined,
    {},
  ]);
  await clock.advance(60_000);
  expect(limiter.admit("a")).toEqual({ suppressed: 2 });
});
