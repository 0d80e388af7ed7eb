import fc from "fast-check";
import { expect, test } from "vitest";
import { differences, lineOf } from "../../../src/check/compare/compare.ts";
import { check } from "../../support/property.ts";

function object(name, data, more = {}) {
  const content = data && { data };
  const group = name.replace(/ .*/, "");
  const usual = { creates: 1, isMadeOnce: false, states: () => [content], outdated: [] };
  return { name, kind: group, group, content, madeBy: "operator", ...usual, ...more };
}
const map = (data, more) => object("ConfigMap a", data, more);

/** The last run is held against those before it. */
function compare(runs, options = {}) {
  const snapshots = runs.map((objects) => ({ objects: [objects].flat(), external: undefined }));
  const comparing = { ignore: [], isSameHistory: true, ...options };
  return differences(snapshots.slice(0, -1), snapshots.at(-1), comparing).map(lineOf);
}

test("against references that agree, exactly the keys with other values are reported", () => {
  const data = fc.dictionary(fc.constantFrom("a", "b", "c"), fc.nat(2));
  return check(
    fc.property(data, data, (expected, found) => {
      const lines = compare([map(expected), map(expected), map(found)]);
      expect(lines.map((line) => /data\.(\w):/.exec(line)[1]).toSorted()).toEqual(
        ["a", "b", "c"].filter((key) => expected[key] !== found[key]),
      );
    }),
  );
});

test.for([
  [map({ a: 1 }), map({ a: 2 }), "ConfigMap a data.a: expected 1, found 2"],
  [map({}), [], "ConfigMap a: is missing"],
  [[], map({}), "ConfigMap a: should not exist"],
  [map({}), map({}, { creates: 2 }), "ConfigMap a: was created twice, and without the fault once"],
  [
    object("Secret a", { a: "hunter1" }),
    object("Secret a", { a: "hunter2" }),
    "Secret a data.a: expected a value (hidden), found a value (hidden)",
  ],
])("a difference is put in words: %#", ([expected, found, line]) =>
  expect(compare([expected, expected, found])).toEqual([line]),
);

test("a random value may be anything, but must be there and stay put", () => {
  const references = [map({ id: "x" }), map({ id: "y" })];
  expect(compare([...references, map({ id: "z" })])).toEqual([]);
  expect(compare([...references, map({})])).toEqual([
    "ConfigMap a data.id: expected a value, found nothing",
  ]);
  const states = () => [{ data: { id: "w" } }, { data: { id: "z" } }];
  expect(compare([...references, map({ id: "z" }, { states })])).toEqual([
    "ConfigMap a data.id: was set to a new value, where it should stay put",
  ]);
});

test("fields that have one random value in every reference must agree", () => {
  const pair = (a, b) => [map({ id: a }), object("Secret b", { id: b })];
  const references = [pair("x", "x"), pair("y", "y")];
  expect(compare([...references, pair("z", "z")])).toEqual([]);
  expect(compare([...references, pair("z", "w")])).toEqual([
    "Secret b data.id: should equal ConfigMap a data.id",
  ]);
});

test("generated names and keys are counted", () => {
  const jobs = (...names) => names.map((name) => object(`Job ${name}`, {}));
  expect(compare([jobs("x"), jobs("y"), jobs("z")])).toEqual([]);
  expect(compare([jobs("x"), jobs("y"), jobs("z", "w")])).toEqual(["Job: expected 1, found 2"]);
  expect(compare([map({ x: 1 }), map({ y: 1 }), map({ z: 1, w: 1 })])).toEqual([
    "ConfigMap a data: expected 1 entries with generated keys, found 2",
  ]);
});

test("an ignored path leaves out that field of every item, and no other", () => {
  const runs = [1, 1, 2].map((value) => map({ list: [{ at: value, size: value }] }));
  expect(compare(runs, { ignore: ["data.list.at"] })).toEqual([
    "ConfigMap a data.list.0.size: expected 1, found 2",
  ]);
});

test("after another history, what is made once and how often do not count", () => {
  const run = (value) => [
    map({}, { creates: value }),
    object("Secret b", { value }, { isMadeOnce: true }),
  ];
  const runs = [run(1), run(1), run(2)];
  expect(compare(runs)).toHaveLength(2);
  expect(compare(runs, { isSameHistory: false })).toEqual([]);
});

test("the state of another system is compared too", () => {
  const [reference, actual] = [1, 2].map((records) => ({ objects: [], external: { records } }));
  expect(differences([reference], actual, { ignore: [], isSameHistory: true }).map(lineOf)).toEqual(
    ["The external state records: expected 1, found 2"],
  );
});

test("the order of a list never counts, and its items always do", () => {
  const lists = fc
    .array(fc.record({ a: fc.nat(3), b: fc.nat(3) }), { minLength: 1 })
    .chain((list) =>
      fc.tuple(fc.constant(list), fc.shuffledSubarray(list, { minLength: list.length })),
    );
  return check(
    fc.property(lists, ([list, shuffled]) => {
      expect(compare([map({ list }), map({ list: shuffled })])).toEqual([]);
      const changed = shuffled.with(0, { ...shuffled[0], b: 9 });
      expect(compare([map({ list }), map({ list: changed })])).not.toEqual([]);
    }),
  );
});

test("what lies under a generated key is compared", () => {
  const records = (first, second, host) => map({ [first]: { host: "a" }, [second]: { host } });
  const references = [records("r1", "r2", "b"), records("r4", "r3", "b")];
  expect(compare([...references, records("r2", "r9", "b")])).toEqual([]);
  expect(compare([...references, records("r2", "r9", "c")])).toEqual([
    'ConfigMap a data.r9.host: expected "b", found "c"',
  ]);
});

test("a child that is made once is compared after all if it was patched in either run", () => {
  const runs = [map({ a: 1 }, { isMadeOnce: true }), map({ a: 2 }, { isMadeOnce: false })];
  expect(compare(runs, { isSameHistory: false })).toEqual([
    "ConfigMap a data.a: expected 1, found 2",
  ]);
});

test("a claim that a StatefulSet retains counts only after the same history", () => {
  const runs = [[], object("PersistentVolumeClaim a", {}, { madeBy: "cluster" })];
  expect(compare(runs)).toEqual(["PersistentVolumeClaim a: should not exist"]);
  expect(compare(runs, { isSameHistory: false })).toEqual([]);
});

test("a Pod may be restarted once more under a fault, and not once less", () => {
  const pod = (creates) => object("Pod a", {}, { creates });
  expect([compare([pod(2), pod(3)]).length, compare([pod(2), pod(1)]).length]).toEqual([0, 1]);
});

test("an object is ignored by its name or by its kind", () => {
  const runs = [[map({}), object("ConfigMap b", {})], []];
  expect(compare(runs, { ignore: ["ConfigMap a"] })).toEqual(["ConfigMap b: is missing"]);
  expect(compare(runs, { ignore: ["ConfigMap"] })).toEqual([]);
});
