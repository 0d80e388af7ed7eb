import fc from "fast-check";
import { expect, test } from "vitest";
import { claimFields } from "../../../src/children/apply/claim.ts";
import { appliedAnnotation } from "../../../src/resource/child-marks.ts";
import { check } from "../../support/property.ts";

const setOf = (keys) => ({
  "f:data": Object.fromEntries([...keys].map((key) => [`f:${key}`, {}])),
});
const dataOf = (keys) => Object.fromEntries([...keys].map((key) => [key, "1"]));
const entry = (manager, keys, more = {}) => ({
  manager,
  operation: "Apply",
  fieldsV1: setOf(keys),
  ...more,
});
const updated = { operation: "Update" };

function claim(entries, { applied, stored = dataOf("abcd"), markedBy = [] }) {
  const annotations = Object.fromEntries(markedBy.map((each) => [appliedAnnotation(each), "1"]));
  return claimFields(entries, {
    manager: "us",
    body: { apiVersion: "v1", kind: "ConfigMap", metadata: {}, data: dataOf(applied) },
    stored: { metadata: { annotations }, data: stored },
  });
}

/** The keys of each manager, as letters. */
const ownersIn = (entries) =>
  entries &&
  Object.fromEntries(
    entries.map(({ manager, fieldsV1 }) => [
      manager,
      Object.keys(fieldsV1["f:data"]).toSorted().join("").replaceAll("f:", ""),
    ]),
  );

test("of an adopted object we take exactly the fields that we apply, and a second claim finds nothing", () => {
  const keys = fc.subarray(["a", "b", "c", "d"], { minLength: 1 });
  return check(
    fc.property(keys, keys, (theirs, applied) => {
      const claimed = claim([entry("them", theirs, updated)], { applied });
      const us = theirs.filter((key) => applied.includes(key)).join("");
      const them = theirs.filter((key) => !applied.includes(key)).join("");
      expect(ownersIn(claimed)).toEqual(us ? { us, them: them || undefined } : undefined);
      if (claimed) expect(claim(claimed, { applied })).toBeUndefined();
    }),
  );
});

test("a field with another value is left to the forced apply", () => {
  const stored = { a: "other" };
  expect(claim([entry("them", "a", updated)], { applied: "a", stored })).toBeUndefined();
});

test.for([
  ["an update", updated, ["us"], { us: "a", them: "b" }],
  ["an apply before we adopted it", { time: "1" }, [], { us: "a", them: "b" }],
  ["an apply after ours", { time: "3" }, [], undefined],
  ["an apply to our marked child", { time: "1" }, ["us"], undefined],
  ["a write to a subresource", { ...updated, subresource: "scale" }, [], undefined],
  ["another controller of Keelson", { time: "1" }, ["them"], undefined],
])("a field that we share with %s", ([, how, markedBy, expected]) => {
  const entries = [entry("them", "ab", how), entry("us", "a", { time: "2" })];
  expect(ownersIn(claim(entries, { applied: "a", markedBy }))).toEqual(expected);
});

test("an item of a list is taken as a whole, and a map is not", () => {
  const whole = { ".": {}, "f:name": {} };
  const fieldsV1 = { "f:map": whole, "f:list": { 'k:{"name":"a"}': whole } };
  const body = { metadata: {}, map: { name: "a" }, list: [{ name: "a" }] };
  const entries = [{ manager: "them", ...updated, fieldsV1 }];
  expect(
    claimFields(entries, { manager: "us", body, stored: body }).map((each) => each.fieldsV1),
  ).toEqual([
    { "f:map": { ".": {} } },
    { "f:map": { "f:name": {} }, "f:list": fieldsV1["f:list"] },
  ]);
});

test("the stringData that release 0.1 applied becomes our data", () => {
  const body = { kind: "Secret", metadata: {}, data: { a: "MQ==" } };
  const entries = [entry("us", "", { fieldsV1: { "f:stringData": { "f:a": {}, "f:b": {} } } })];
  expect(claimFields(entries, { manager: "us", body, stored: body })).toEqual([entry("us", "ab")]);
});
