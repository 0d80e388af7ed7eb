import { cpSync, readdirSync } from "node:fs";
import { createEventPipeline } from "keelson";
import { APIService, ConfigMap, Deployment } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { compact } from "../../support/etcd.ts";
import { follow } from "../../support/follow.ts";
import { ownWorld } from "../../support/own-plane.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, isStreamingList, times } from "../../support/world.ts";

function withServer(flags, tests) {
  describe.concurrent(flags.join(" "), () => {
    let w;
    beforeAll(async () => void (w = await ownWorld({ apiServerFlags: flags })));
    afterAll(() => w.end());
    for (const [name, body] of Object.entries(tests)) test.sequential(name, () => body(w));
  });
}

// Kubernetes 1.30 streams lists only when it is asked to.
withServer(["--watch-cache=false", "--feature-gates=WatchList=true"], {
  async "a streaming list goes on as the watch, shows nothing before its end, and follows a compaction"(
    w,
  ) {
    for (const name of "ab") await w.map(name, { text: "é😀".repeat(500) });
    w.proxy.inject({ verb: "watch" }, { type: "rechunk", bytes: 97 });
    const resume = w.proxy.inject(isStreamingList, { type: "stall", afterBytes: 4_000, times: 1 });
    const { expectLines, monitor, state } = follow(w, ConfigMap, {
      select: ({ data }) => data?.text,
    });
    await eventually(() => expect(w.proxy.open()).toHaveLength(1));
    await w.admin.list(ConfigMap);
    expect(() => monitor.snapshot()).toThrow(/not synced/);
    resume();
    await expectLines("snapshot a b");
    await w.map("c");
    await expectLines("snapshot a b", "added c");
    expect([state.get("a"), w.proxy.requests().map(isStreamingList)]).toEqual([
      "é😀".repeat(500),
      [true],
    ]);

    w.proxy.freeze();
    await w.admin.delete(ConfigMap, w.key("a"));
    await w.map("d");
    await compact(w.servers);
    w.proxy.cut();
    await expectLines("snapshot a b", "added c", "deleted a", "added d");
    expect(w.proxy.requests({ verb: "watch" }).map(isStreamingList)).toEqual([true, false, true]);
    await monitor.close();
  },

  async "after an etcd restore the caches converge, and no read waits for a version that is gone"(
    w,
  ) {
    const data = w.servers.path(
      readdirSync(w.servers.path(".")).findLast((name) => /^etcd-\d$/.test(name)),
    );
    await w.widget("a");
    await w.servers.kill("etcd");
    cpSync(data, w.servers.path("backup"), { recursive: true });
    w.servers.startEtcd(data.split("/").at(-1));
    await w.control.restartApiServer();
    let listed;
    const { operator } = controlled(w, {
      owns: [ConfigMap],
      async reconcile(_widget, ctx) {
        await ctx.apply(ConfigMap, { metadata: { name: "child" } });
        listed = (await ctx.list(ConfigMap, { labels: "era" })).map(
          ({ metadata }) => metadata.name,
        );
      },
    });
    const { state } = follow(w, ConfigMap, { labels: "era", keepObjects: false });
    await times(200, (index) => w.map(`lost-${index}`, {}, { labels: { era: "lost" } }));
    await eventually(() => expect([listed?.length, state.size]).toEqual([200, 200]));

    await w.control.stopApiServer();
    await w.servers.kill("etcd");
    w.servers.startEtcd("backup");
    await w.control.restartApiServer();
    await w.map("after", {}, { labels: { era: "restored" } });
    await eventually(() => expect([listed, [...state.keys()]]).toEqual([["after"], ["after"]]));
    await eventually(async () =>
      expect(await w.admin.get(ConfigMap, w.key("child"))).toBeDefined(),
    );
    await w.settled(operator);
  },
});

withServer(["--feature-gates=WatchList=false"], {
  async "without streaming lists, an informer lists once in pages and watches from that version"(
    w,
  ) {
    const { metadata } = await w.map("a");
    const { expectLines, monitor } = follow(w, ConfigMap);
    await expectLines("snapshot a");
    await eventually(() =>
      expect(w.proxy.requests().map(({ verb }) => verb)).toEqual(["watch", "list", "watch"]),
    );
    const query = w.proxy.requests()[2].url.searchParams;
    expect([
      Number(query.get("resourceVersion")) >= Number(metadata.resourceVersion),
      query.get("allowWatchBookmarks"),
    ]).toEqual([true, "true"]);
    await monitor.close();
  },

  async "an operator, a monitor and Events outlast an API server that is dead for 20 s"(w) {
    const clock = new ManualClock();
    const client = await w.open({ kubeconfig: w.kubeconfig(), clock });
    const { operator, stored } = controlled(
      w,
      { reconcile: (_widget, ctx) => ctx.setStatus({ note: "seen" }) },
      { client },
    );
    const { expectLines } = follow(w, Widget, { client, types: ["added"] });
    const events = createEventPipeline({ client });
    await Promise.all([w.settled(operator), expectLines("snapshot")]);
    await w.control.stopApiServer();
    events
      .recorder({ component: "a" })
      .about({ apiVersion: "v1", kind: "Pod", ...w.key("a"), uid: "a" })
      .record({ reason: "DuringOutage", message: "" });
    let refused = 0;
    client.connection.observers.add(({ code }) => (refused += Number(code === 0)));
    // The clock runs at twenty times the speed, and requests still get time to be refused.
    await eventually(async () => {
      await clock.advance(500);
      expect([clock.now() >= 20_000, refused > 5]).toEqual([true, true]);
    });
    await w.control.restartApiServer();
    await clock.advance(10_000);
    const ticking = setInterval(() => void clock.advance(25), 25);
    w.defer(() => clearInterval(ticking));
    await eventually(() => w.widget("a"));
    await eventually(async () => expect((await stored("a")).status).toEqual({ note: "seen" }));
    await expectLines("snapshot", "added a");
    expect(await events.close()).toMatchObject({ delivered: 1, dropped: 0 });
  },

  async "start-up and discovery work while an unrelated APIService is unavailable"(w) {
    const spec = {
      group: "broken.example.com",
      version: "v1",
      groupPriorityMinimum: 1,
      versionPriority: 1,
      service: { ...w.key("missing"), port: 443 },
    };
    await w.admin.create(APIService, { metadata: { name: "v1.broken.example.com" }, spec });
    await eventually(() =>
      expect(w.admin.resolveKind("nonesuch")).rejects.toThrow(
        /did not answer: broken.example.com\/v1/,
      ),
    );
    // Servers before 1.30 have only one document for each group, which is asked for next.
    const legacy = await w.kubectl(["get", "--raw", "/apis"]);
    w.proxy.inject(({ url }) => url.pathname === "/apis", {
      type: "answer",
      code: 200,
      body: legacy,
    });
    for (const client of [w.admin, w.client])
      expect(await client.resolveKind("deploy")).toEqual(Deployment);
    await w.settled(controlled(w).operator);
  },
});
