import fc from "fast-check";
import { expect, test } from "vitest";
import { matchesQuery, Store } from "../../../src/cache/storage/store.ts";
import { parseLabelSelector } from "../../../src/resource/label-selector.ts";
import { entryOf } from "../../support/entries.ts";
import { check } from "../../support/property.ts";

test("indexes give what a scan gives", async () => {
  const some = (...values) => fc.constantFrom(undefined, ...values);
  const change = fc.record({
    name: fc.constantFrom("a", "b", "c"),
    namespace: fc.constantFrom("x", "y"),
    app: some("1", "2"),
    owner: some("o", "p"),
    isDeleted: fc.boolean(),
  });
  const query = fc.record({
    namespace: some("x"),
    ownerUid: some("o"),
    labels: some("app=1", "app in (1,2)", "app!=1", "constructor").map(parseLabelSelector),
  });
  await check(
    fc.property(fc.array(fc.tuple(change, query)), (steps) => {
      const store = new Store();
      for (const [{ name, namespace, app, owner, isDeleted }, asked] of steps) {
        const entry = entryOf({
          name,
          namespace,
          labels: { app },
          ownerReferences: owner && [{ uid: owner, controller: true }],
        });
        store.put(entry.key, isDeleted ? undefined : entry);
        expect(new Set(store.find(asked))).toEqual(
          new Set([...store.values()].filter((each) => matchesQuery(each, asked))),
        );
      }
    }),
  );
});
