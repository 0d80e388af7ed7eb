import fc from "fast-check";
import { expect, test } from "vitest";
import { Fifo, RecentMap } from "../../../src/base/collections.ts";
import { Roster } from "../../../src/base/roster.ts";
import { check } from "../../support/property.ts";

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
