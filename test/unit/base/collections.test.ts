import fc from "fast-check";
import { expect, test } from "vitest";
import { Fifo, RecentMap } from "../../../src/base/collections.ts";
import { check } from "../../support/property.ts";

test("a FIFO behaves like an array", async () => {
  await check(
    fc.property(
      fc.array(fc.option(fc.nat(), { nil: undefined, freq: 2 }), { maxLength: 600, size: "max" }),
      (steps) => {
        const fifo = new Fifo();
        const model = [];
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

test("a recent map stays bounded and keeps what is in use", () => {
  const map = new RecentMap(10);
  map.set("used", 1);
  for (let key = 0; key < 1_000; key++) {
    map.set(key, key);
    expect(map.get("used")).toBe(1);
    expect(map.size).toBeLessThanOrEqual(20);
  }
});
