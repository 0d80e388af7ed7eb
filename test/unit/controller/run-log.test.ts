import fc from "fast-check";
import { expect, test } from "vitest";
import { maxRunsPerKey, RunLog } from "../../../src/controller/history/run-log.ts";
import { KeyRecord } from "../../../src/controller/keys/key-record.ts";
import { check } from "../../support/property.ts";

test("all keys together remember a bounded number of runs, and each its newest", () =>
  check(
    fc.property(
      fc.integer({ min: 1, max: 30 }),
      fc.array(fc.nat(5), { maxLength: 200, size: "max" }),
      (capacity, keys) => {
        const [log, records] = [
          new RunLog(capacity),
          Array.from({ length: 6 }, (_, key) => new KeyRecord(String(key))),
        ];
        for (const [index, key] of keys.entries()) log.add(records[key], index);
        expect(records.flatMap(({ history = [] }) => history).length).toBeLessThanOrEqual(capacity);
        for (const [key, { history = [] }] of records.entries()) {
          const own = [...keys.keys()].filter((index) => keys[index] === key).toReversed();
          expect(history).toEqual(own.slice(0, Math.min(history.length, maxRunsPerKey)));
        }
        if (keys.length > 0) expect(records[keys.at(-1)].history[0]).toBe(keys.length - 1);
      },
    ),
  ));
