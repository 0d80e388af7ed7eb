import fc from "fast-check";
import { expect, test } from "vitest";
import { claimFields } from "../../../src/children/apply/claim.ts";
import { covers, stepFinder, valuesIn } from "../../../src/children/apply/field-set.ts";
import { mergeAsApply } from "../../../src/children/apply/merge.ts";
import { check } from "../../support/property.ts";

test("an item finds the step with its keys, also if it leaves out the default protocol", () => {
  const port = fc.record({ port: fc.nat(3), protocol: fc.constantFrom("TCP", "UDP") });
  const stepFor = (item) =>
    `k:${JSON.stringify({ port: item.port, protocol: item.protocol ?? "TCP" })}`;
  return check(
    fc.property(fc.array(port), port, fc.boolean(), (stored, item, omits) => {
      const set = Object.fromEntries(stored.map((each) => [stepFor(each), {}]));
      const asked = omits ? { port: item.port } : item;
      expect(stepFinder(set)({ name: "a", ...asked })).toBe(
        stepFor(asked) in set ? stepFor(asked) : undefined,
      );
    }),
  );
});

test("the work on a keyed list grows as its length does", () => {
  const readsFor = (length) => {
    let reads = 0;
    const counted = (item) =>
      new Proxy(item, {
        get: (target, name) => {
          reads++;
          return target[name];
        },
      });
    const items = Array.from({ length }, (_, index) => ({ name: `n${index}`, value: "1" }));
    const list = Object.fromEntries(
      items.map(({ name }) => [`k:{"name":"${name}"}`, { ".": {}, "f:name": {}, "f:value": {} }]),
    );
    const fieldsV1 = { "f:list": list };
    const entries = [
      { manager: "us", operation: "Apply", fieldsV1 },
      { manager: "them", operation: "Update", fieldsV1 },
    ];
    const body = { metadata: {}, list: items.map(counted) };
    const stored = { metadata: { managedFields: entries }, list: items.map(counted) };
    expect(
      covers(fieldsV1, {
        applied: { list: body.list },
        stored,
        others: [],
        onDoubt: expect.unreachable,
      }),
    ).toBe(true);
    expect(valuesIn(fieldsV1, stored)[0]).toHaveLength(length);
    expect(claimFields(entries, { manager: "us", body, stored })).toHaveLength(1);
    expect(mergeAsApply(stored, { body, manager: "us" }).merged.list).toHaveLength(length);
    return reads;
  };
  expect(readsFor(1_000)).toBeLessThanOrEqual(10 * readsFor(100));
});

const list = { 'k:{"name":"a"}': { "f:name": {} }, 'k:{"name":"b"}': { "f:name": {} } };
const [a, b] = ["a", "b"].map((name) => ({ name }));

test.for([
  ["a value that the server has rewritten", { set: {}, applied: "2000m", stored: "2" }, "intact"],
  ["a value that another manager has taken", { applied: 1, stored: 2 }, "edited"],
  ["a list with an item of theirs", { set: list, applied: [a], stored: [b, a] }, "intact"],
  ["a list that has lost an item", { set: list, applied: [a, { name: "c" }] }, "edited"],
  ["a list in a new order", { set: list, applied: [a, b], stored: [b, a] }, "in doubt"],
  ["an empty list that is not stored", { applied: [] }, "intact"],
  ["an empty list that has been filled", { applied: [], stored: [a] }, "edited"],
  ["a null that is not stored", { applied: null }, "intact"],
  ["a null that has been replaced", { applied: null, stored: 1 }, "edited"],
  ["a map that has been emptied", { set: {}, applied: a, stored: {} }, "in doubt"],
  [
    "a map whose keys are all theirs",
    { set: {}, applied: a, others: [{ "f:name": {} }] },
    "edited",
  ],
])(
  "managedFields tell whether %s is still as we applied it",
  ([, { set, ...values }, expected]) => {
    let verdict = "intact";
    const onDoubt = () => (verdict = "in doubt");
    if (!covers(set, { others: [], onDoubt, ...values })) verdict = "edited";
    expect(verdict).toBe(expected);
  },
);

test("the values in a set change with what the set has, and with nothing else", () => {
  const set = { "f:size": {}, "f:list": list };
  const valuesAfter = (edit) => valuesIn(set, { size: 1, list: [a, b], ...edit });
  for (const edit of [{ other: 1 }, { list: [{ ...a, more: 1 }, { name: "c" }, b] }])
    expect(valuesAfter(edit)).toEqual(valuesAfter({}));
  for (const edit of [{ size: 2 }, { list: [b, a] }, { list: [a] }])
    expect(valuesAfter(edit)).not.toEqual(valuesAfter({}));
});
