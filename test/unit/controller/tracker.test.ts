import fc from "fast-check";
import { ConfigMap, Secret } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { matchesQuery } from "../../../src/cache/storage/store.ts";
import { Tracker } from "../../../src/controller/keys/tracker.ts";
import { parseLabelSelector } from "../../../src/resource/label-selector.ts";
import { entryOf } from "../../support/entries.ts";
import { check } from "../../support/property.ts";

test("a change finds exactly the keys that have read it, and nothing stays when they go", async () => {
  const some = (...values) => fc.constantFrom(undefined, ...values);
  const kind = fc.constantFrom(ConfigMap, Secret);
  const query = fc.record({
    namespace: some("x", "y"),
    ownerUid: some("o"),
    labels: some("a=1", "a in (1,2),b=1", "a!=1", "b", "!a", "a>1").map(parseLabelSelector),
  });
  const read = fc.oneof(
    fc.record({ kind, query }),
    fc.record({ kind, key: fc.constantFrom("x/one", "y/one", "x/two") }),
  );
  const metadata = fc.record({
    name: fc.constantFrom("one", "two"),
    namespace: fc.constantFrom("x", "y"),
    labels: fc.record({ a: some("1", "2"), b: some("1") }),
    ownerReferences: some([{ uid: "o", controller: true }], [{ uid: "o" }]),
  });
  await check(
    fc.property(fc.array(read), metadata, (reads, changed) => {
      const tracker = new Tracker({ clock: new ManualClock(), leaseMs: Infinity });
      const entry = entryOf(changed);
      const readers = reads.map((_read, index) => ({ key: `${index}` }));
      reads.forEach((each, index) => tracker.track(readers[index], each));
      const expected = reads.flatMap((each, index) =>
        each.kind === ConfigMap &&
        (each.query ? matchesQuery(entry, each.query) : each.key === entry.key)
          ? `${index}`
          : [],
      );
      expect(tracker.readersOf([entry])).toEqual(new Set(expected));
      for (const reader of readers) tracker.forgetReads(reader);
      expect([tracker.size, readers.filter(({ reads: left }) => left.size > 0)]).toEqual([0, []]);
    }),
    500,
  );
});

test("a registration expires unless it is renewed", async () => {
  const clock = new ManualClock();
  const tracker = new Tracker({ clock, leaseMs: 300 });
  const read = { kind: ConfigMap, key: "x/a" };
  const renewed = { key: "renewed" };
  const lapsed = { key: "lapsed" };
  for (const reader of [renewed, lapsed]) tracker.track(reader, read);
  await clock.advance(200);
  tracker.track(renewed, read);
  await clock.advance(200);
  expect([...tracker.readersOf([entryOf({ namespace: "x", name: "a" })])]).toEqual(["renewed"]);
});

test("a change costs its own readers, not all registrations", () => {
  const tracker = new Tracker({ clock: new ManualClock(), leaseMs: Infinity });
  const consulted = new Set();
  for (let index = 0; index < 5_000; index++) {
    const labels = parseLabelSelector(`app=web,instance=${index}`);
    tracker.track({ key: `${index}` }, { kind: ConfigMap, key: `x/map-${index}` });
    const query = {
      get labels() {
        consulted.add(index);
        return labels;
      },
    };
    tracker.track({ key: `${index}` }, { kind: ConfigMap, query });
  }
  consulted.clear();
  const readers = tracker.readersOf([
    entryOf({ namespace: "x", name: "map-7", labels: { app: "web", instance: "9" } }),
  ]);
  expect(readers).toEqual(new Set(["7", "9"]));
  expect(consulted).toEqual(new Set([0, 9]));
});
