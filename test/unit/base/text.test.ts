import fc from "fast-check";
import { expect, test } from "vitest";
import { fitBytes } from "../../../src/base/text.ts";
import { anyText, check } from "../../support/property.ts";

test("cut text is valid Unicode within the limit, and marked only when something is missing", async () => {
  await check(
    fc.property(anyText(60), fc.integer({ min: 3, max: 120 }), (text, limit) => {
      const fitted = fitBytes(text, limit);
      const whole = text.toWellFormed();
      expect(Buffer.byteLength(fitted)).toBeLessThanOrEqual(limit);
      expect(fitted.isWellFormed()).toBe(true);
      if (Buffer.byteLength(whole) <= limit) expect(fitted).toBe(whole);
      else expect(fitted.endsWith("...") && whole.startsWith(fitted.slice(0, -3))).toBe(true);
    }),
  );
});
