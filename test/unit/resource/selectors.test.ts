import fc from "fast-check";
import { expect, test } from "vitest";
import { formatFieldSelector, parseFieldSelector } from "../../../src/resource/field-selector.ts";
import { formatLabelSelector, parseLabelSelector } from "../../../src/resource/label-selector.ts";
import { check } from "../../support/property.ts";

test("a label selector survives its own text, and its forms agree", async () => {
  const key = fc.constantFrom("a", "in", "example.com/b");
  const values = fc.array(fc.constantFrom("", "x", "in", "y.z"), { minLength: 1 });
  const expression = fc.oneof(
    fc.record({ key, operator: fc.constantFrom("In", "NotIn"), values }),
    fc.record({ key, operator: fc.constantFrom("Exists", "DoesNotExist") }),
  );
  await check(
    fc.property(fc.array(expression), (matchExpressions) => {
      const parsed = parseLabelSelector({ matchExpressions });
      expect(parseLabelSelector(formatLabelSelector(parsed))).toEqual(parsed);
    }),
  );
  expect(parseLabelSelector(" b == 2 , a in ( 1 ) ")).toEqual(
    parseLabelSelector({ a: "1", b: "2" }),
  );
});

test.each([
  "a=1,",
  "a in b",
  "=1",
  "a=1 b=2",
  "a=(",
  "!a=1",
  { a: "x,b=y" },
  { "a=": "x" },
  { a: undefined },
  { a: 1 },
  null,
  ["a"],
  "a".repeat(70_000),
  { matchExpressions: [{ key: "a", operator: "In" }] },
])("the label selector %# is refused", (selector) =>
  expect(() => parseLabelSelector(selector)).toThrow(/selector/),
);

test("any field value stays one value", async () => {
  await check(
    fc.property(
      fc.string({ unit: fc.constantFrom(",", "=", "\\", "!", " ", "é", "\n") }),
      (value) => {
        const parsed = parseFieldSelector({ "a.b": value, c: "d" });
        expect(parseFieldSelector(formatFieldSelector(parsed))).toEqual(parsed);
      },
    ),
  );
  for (const text of ["a", "a=b=c", "a=\\x", "a b=c"])
    expect(() => parseFieldSelector(text)).toThrow(/field selector/);
});
