import fc from "fast-check";
import { expect, test } from "vitest";
import { Cancellation, onAbort } from "../../../src/base/cancellation.ts";
import { check } from "../../support/property.ts";

test("each listener that is left is called once, in order, whoever removes whom", () =>
  check(
    fc.property(fc.array(fc.record({ isRemoved: fc.boolean(), removes: fc.nat(20) })), (plans) => {
      const cancellation = new Cancellation();
      const called = [];
      const expected = [];
      const stops = plans.map(({ removes }, index) =>
        onAbort(cancellation, () => {
          called.push(index);
          return stops[removes]?.();
        }),
      );
      const removed = new Set(plans.flatMap(({ isRemoved }, index) => (isRemoved ? [index] : [])));
      for (const index of [...removed, ...removed]) stops[index]();
      for (const [index, { removes }] of plans.entries()) {
        if (removed.has(index)) continue;
        expected.push(index);
        removed.add(removes);
      }
      cancellation.abort("first");
      cancellation.abort("second");
      expect([called, cancellation.reason]).toEqual([expected, "first"]);
    }),
  ));

test("its AbortSignal has the reason, whether it was asked for before or after", () => {
  const early = new Cancellation();
  const late = new Cancellation();
  const { signal } = early;
  for (const each of [early, late]) each.abort("why");
  expect([signal.reason, late.signal.reason, early.signal === signal]).toEqual([
    "why",
    "why",
    true,
  ]);
});
