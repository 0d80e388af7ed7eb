import fc from "fast-check";
import { expect, test } from "vitest";
import { diffTrees, valueIn } from "../../../src/base/index.ts";
import { editsOf, fieldsOf } from "../../../src/check/edits/edits.ts";
import { otherText } from "../../../src/check/edits/values.ts";
import { check } from "../../support/property.ts";

const objectWith = (spec) => ({ apiVersion: "a/v1", kind: "A", metadata: { name: "a" }, spec });
const schemaOf = (properties, required = []) => ({
  properties: { spec: { type: "object", properties, required } },
});

/** By verb, the values that the edits give to a required field. */
function valuesFor(field, value, required = ["a"]) {
  const edits = editsOf(objectWith({ a: value }), schemaOf({ a: field }, required));
  return Object.fromEntries(
    edits.map(({ name, object }) => [name.replace("spec.a", ""), object.spec.a]),
  );
}

test("a number stays within its bounds and within 10 of the sample, and near bounds are tried", () =>
  check(
    fc.property(
      fc.integer({ min: -30, max: 30 }),
      fc.nat(15),
      fc.nat(15),
      (value, below, above) => {
        const field = { type: "integer", minimum: value - below, maximum: value + above };
        const tried = Object.values(valuesFor(field, value));
        expect(
          tried.filter(
            (each) => each < value - Math.min(10, below) || each > value + Math.min(10, above),
          ),
        ).toEqual([]);
        if (below > 0 && below <= 10) expect(tried).toContain(field.minimum);
        if (above > 0 && above <= 10) expect(tried).toContain(field.maximum);
      },
    ),
  ));

test("a number without bounds does not go below 0", () => {
  expect(valuesFor({ type: "integer" }, 0)).toEqual({ ":more": 1, ":many": 10 });
});

test("each edit of any spec changes its own field and nothing else, under a name of its own", () =>
  check(
    fc.property(
      fc.dictionary(fc.stringMatching(/^[a-z]{1,4}$/), fc.jsonValue({ maxDepth: 3 })),
      (given) => {
        const object = JSON.parse(JSON.stringify(objectWith(given)));
        const before = structuredClone(object);
        for (const { path, name, object: edited } of editsOf(object, undefined)) {
          const changed = [...diffTrees([object, edited])].map((each) =>
            each.path.slice(0, path.length),
          );
          expect(changed.length).toBeGreaterThan(0);
          for (const each of changed) expect(each).toEqual(path);
          expect(name).toMatch(/^[\w.:-]+$/);
        }
        expect(object).toEqual(before);
      },
    ),
  ));

test("an optional field is dropped, and a required one is not", () => {
  expect(valuesFor({ type: "boolean" }, true, [])).toEqual({ ":false": false, ":drop": undefined });
  expect(valuesFor({ type: "boolean" }, true)).toEqual({ ":false": false });
});

test("a list is emptied unless the schema forbids it, and a new item gets a key of its own", () => {
  const items = { type: "object", properties: {} };
  const port = { name: "http", port: 80, protocol: "TCP" };
  expect(valuesFor({ type: "array", items }, [port])).toEqual({
    ":empty": [],
    ":append": [port, { name: "httpp", port: 81, protocol: "TCP" }],
  });
  expect(valuesFor({ type: "array", items, minItems: 1, maxItems: 1 }, [port])).toEqual({});
});

test("a block that no sample has is added with all its fields, and with the least", () => {
  const properties = {
    enabled: { type: "boolean" },
    size: { type: "string" },
    host: { type: "string" },
  };
  expect(valuesFor({ type: "object", properties, required: ["size"] }, undefined, [])).toEqual({
    ":add": { enabled: true, size: "20Gi", host: "edited.example.com" },
    ":add-least": { enabled: true, size: "20Gi" },
  });
});

test.for([
  ["app:1.9", "app:1.10"],
  ["10Gi", "11Gi"],
  ["shop.example.com", "shopp.example.com"],
  ["https://shop.example.com/", "https://shopp.example.com/"],
  ["* * * * *", "1 * * * *"],
])("the text %s keeps its shape", ([text, other]) => expect(otherText(text)).toBe(other));

test("other text fits the pattern and the length, or there is none", () => {
  expect(otherText("abc", { pattern: "^[a-c]{3}$" })).toBe("bbc");
  expect(otherText("abc", { pattern: "^abc$" })).toBeUndefined();
});

test("the words of an edit do not show a Secret's data", () => {
  const secret = {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: "a" },
    stringData: { key: "hunter1" },
  };
  const [edit] = editsOf(secret, undefined);
  expect([valueIn(edit.object, edit.path), edit.words]).toEqual([
    "hunter2",
    "stringData.key was set to another value",
  ]);
});

test("the fields are the leaves, also those that the sample lacks", () => {
  const inner = { type: "object", properties: { b: { type: "string" }, c: { type: "string" } } };
  expect(fieldsOf(objectWith({ a: { b: "1" } }), schemaOf({ a: inner, d: inner }))).toEqual([
    "spec.a.b",
    "spec.a.c",
    "spec.d",
  ]);
});
