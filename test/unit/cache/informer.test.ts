import { expect, test } from "vitest";
import { apiError, scriptedInformer } from "../../support/scripted-source.ts";
import { started } from "../../support/scripted-source.ts";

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
    const endedAt = source.clock.now();
    const calls = source.calls.length;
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
