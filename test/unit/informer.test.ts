import fc from "fast-check";
import { expect, test } from "vitest";
import { matchesQuery, Store } from "../../src/cache/store.ts";
import { parseLabelSelector } from "../../src/resource/label-selector.ts";
import { entryOf } from "../support/entries.ts";
import { check } from "../support/property.ts";
import { apiError, scriptedInformer } from "../support/scripted-source.ts";

async function started(options) {
  const source = scriptedInformer(options);
  const changes = [];
  source.informer.listeners.add({ onChange: (change) => changes.push(change), onState() {} });
  source.informer.start();
  await source.clock.advance(2_000);
  return Object.assign(source, { changes });
}

const uids = (changes) => changes.map(({ previous, current }) => [previous?.uid, current?.uid]);

test("a relist reports missed deletions, and a recreated name as a deletion and an addition", async () => {
  const source = await started();
  const [gone, reused] = ["gone", "reused", "same"].map((name) => source.put(name).metadata.uid);
  source.deliver();
  source.changes.length = 0;
  source.remove("gone");
  source.remove("reused");
  const { uid } = source.put("reused").metadata;
  source.end(apiError(410, "Expired"));
  await source.clock.advance(1_000);
  expect(uids(source.changes)).toEqual([
    [gone, undefined],
    [reused, undefined],
    [undefined, uid],
  ]);
});

test("a relist sees new content under a version that was issued twice", async () => {
  const source = await started();
  const object = source.put("a", { v: "before the restore" });
  source.deliver();
  object.data = { v: "after the restore" };
  source.end(apiError(410, "Expired"));
  await source.clock.advance(1_000);
  expect(source.informer.store.get("n/a").read().data).toEqual(object.data);
});

test("retries back off with jitter, never give up, and wait as long as the server asks", async () => {
  const source = await started();
  source.failWith = apiError(0, "Unreachable");
  source.end(source.failWith);
  await source.clock.advance(600_000);
  const gaps = source.calls
    .slice(2)
    .map(({ at }, index, all) => at - (all[index - 1]?.at ?? 2_000));
  expect(gaps[0]).toBeLessThan(gaps[3]);
  expect(Math.max(...gaps)).toBeLessThanOrEqual(10_000);
  expect(new Set(gaps.slice(10)).size).toBeGreaterThan(10);

  source.failWith = Object.assign(apiError(429, "TooManyRequests"), { retryAfterMs: 120_000 });
  source.calls.length = 0;
  await source.clock.advance(110_000);
  expect(source.calls).toHaveLength(1);
  source.failWith = undefined;
  source.put("a");
  await source.clock.advance(30_000);
  expect([source.informer.store.size, source.informer.problem]).toEqual([1, undefined]);
});

test("a bookmark moves the version on, and an orderly end resumes without a list", async () => {
  const source = await started();
  source.put("a");
  source.bookmark();
  await source.clock.advance(600_000);
  source.end();
  await source.clock.advance(0);
  source.deliver();
  expect([source.calls.map(({ name }) => name), source.changes.length]).toEqual([
    ["list", "watch", "watch"],
    1,
  ]);
});

test("after a mere cut, a server whose version has gone backwards is listed again", async () => {
  const source = await started();
  const [kept] = ["kept", "lost", "lost-too"].map((name) => source.put(name));
  source.deliver();
  for (const name of ["lost", "lost-too"]) source.objects.delete(name);
  source.goBackTo(Number(kept.metadata.resourceVersion));
  source.calls.length = 0;
  source.end(apiError(0, "Unreachable"));
  await source.clock.advance(400);
  expect([source.calls.map(({ name }) => name), source.informer.store.size]).toEqual([
    ["version", "list", "watch"],
    1,
  ]);
});

test("watches that end at once are retried after growing, jittered delays", async () => {
  const source = await started();
  const gaps = [];
  source.end();
  await source.clock.advance(0);
  for (let count = 0; count < 12; count++) {
    const [endedAt, calls] = [source.clock.now(), source.calls.length];
    source.end();
    while (source.calls.length === calls) await source.clock.advance(50);
    gaps.push(source.calls.at(-1).at - endedAt);
  }
  gaps.forEach((gap, index) => {
    const least = Math.min(200 * 2 ** index, 5_000);
    expect([gap >= least, gap <= 2 * least]).toEqual([true, true]);
  });
  expect(new Set(gaps.slice(5)).size).toBeGreaterThan(5);
  expect(source.calls.filter(({ name }) => name === "list")).toHaveLength(1);
});

test("after a silence watches are short, and one that only ever opens does not pass for healthy", async () => {
  const source = await started();
  const after = async (ms, error) => {
    await source.clock.advance(ms);
    source.end(error);
    await source.clock.advance(5_000);
    return [source.timeoutSeconds, source.informer.problem?.error.reason];
  };
  const silence = apiError(0, "Timeout");
  expect(await after(70_000, silence)).toEqual([35, undefined]);
  expect(await after(70_000, silence)).toEqual([35, "Timeout"]);
  const { since } = source.informer.problem;
  expect(await after(70_000, silence)).toEqual([35, "Timeout"]);
  expect(source.informer.problem.since).toBe(since);
  // A kind without bookmarks: each watch runs its course, and none is an error.
  expect(await after(35_000)).toEqual([35, undefined]);
  source.bookmark();
  expect((await after(35_000))[0]).toBeGreaterThanOrEqual(300);
});

test("a listener that throws, and an object that cannot be handled, harm nothing else", async () => {
  const source = scriptedInformer();
  const seen = [];
  source.informer.listeners.add({ onChange: () => expect.unreachable(), onState() {} });
  source.informer.listeners.add({
    onChange: ({ current }) => seen.push(current.name),
    onState() {},
  });
  source.informer.start();
  await source.clock.advance(0);
  source.frame("ADDED", { metadata: { name: "odd", ownerReferences: 7 } });
  source.put("fine");
  source.deliver();
  expect(seen).toEqual(["fine"]);
  expect(source.logs.problems().map(({ msg }) => msg)).toEqual([
    expect.stringMatching(/left out of the cache/),
    "A listener of the cache failed",
  ]);
});

test("however late the watch, reads are at least as new as our writes, which are then forgotten", async () => {
  const step = fc.record({
    action: fc.constantFrom("put", "put", "unselect", "remove", "deliver", "relist", "cut"),
    name: fc.constantFrom("a", "b"),
    isOurs: fc.boolean(),
    seenFirst: fc.boolean(),
  });
  await check(
    fc.asyncProperty(fc.array(step, { maxLength: 30, size: "max" }), async (steps) => {
      const source = await started({ labels: parseLabelSelector({ in: "yes" }) });
      const { informer, clock } = source;
      const [floor, deleted] = [new Map(), new Set()];
      for (const { action, name, isOurs, seenFirst } of steps) {
        if (action === "deliver") source.deliver(1);
        else if (action === "relist" || action === "cut") {
          source.end(action === "cut" ? apiError(0, "Unreachable") : apiError(410, "Expired"));
          await clock.advance(70_000);
        } else {
          const end = isOurs ? informer.beginWrite() : undefined;
          const object =
            action === "remove"
              ? source.remove(name)
              : source.put(name, {}, { labels: { in: action === "put" ? "yes" : "no" } });
          if (seenFirst) source.deliver();
          if (end && action === "remove") deleted.add(object?.metadata.uid);
          else if (end) floor.set(name, Number(object.metadata.resourceVersion));
          end?.([
            action === "remove"
              ? { type: "gone", key: { namespace: "n", name }, uid: object?.metadata.uid }
              : { type: "stored", object },
          ]);
          if (end && action === "put")
            expect(informer.latest.get(`n/${name}`).read()).toEqual(object);
        }
        const listed = informer.latest.find({});
        expect(listed.toSorted((a, b) => a.key.localeCompare(b.key))).toEqual(
          ["n/a", "n/b"].flatMap((key) => informer.latest.get(key) ?? []),
        );
        for (const entry of listed) {
          expect(Number(entry.resourceVersion)).toBeGreaterThanOrEqual(floor.get(entry.name) ?? 0);
          expect(deleted.has(entry.uid)).toBe(false);
        }
      }
      for (let watches = 0; watches < 2; watches++) {
        source.bookmark();
        source.end();
        await clock.advance(2_000);
      }
      expect(new Set(informer.latest.find({}).map((entry) => entry.read()))).toEqual(
        new Set(source.selected()),
      );
      expect(informer.latest.size).toBe(0);
    }),
    400,
  );
});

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
