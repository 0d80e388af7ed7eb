import { monitor } from "keelson";
import { ComponentStatus, ConfigMap } from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { z } from "zod";
import { keelson } from "../../support/cli.ts";
import { uniqueResource } from "../../support/widget.ts";
import { eventually, test, times } from "../../support/world.ts";

function collect(w, kind, options) {
  const live = monitor(kind, { client: w.client, namespaces: [w.ns], ...options });
  const seen = [];
  const done = (async () => {
    for await (const { type, item, cause } of live)
      seen.push([type, item?.ref.name, cause].filter(Boolean).join(" "));
  })();
  w.defer(() => {
    void live.close();
    return done;
  });
  return {
    live,
    seen,
    sees: (...updates) => eventually(() => expect(seen).toEqual(["snapshot", ...updates])),
  };
}

test.concurrent("an object nested 3,000 deep is followed like any other", async ({ w }) => {
  const Thing = uniqueResource(z.looseObject({}));
  await installCrds(w.admin, [Thing]);
  const { sees } = collect(w, Thing, { select: ({ spec }) => spec });
  await sees();
  const nested = (leaf) => Array.from({ length: 3_000 }).reduce((inner) => [inner], leaf);
  await w.admin.create(Thing, { metadata: w.key("deep"), spec: { a: nested(1) } });
  await w.edit(Thing, "deep", { spec: { a: nested(2) } });
  await sees("added deep", "modified deep");
});

test.concurrent("a look-up that keeps failing holds up only its own deletion", async ({ w }) => {
  const labels = { ours: "yes" };
  for (const name of ["gone", "back"]) await w.map(name, {}, { labels });
  const { live, sees } = collect(w, ConfigMap, { labels });
  await sees();
  const lift = w.proxy.inject({ verb: "list" }, { type: "answer", code: 403 });
  await w.admin.delete(ConfigMap, w.key("gone"));
  await w.map("back");
  await w.map("new", {}, { labels });
  await sees("added new");
  expect(live.stats().watchErrors).toBeGreaterThan(0);
  await w.map("back", {}, { labels });
  await sees("added new", "deleted back out-of-scope", "added back");
  lift();
  await sees("added new", "deleted back out-of-scope", "added back", "deleted gone deleted");
});

test.concurrent(
  "a relist that changes nothing overflows nothing, and a suppressed change is logged",
  async ({ w }) => {
    const labels = { ours: "yes" };
    await times(600, (index) => w.map(`m${index}`, { a: "1" }, { labels }));
    const { live, sees } = collect(w, ConfigMap, {
      labels,
      keepObjects: false,
      maxBacklog: 5,
      select: ({ data }) => data.a,
    });
    await sees();
    const lists = w.proxy.requests(w.isFullList).length;
    await eventually(() => expect(w.proxy.open(w.isWatch)).toHaveLength(1));
    w.proxy.forceRelist();
    await eventually(() => expect(w.proxy.requests(w.isFullList).length).toBeGreaterThan(lists));
    await w.map("m0", { a: "1", b: "1" }, { labels });
    await w.map("m1", { a: "2" }, { labels });
    await sees("modified m1");
    expect(live.stats().overflows).toBe(0);
    expect(w.logs.matching(/suppressed: the filter gives the same/)).toMatchObject([
      { level: "debug", key: `${w.ns}/m0` },
    ]);
  },
);

test.concurrent("a bad jq filter among many stops a standby at its start", async ({ w }) => {
  const operator = w.operator({ leaderElection: true });
  for (let index = 0; index < 20; index++)
    operator.monitor(ConfigMap, {
      name: `m${index}`,
      jq: index === 17 ? ".a | | .b" : ".data",
      onUpdate() {},
    });
  await expect(w.run(operator).done).rejects.toThrow(/jq filter of the monitor m17 is not valid/);
  expect(w.proxy.requests({ resource: "leases" })).toEqual([]);
});

test.concurrent("a kind that lists without a resourceVersion gives its snapshot", async ({ w }) => {
  const run = keelson(w, ["watch", ComponentStatus.plural, "--once"]);
  expect((await run.ended).code).toBe(0);
  expect(run.json()[0].objects.length).toBeGreaterThan(0);
});

test.concurrent("keelson watch ends on SIGTERM although its reader has stalled", async ({ w }) => {
  const run = keelson(w, ["watch", "cm", "big"]);
  await eventually(() => expect(run.json()).toHaveLength(1));
  run.child.stdout.pause();
  for (let edit = 0; edit < 4; edit++) await w.map("big", { text: String(edit).repeat(900_000) });
  run.child.kill("SIGTERM");
  await eventually(() => expect(run.child.exitCode).toBe(0));
  run.child.stdout.resume();
});
