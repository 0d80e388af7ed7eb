import fc from "fast-check";
import { expect, test } from "vitest";
import { diffTrees, formatTreePath, valueIn } from "../../../src/base/tree-diff.ts";
import { check } from "../../support/property.ts";

const found = (trees, rule) =>
  [...diffTrees(trees, rule)].map(({ path, values }) => [formatTreePath(path), ...values]);

test("each difference has its path and the value of every tree", () => {
  const trees = [
    { same: { a: 1 }, ports: [{ name: "a" }], gone: 1 },
    { same: { a: 1 }, ports: [{ name: "b" }, 2] },
    { same: { a: 1 }, ports: [{ name: "a" }], gone: 1 },
  ];
  expect(found(trees)).toEqual([
    ["ports[0].name", "a", "b", "a"],
    ["ports[1]", undefined, 2, undefined],
    ["gone", 1, undefined, 1],
  ]);
});

test("a rule can leave a node out, or have it compared as a whole", () => {
  const rule = ({ path: [top] }) => ({ undefined: ["a", "b"], a: [] })[top];
  const trees = [1, 2].map((x) => ({ a: { x }, b: { x } }));
  expect(found(trees, rule)).toEqual([["b", { x: 1 }, { x: 2 }]]);
});

test("inherited members and very deep data do no harm", () => {
  const deep = (leaf) => Array.from({ length: 9_000 }).reduce((inner) => ({ a: inner }), leaf);
  expect(found([{}, { constructor: 1 }])).toEqual([["constructor", undefined, 1]]);
  expect([...diffTrees([deep(1), deep(2)])]).toHaveLength(1);
});

test("two trees have no difference only if they are equal, and each one leads to its values", () => {
  const tree = fc.jsonValue({ maxDepth: 3, stringUnit: fc.constantFrom("a", "b") });
  const plain = tree.map((value) => JSON.parse(JSON.stringify(value)));
  return check(
    fc.property(plain, plain, (a, b) => {
      const differences = [...diffTrees([a, b])];
      expect(found([a, structuredClone(a)])).toEqual([]);
      if (differences.length === 0) expect(a).toEqual(b);
      for (const { path, values } of differences) {
        expect(values).toEqual([valueIn(a, path), valueIn(b, path)]);
        expect(values[0]).not.toEqual(values[1]);
      }
    }),
  );
});
