import fc from "fast-check";
import { expect, test } from "vitest";
import { mergeAsApply } from "../../../src/children/apply/merge.ts";
import { check } from "../../support/property.ts";

const leaves = (...names) => Object.fromEntries(names.map((name) => [`f:${name}`, {}]));
const item = (name, ...fields) => ({
  [`k:{"name":"${name}"}`]: { ".": {}, ...leaves("name", ...fields) },
});

/** Applies `body` over `spec`, of which we own `ours` and another manager `theirs`. */
function merge(spec, { body, ours, theirs }) {
  const managedFields = [
    { manager: "us", operation: "Apply", fieldsV1: { "f:spec": ours } },
    { manager: "them", operation: "Update", fieldsV1: theirs ? { "f:spec": theirs } : {} },
  ];
  const { merged, foreign } = mergeAsApply(
    { metadata: { managedFields }, spec },
    { body: { metadata: {}, spec: body }, manager: "us" },
  );
  return { spec: merged.spec, foreign: foreign.map((path) => path.join(".")) };
}

test("of a map's keys, those of the body win, those of others stay, and those that we alone had go", () => {
  const names = fc.subarray(["a", "b", "c", "d"], { minLength: 1 });
  const filled = (keys, value) => Object.fromEntries(keys.map((key) => [key, value]));
  return check(
    fc.property(names, names, names, (ours, theirs, applied) => {
      const { spec, foreign } = merge(filled([...ours, ...theirs], "old"), {
        body: filled(applied, "new"),
        ours: leaves(...ours),
        theirs: leaves(...theirs),
      });
      expect(spec).toEqual({ ...filled(theirs, "old"), ...filled(applied, "new") });
      expect(foreign.toSorted()).toEqual(
        theirs.filter((key) => !applied.includes(key)).map((key) => `spec.${key}`),
      );
    }),
  );
});

test("a keyed list is merged item by item", () => {
  const env = [{ name: "dropped" }, { name: "kept", value: "1", from: "x" }, { name: "added" }];
  expect(
    merge(
      { env },
      {
        body: { env: [{ name: "kept", value: "2" }, { name: "new" }] },
        ours: { "f:env": { ...item("dropped"), ...item("kept", "value") } },
        theirs: { "f:env": { 'k:{"name":"kept"}': leaves("from"), ...item("added") } },
      },
    ),
  ).toEqual({
    spec: { env: [{ name: "kept", value: "2", from: "x" }, { name: "added" }, { name: "new" }] },
    foreign: ["spec.env.0.from", "spec.env.1"],
  });
});

test("an item that we drop goes, with the fields that others have added to it", () => {
  expect(
    merge(
      { env: [{ name: "a", from: "x" }] },
      {
        body: { env: [] },
        ours: { "f:env": item("a") },
        theirs: { "f:env": { 'k:{"name":"a"}': leaves("from") } },
      },
    ),
  ).toEqual({ spec: { env: [] }, foreign: [] });
});

test("an atomic list or map is replaced whole, whoever owns it", () => {
  const body = { args: ["c"], selector: { c: "1" } };
  const stored = { args: ["a", "b"], selector: { a: "1" } };
  expect(merge(stored, { body, ours: leaves("args"), theirs: leaves("selector") })).toEqual({
    spec: body,
    foreign: [],
  });
});

test("a default, which nobody owns, stays and is foreign", () => {
  expect(merge({ a: 1, port: 80 }, { body: { a: 2 }, ours: leaves("a") })).toEqual({
    spec: { a: 2, port: 80 },
    foreign: ["spec.port"],
  });
});

test("the status and the server's metadata stay, and are never in the way", () => {
  const managedFields = [{ manager: "them", fieldsV1: { "f:status": leaves("phase") } }];
  const metadata = { uid: "1", labels: { a: "1" }, managedFields };
  const stored = { metadata, status: { phase: "Up" } };
  expect(mergeAsApply(stored, { body: { metadata: {} }, manager: "us" })).toEqual({
    merged: stored,
    foreign: [["metadata", "labels"]],
  });
});
