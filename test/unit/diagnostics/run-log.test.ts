import fc from "fast-check";
import { expect, test } from "vitest";
import { maxRunsPerKey, RunLog } from "../../../src/diagnostics/run-log.ts";
import { check } from "../../support/property.ts";

test("all keys together remember a bounded number of runs, and each its newest", () =>
  check(
    fc.property(
      fc.integer({ min: 1, max: 30 }),
      fc.array(fc.nat(5), { maxLength: 200, size: "max" }),
      (capacity, keys) => {
        const history = new RunLog(capacity).open("widget", "Widget");
        for (const [index, key] of keys.entries()) history.add(key, index);
        const remembered = Array.from({ length: 6 }, (_, key) => history.runsOf(key));
        expect(remembered.flat().length).toBeLessThanOrEqual(capacity);
        for (const [key, runs] of remembered.entries()) {
          const own = [...keys.keys()].filter((index) => keys[index] === key).toReversed();
          expect(runs).toEqual(own.slice(0, Math.min(runs.length, maxRunsPerKey)));
        }
        if (keys.length > 0) expect(remembered[keys.at(-1)][0]).toBe(keys.length - 1);
      },
    ),
  ));

test("a key that comes back keeps its new runs when those of its earlier life are due to go", () => {
  const history = new RunLog(2).open("widget", "Widget");
  history.add("a", "old");
  history.forget("a");
  history.add("a", "new");
  history.add("b", "other");
  expect(history.runsOf("a")).toEqual(["new"]);
});

test("closing one controller's history leaves the others'", () => {
  const log = new RunLog(10);
  const [kept, closed] = ["kept", "closed"].map((name) => log.open(name, "Widget"));
  for (const history of [kept, closed]) history.add("a", "run");
  closed.close();
  closed.add("a", "late");
  expect([log.size, kept.runsOf("a"), log.runsOf({ controller: "closed", key: "a" })]).toEqual([
    2,
    ["run"],
    [],
  ]);
});
