import fc from "fast-check";
import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { EntryFactory } from "../../../src/cache/storage/entry-factory.ts";
import { Store } from "../../../src/cache/storage/store.ts";
import { parseFieldMatches, parseFieldPath } from "../../../src/resource/field-path.ts";
import { check } from "../../support/property.ts";

test("through any changes, relists and expiries, an index gives what a scan would", () => {
  const name = fc.constantFrom("a", "b", "c");
  const value = fc.constantFrom("x", "y", 1);
  const step = fc.record({
    action: fc.constantFrom("put", "put", "remove", "relist", "expire", "query"),
    name,
    values: fc.array(value, { maxLength: 2 }),
    value,
  });
  return check(
    fc.asyncProperty(fc.array(step), async (steps) => {
      const store = new Store();
      const factory = new EntryFactory(ConfigMap, {});
      const model = new Map();
      const entryOf = (key) =>
        factory.fromObject({ metadata: { name: key }, refs: model.get(key).map((to) => ({ to })) });
      for (const { action, name: key, values, value: wanted } of steps) {
        if (action === "put" || action === "relist") model.set(key, values);
        if (action === "put") store.put(key, entryOf(key));
        if (action === "remove") store.put(key, void model.delete(key));
        if (action === "relist")
          store.replace(new Map([...model.keys()].map((each) => [each, entryOf(each)])));
        if (action === "expire") store.dropIdleIndexes(Infinity);
        const fields = parseFieldMatches({ "refs.to": String(wanted) });
        if (action === "query") await store.indexField(fields[0], 0);
        expect(new Set(store.find({ fields }).map((entry) => entry.key))).toEqual(
          new Set([...model.keys()].filter((each) => model.get(each).includes(wanted))),
        );
      }
    }),
  );
});

test("any key can be written in brackets, and what is no path is refused", async () => {
  await check(
    fc.property(fc.stringMatching(/^[^']{1,20}$/), (key) => {
      expect(parseFieldPath(`a.b['${key}'].c`)).toEqual(["a", "b", key, "c"]);
    }),
  );
  for (const path of ["", "a..b", "a.", "a[0]", "a['b'"])
    expect(() => parseFieldPath(path)).toThrow(/is not a path/);
});
