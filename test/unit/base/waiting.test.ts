import fc from "fast-check";
import { expect, test } from "vitest";
import { onAbort, sharedAbortController } from "../../../src/base/cancellation.ts";
import { check } from "../../support/property.ts";

test("a shared signal calls those that still listen, once each and in order, however often one has left", async () => {
  const step = fc.oneof(fc.constant("listen"), fc.nat(20));
  await check(
    fc.property(fc.array(step, { maxLength: 60, size: "max" }), (steps) => {
      const controller = sharedAbortController();
      const stops = [];
      const called = [];
      const listening = new Set();
      for (const each of steps) {
        const index = stops.length;
        if (each === "listen") {
          listening.add(index);
          stops.push(onAbort(controller.signal, () => called.push(index)));
        } else {
          stops[each]?.();
          listening.delete(each);
        }
      }
      controller.abort();
      expect(called).toEqual([...listening]);
    }),
  );
});
