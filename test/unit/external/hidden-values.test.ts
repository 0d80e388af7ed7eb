import fc from "fast-check";
import { expect, test } from "vitest";
import { fitBytes } from "../../../src/base/text.ts";
import { HiddenValues } from "../../../src/external/hidden-values.ts";
import { check } from "../../support/property.ts";

function hiding(value) {
  const hidden = new HiddenValues();
  hidden.add({ value }, "");
  return (text) => hidden.hideIn(text);
}

test("a value is hidden as it is, and as JSON, a query and a URL's password have it", () => {
  const value = 'Tr0ub4 "dor&3!';
  const forms = [
    value,
    JSON.stringify(value),
    new URLSearchParams({ value }),
    encodeURIComponent(value),
  ];
  expect(hiding(value)(forms.join(" "))).toBe('[hidden] "[hidden]" value=[hidden] [hidden]');
});

test("wherever a text was cut, no more than three characters of a value are left", async () => {
  const value = fc.stringMatching(/^[XYZ]{20,60}$/);
  await check(
    fc.property(value, fc.integer({ min: 8, max: 80 }), (secret, maxBytes) => {
      expect(hiding(secret)(fitBytes(`bad key ${secret}`, maxBytes))).not.toMatch(/[XYZ]{4}/);
    }),
  );
});
