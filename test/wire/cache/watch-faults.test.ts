import { randomBytes } from "node:crypto";
import { ConfigMap } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { follow } from "../../support/follow.ts";
import { health } from "../../support/probe.ts";
import { eventually, isResumed, isStreamingList, test, times } from "../../support/world.ts";

const watching = (w) => eventually(() => expect(w.proxy.open(w.isWatch)).toHaveLength(1));
/** Makes the server look like one without streaming lists, whichever it is. */
const listInPages = (w) => w.proxy.inject(isStreamingList, { type: "answer", code: 422 });

test.concurrent(
  "a frozen connection is noticed, counted and replaced; so is a list frozen mid-body",
  async ({ w }) => {
    const client = await w.open({
      kubeconfig: w.proxy.kubeconfigPath,
      watchIdleMs: 1_500,
      timeoutMs: 1_500,
    });
    await w.widget("a");
    w.proxy.inject(w.isFullList, { type: "stall", afterBytes: 200, times: 1 });
    const { runs } = controlled(w, {}, { client });
    const { monitor, state } = follow(w, "widget", { client });
    await eventually(() => expect([runs.length, state.size]).toEqual([1, 1]));
    await watching(w);
    expect(w.proxy.requests(w.isFullList).length).toBeGreaterThan(1);
    const since = monitor.stats();
    w.proxy.freeze();
    await w.widget("b");
    await eventually(() => expect([runs.length, state.size]).toEqual([2, 2]));
    expect(monitor.stats({ since }).watchErrors).toBeGreaterThan(0);
  },
);

test.concurrent(
  "behind a proxy that lets watches open and passes none of their bytes, the operator is not ready",
  async ({ w }) => {
    const client = await w.open({ kubeconfig: w.proxy.kubeconfigPath, watchIdleMs: 2_000 });
    const lift = w.proxy.inject(w.isWatch, { type: "stall", afterBytes: 0 });
    const { operator, runs } = controlled(
      w,
      {},
      { client, health: { ...health, staleAfterMs: 6_000 } },
    );
    // A streaming list gets no bytes either, so the cache has fallen back to pages by now.
    await eventually(() => expect(w.proxy.open(isResumed)).toHaveLength(1));
    await w.widget("a");
    await eventually(() =>
      expect(operator.inspect()).toMatchObject({ isReady: false, caches: [{ state: "stale" }] }),
    );
    lift();
    await eventually(() => expect([runs.length, operator.inspect().isReady]).toEqual([1, true]));
  },
);

test.concurrent(
  "a watch that is only quiet is no warning, and one that stays silent is",
  async ({ w }) => {
    const client = await w.open({ kubeconfig: w.proxy.kubeconfigPath, watchIdleMs: 4_000 });
    const { monitor, expectLines } = follow(w, ConfigMap, { client, names: ["a"] });
    await expectLines("snapshot");
    // A watch that is frozen before its response has begun is a real fault, so let a change pass first.
    await w.map("a", { is: "first" });
    await expectLines("snapshot", "added a");
    w.proxy.freeze({ verb: "watch" });
    // The third watch follows one that ran its course.
    await eventually(() => expect(w.proxy.requests(w.isWatch).length).toBeGreaterThan(2));
    expect([monitor.stats().watchErrors > 0, w.logs.problems()]).toEqual([true, []]);
    w.proxy.inject(isResumed, { type: "stall", afterBytes: 0 });
    const before = w.proxy.requests(isResumed).length;
    await eventually(() => expect(w.proxy.requests(isResumed).length).toBeGreaterThan(before));
    await w.map("a");
    await eventually(() =>
      expect(w.logs.matching(/watch will be retried.*Timeout/)).toHaveLength(1),
    );
  },
);

test.concurrent("the request timeout does not touch a watch, busy or quiet", async ({ w }) => {
  const clock = new ManualClock();
  const client = await w.open({ kubeconfig: w.proxy.kubeconfigPath, timeoutMs: 2_000, clock });
  const { lines, monitor, expectLines } = follow(w, ConfigMap, { client });
  await expectLines("snapshot");
  await watching(w);
  const requests = w.proxy.requests().length;
  const since = monitor.stats();
  for (let index = 0; index < 20; index++) {
    await w.map("a", { index: `${index}` });
    await eventually(() => expect(lines).toHaveLength(index + 2));
    await clock.advance(500);
  }
  await clock.advance(60_000);
  await w.map("a");
  await eventually(() => expect(lines).toHaveLength(22));
  expect([w.proxy.requests().length, monitor.stats({ since }).watchErrors]).toEqual([requests, 0]);
});

test.concurrent.for(["inside the stream", "as the HTTP status"])(
  "a 410 %s causes one relist and one watch",
  async (how, { w }) => {
    const { expectLines } = follow(w, ConfigMap);
    await expectLines("snapshot");
    await watching(w);
    const before = w.proxy.requests().length;
    if (how === "inside the stream") w.proxy.forceRelist();
    else {
      w.proxy.inject({ verb: "watch" }, { type: "answer", code: 410, times: 1 });
      w.proxy.cut();
    }
    await eventually(() => expect(w.proxy.requests(w.isFullList)).toHaveLength(2));
    await w.map("a");
    await expectLines("snapshot", "added a");
    await watching(w);
    expect(
      w.proxy
        .requests()
        .slice(before + (how === "inside the stream" ? 0 : 2))
        .map(({ verb }) => verb),
    ).toEqual(w.plane.streams ? ["watch"] : ["list", "watch"]);
    expect(w.logs.problems().length).toBeLessThanOrEqual(how === "inside the stream" ? 0 : 1);
  },
);

test.concurrent(
  "a cache large enough for a dictionary equals the server, and a relist changes nothing",
  async ({ w }) => {
    const dataOf = (index, round) => ({
      shared: `${index % 7} "é\\ 漢`.repeat(200),
      own: `${index} ${round}`,
    });
    await times(400, (index) => w.map(`m${index}`, dataOf(index, 0)));
    const { monitor, lines, expectLines } = follow(w, ConfigMap);
    await eventually(() => expect(lines).toHaveLength(1));
    await times(50, (index) => w.map(`m${index}`, dataOf(index, 1)));
    await eventually(() => expect(lines).toHaveLength(51));
    const before = [...lines];
    w.proxy.forceRelist();
    await eventually(() => expect(w.proxy.requests(w.isFullList)).toHaveLength(2));
    await watching(w);
    await w.map("last");
    await expectLines(...before, "added last");
    const byName = (objects) => new Map(objects.map((each) => [each.metadata.name, each]));
    const stored = await w.admin.list(ConfigMap, { namespace: w.ns });
    for (const { metadata } of stored) delete metadata.managedFields;
    expect(byName(monitor.snapshot().map(({ object }) => object))).toEqual(byName(stored));
  },
);

test.concurrent(
  "watches that end at once are retried ever more slowly, without a relist",
  async ({ w }) => {
    w.proxy.inject(isResumed, { type: "answer", code: 200, body: "", times: 4 });
    listInPages(w);
    follow(w, ConfigMap);
    await eventually(() => expect(w.proxy.requests(isResumed)).toHaveLength(5));
    const at = w.proxy.requests(isResumed).map((request) => request.at);
    for (const index of [1, 2, 3, 4])
      expect(at[index] - at[index - 1]).toBeGreaterThan(99 * 2 ** index);
    expect(w.proxy.requests({ verb: "list" })).toHaveLength(1);
  },
);

test.concurrent(
  "a relist whose second page is throttled and then expires infers nothing from its part",
  async ({ w }) => {
    await times(520, (index) => w.map(`m${index}`));
    listInPages(w);
    const { lines, state } = follow(w, ConfigMap);
    await eventually(() => expect(w.proxy.open(isResumed)).toHaveLength(1));
    const isSecondPage = ({ url }) => url.searchParams.has("continue");
    let answered = 0;
    w.proxy.inject((request) => isSecondPage(request) && ++answered <= 3, {
      type: "answer",
      code: 429,
      headers: { "retry-after": "1" },
    });
    w.proxy.inject((request) => isSecondPage(request) && answered === 4, {
      type: "answer",
      code: 410,
    });
    w.proxy.forceRelist();
    await eventually(() => expect(answered).toBeGreaterThan(0));
    await w.map("new");
    await w.admin.delete(ConfigMap, w.key("m0"));
    await eventually(() =>
      expect([lines.slice(1).toSorted(), state.size]).toEqual([["added new", "deleted m0"], 520]),
    );
    const at = w.proxy
      .requests(isSecondPage)
      .slice(1)
      .map((request) => request.at);
    expect([at[3] - at[0] > 2_990, at.length]).toEqual([true, 5]);
  },
);

test.concurrent.for([true, false])(
  "an object that came and went behind a stalled consumer leaves no ghost (keepObjects %s)",
  async (keepObjects, { w }) => {
    const { monitor, expectLines } = follow(w, ConfigMap, { keepObjects });
    await expectLines("snapshot");
    monitor.pause();
    await w.map("x");
    await eventually(() => expect(monitor.snapshot()).toHaveLength(1));
    w.proxy.freeze({ verb: "watch" });
    await w.admin.delete(ConfigMap, w.key("x"));
    w.proxy.forceRelist();
    await eventually(() => expect(monitor.snapshot()).toEqual([]));
    monitor.resume();
    await expectLines("snapshot", "added x", "deleted x");
  },
);

test.concurrent("a list that is cut half way infers nothing from its part", async ({ w }) => {
  await times(40, (index) => w.map(`m${index}`, { text: randomBytes(4_000).toString("hex") }));
  const { lines, state } = follow(w, ConfigMap);
  await eventually(() => expect(state.size).toBe(40));
  await watching(w);
  w.proxy.inject(w.isFullList, { type: "stall", afterBytes: 80_000, times: 1 });
  w.proxy.forceRelist();
  await eventually(() => expect(w.proxy.requests(w.isFullList)).toHaveLength(2));
  await w.admin.delete(ConfigMap, w.key("m0"));
  w.proxy.cut();
  await eventually(() => expect([lines.slice(1), state.size]).toEqual([["deleted m0"], 39]));
});

test.concurrent("a gateway's 404 is not taken for a deleted kind", async ({ w }) => {
  await w.map("a");
  const { expectLines } = follow(w, ConfigMap);
  await expectLines("snapshot a");
  await watching(w);
  w.proxy.inject({}, { type: "answer", code: 404, body: "no route", times: 5 });
  w.proxy.cut();
  await w.map("b");
  await expectLines("snapshot a", "added b");
});

test.concurrent("a monitor of a named kind outlasts a failure of discovery", async ({ w }) => {
  w.proxy.inject({ resource: "" }, { type: "answer", code: 503, times: 3 });
  await follow(w, "cm").expectLines("snapshot");
});
