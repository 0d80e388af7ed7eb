import { monitor } from "keelson";
import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { Registry } from "prom-client";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { follow } from "../../support/follow.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

const filters = {
  select: { select: ({ data }) => JSON.parse(data.v) },
  jq: { jq: ".data.v | fromjson" },
};
const modes = Object.keys(filters).flatMap((filter) => [
  [filter, true],
  [filter, false],
]);

test.concurrent.for(modes)(
  "with %s and keepObjects %s, only changes of the value are delivered",
  async ([filter, keepObjects], { w }) => {
    for (const name of ["b", "a", "broken"])
      await w.map(name, { v: name === "broken" ? "{" : '{"x":1,"y":2}' });
    const registry = new Registry();
    const watching = follow(w, "CM", {
      ...filters[filter],
      keepObjects,
      name: "maps",
      metrics: { registry },
    });
    expect(() => watching.monitor.snapshot()).toThrow(/not synced/);
    await watching.expectLines("snapshot a b");
    const since = watching.monitor.stats();
    await w.map("a", { v: '{"y":2,"x":1}', other: "changed" });
    await w.map("b", { v: "7" });
    await w.map("b", { v: "{" });
    await watching.expectLines("snapshot a b", "modified b");
    expect(watching.monitor.snapshot()[0].object?.data.other).toBe(
      keepObjects ? "changed" : undefined,
    );
    for (const name of ["broken", "b", "a"]) await w.admin.delete(ConfigMap, w.key(name));
    await watching.expectLines("snapshot a b", "modified b", "deleted b", "deleted a");

    expect(watching.updates.slice(1, 3)).toMatchObject([
      {
        previous: { x: 1, y: 2 },
        item: { value: 7, ref: { apiVersion: "v1", kind: "ConfigMap", ...w.key("b") } },
      },
      { item: { value: 7 } },
    ]);
    expect(watching.monitor.stats({ since })).toMatchObject({
      count: 0,
      added: 0,
      modified: 1,
      suppressed: 2,
      deleted: 2,
      emptied: 1,
      filterErrors: 1,
    });
    expect(w.logs.problems().map(({ key }) => key)).toEqual([`${w.ns}/broken`, `${w.ns}/b`]);
    expect(await registry.metrics()).toMatch(
      /filter_duration_seconds_count\{monitor="maps"\} 6[^]*handling_duration_seconds_count\{monitor="maps"\} 4[^]*monitor_objects\{monitor="maps"\} 0[^]*watch_errors_total\{monitor="maps"\} 0/,
    );
  },
);

test.concurrent(
  "jq: no output is null, several are an array, and a filter that does not end is stopped",
  async ({ w }) => {
    expect(() => monitor(ConfigMap, { client: w.client, jq: ".a | | .b" })).toThrow(
      /syntax error.* line 1, column 6/,
    );
    expect(() => monitor(ConfigMap, { client: w.client, jq: "1)], x: [(2" })).toThrow(SyntaxError);
    for (const name of ["none", "two", "loops", "halts", "steals"]) await w.map(name);
    const jq =
      '.metadata.name | if . == "two" then 1, 2 elif . == "loops" then until(false; .) elif . == "halts" then halt elif . == "steals" then input else empty end # a comment';
    const { state, expectLines } = follow(w, ConfigMap, { jq, jqTimeoutMs: 8_000 });
    await expectLines("snapshot none two");
    expect(Object.fromEntries(state)).toEqual({ none: null, two: [1, 2] });
    expect(w.logs.matching(/loops: jq was stopped after/)).toHaveLength(1);
  },
);

test.concurrent("a filter's error about a Secret is withheld", async ({ w }) => {
  await w.admin.create(Secret, { metadata: w.key("a"), stringData: { v: "hunter2" } });
  await follow(w, Secret, { jq: ".data.v | @base64d | error" }).expectLines("snapshot");
  expect([w.logs.problems().length, JSON.stringify(w.logs.lines).includes("hunter2")]).toEqual([
    1,
    false,
  ]);
});

test.concurrent(
  "names, selectors, namespaces and types narrow it, and leaving a selector is no deletion",
  async ({ w }) => {
    const other = await w.namespace();
    const labels = { in: "yes" };
    for (const name of ["a", "b", "c", "d"]) await w.map(name, {}, { labels });
    await w.map("a", {}, { namespace: other, labels });
    const watching = follow(w, ConfigMap, {
      namespaces: [other, w.ns],
      names: ["a", "b", "c", "e"],
      labels,
      fields: "metadata.name!=c",
      types: ["deleted"],
    });
    await eventually(() =>
      expect(watching.updates[0].items.map(({ ref }) => `${ref.namespace} ${ref.name}`)).toEqual(
        [`${other} a`, `${w.ns} a`, `${w.ns} b`].toSorted(),
      ),
    );
    await w.map("e", {}, { labels });
    w.proxy.inject(({ verb, url }) => verb === "list" && !url.searchParams.has("labelSelector"), {
      type: "answer",
      code: 503,
      times: 1,
    });
    await w.map("a");
    await eventually(() => expect(watching.lines).toHaveLength(2));
    await w.admin.delete(ConfigMap, w.key("b"));
    await watching.expectLines(watching.lines[0], "out-of-scope a", "deleted b");
    await eventually(() => expect(watching.monitor.stats().count).toBe(2));
  },
);

test.concurrent(
  "namespaces are followed by label, however fast they toggle, and no watch is left over",
  async ({ w }) => {
    await w.map("a");
    const label = (value) =>
      w.admin.patch(
        Namespace,
        { name: w.ns },
        { merge: { metadata: { labels: { [w.ns]: value } } } },
      );
    const { expectLines, state, lines } = follow(w, ConfigMap, {
      namespaces: undefined,
      namespaceLabels: w.ns,
    });
    await expectLines("snapshot");
    await label("in");
    await expectLines("snapshot", "added a");
    await label(null);
    await expectLines("snapshot", "added a", "out-of-scope a");
    for (let toggle = 1; toggle <= 21; toggle++) await label(toggle % 2 ? "in" : null);
    await w.map("b");
    await eventually(() =>
      expect([
        [...state.keys()].toSorted(),
        w.proxy.open({ resource: "configmaps" }).length,
      ]).toEqual([["a", "b"], 1]),
    );
    await label(null);
    await eventually(() =>
      expect([state.size, w.proxy.open({ resource: "configmaps" })]).toEqual([0, []]),
    );
    expect(lines.filter((line) => line.startsWith("deleted"))).toEqual([]);
  },
);

test.concurrent(
  "monitors and controllers share a watch, and stopping one disturbs no other",
  async ({ w }) => {
    const stopping = new AbortController();
    const first = follow(w, Widget, { signal: stopping.signal });
    const second = follow(w, "widget");
    const { runs, stop } = controlled(w);
    await Promise.all([first, second].map(({ expectLines }) => expectLines("snapshot")));
    await w.widget("a");
    await eventually(() => expect(runs).toHaveLength(1));
    stopping.abort();
    await Promise.all([first.done, stop()]);
    await w.widget("b");
    await second.expectLines("snapshot", "added a", "added b");
    expect([w.proxy.requests(w.isFullList).length, w.proxy.open().length]).toEqual([1, 1]);
    await second.monitor.close();
    await eventually(() => expect(w.proxy.open()).toEqual([]));
  },
);

test.concurrent(
  "pause keeps the snapshot current, resume carries on, and overflow gives a new snapshot",
  async ({ w }) => {
    const { monitor: watching, expectLines } = follow(w, ConfigMap, { maxBacklog: 2 });
    const whilePaused = async (names, count) => {
      watching.pause();
      for (const name of names) await w.map(name);
      await eventually(() => expect(watching.snapshot()).toHaveLength(count));
      watching.resume();
    };
    await expectLines("snapshot");
    await whilePaused("ab", 2);
    await expectLines("snapshot", "added a", "added b");
    await whilePaused("cde", 5);
    await expectLines("snapshot", "added a", "added b", "snapshot a b c d e");
  },
);

test.concurrent("a failure to start reaches the consumer with its cause", async ({ w }) => {
  const client = await w.open({
    kubeconfig: w.kubeconfig({ user: { token: await w.token("lister") } }),
  });
  await expect(follow(w, "nonesuch").done).rejects.toThrow(/no kind named "nonesuch"/);
  await expect(follow(w, { ...Widget, plural: "nonesuches" }).done).rejects.toMatchObject({
    reason: "KindNotServed",
  });
  await expect(follow(w, ConfigMap, { fields: "data.x=1" }).done).rejects.toThrow(/data\.x/);
  await expect(follow(w, ConfigMap, { client }).done).rejects.toThrow(
    /Cannot list configmaps .*Forbidden/,
  );
  await w.kubectl(["create", "role", "lister", "--verb=list", "--resource=configmaps", "-n", w.ns]);
  await w.kubectl([
    "create",
    "rolebinding",
    "lister",
    "--role=lister",
    `--serviceaccount=${w.ns}:lister`,
    "-n",
    w.ns,
  ]);
  await eventually(() => client.list(ConfigMap, { namespace: w.ns }));
  await expect(follow(w, ConfigMap, { client }).done).rejects.toThrow(
    /Cannot watch configmaps .*Forbidden/,
  );
  expect(() => monitor(ConfigMap, { client, labels: "a in" })).toThrow(/label selector/);
});
