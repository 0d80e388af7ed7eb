import { execFileSync } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { monitor } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { eventually, test, times } from "../../support/world.ts";

test.concurrent("a login may take longer than the request timeout", async ({ w }) => {
  const apiVersion = "client.authentication.k8s.io/v1beta1";
  const clock = new ManualClock();
  const pipe = join(w.folder, "pipe");
  execFileSync("mkfifo", [pipe]);
  const user = { exec: { apiVersion, command: "cat", args: [pipe] } };
  const client = await w.open({ kubeconfig: w.kubeconfig({ user }), clock });
  const reading = client.get(ConfigMap, w.key("a"));
  await clock.advance(120_000);
  await writeFile(pipe, JSON.stringify({ apiVersion, status: w.adminUser }));
  expect(await reading).toBeUndefined();
});

test.concurrent("deleteAll succeeds although its response is over 32 MiB", async ({ w }) => {
  const labels = { big: "yes" };
  await times(36, (index) => w.map(`m${index}`, { text: "x".repeat(1e6) }, { labels }));
  await w.client.deleteAll(ConfigMap, { namespace: w.ns, labels });
  expect(await w.admin.list(ConfigMap, { namespace: w.ns, labels })).toEqual([]);
});

test.concurrent("a load balancer's cut of an open watch is no fault", async ({ w }) => {
  const live = monitor(ConfigMap, { client: w.client, namespaces: [w.ns], names: ["a"] });
  w.defer(() => live.close());
  await eventually(() => expect(live.snapshot()).toEqual([]));
  for (const count of [1, 0]) {
    await (count ? w.map("a") : w.admin.delete(ConfigMap, w.key("a")));
    await eventually(() => expect(live.snapshot()).toHaveLength(count));
    if (count) w.proxy.cut({ verb: "watch" });
  }
  expect([live.stats().watchErrors, w.logs.problems()]).toEqual([0, []]);
});

test.concurrent(
  "searches for objects out of scope do not pile up behind one that hangs",
  async ({ w }) => {
    await w.widget("a", {}, { labels: { ours: "yes" } });
    const isSearch = ({ verb, resource, url }) =>
      verb === "list" && resource === "widgets" && !url.searchParams.has("labelSelector");
    w.proxy.inject(isSearch, { type: "hold" });
    const { runs } = controlled(w, {
      labels: { ours: "yes" },
      resyncMs: 50,
      finalizer: { name: "example.com/ours", cleanUp() {} },
    });
    await eventually(() =>
      expect([runs.length > 5, w.proxy.requests(isSearch).length]).toEqual([true, 1]),
    );
  },
);
