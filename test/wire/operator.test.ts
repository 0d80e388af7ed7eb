import { createOperator } from "keelson";
import {
  ConfigMap,
  Deployment,
  Event,
  Namespace,
  ResourceQuota,
  Secret,
  Service,
} from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { parseAllDocuments } from "yaml";
import { z } from "zod";
import tenantOperator, { Tenant } from "../../examples/tenant/operator.ts";
import webAppOperator, { WebApp } from "../../examples/webapp/operator.ts";
import { aborted, deferred } from "../../src/base/index.ts";
import { controlled } from "../support/controlled.ts";
import { script } from "../support/processes.ts";
import { Widget } from "../support/widget.ts";
import { eventually, test } from "../support/world.ts";

const health = { port: 0, host: "127.0.0.1" };

async function probe(operator, path) {
  const response = await fetch(`http://127.0.0.1:${operator.inspect().ports.health}${path}`);
  return `${response.status} ${await response.text()}`;
}

/** Runs with a ServiceAccount that has the derived rules and nothing else. */
async function runConfined(w, operator, options = {}) {
  const token = await w.token(operator.name);
  await w.applyAll(operator.requirements({ namespace: w.ns, ...options }).rbac);
  const client = await w.open({ kubeconfig: w.kubeconfig({ user: { token } }) });
  const running = w.run(operator, { client, logger: w.logs.logger, ...options });
  await eventually(() =>
    expect(operator.inspect()).toMatchObject({ isReady: true, phase: "running" }),
  );
  return running;
}

test.concurrent(
  "the Tenant example works under exactly its derived rules, and never takes a namespace over",
  async ({ w }) => {
    const [name, squatter, plan] = [w.ns, `${w.ns}-taken`, `plan-${w.ns}`];
    await w.admin.create(Namespace, { metadata: { name: `tenant-${squatter}` } });
    const { stop } = await runConfined(w, tenantOperator, {
      leaderElection: true,
      statusMap: true,
    });
    for (const each of [name, squatter])
      await w.admin.create(Tenant, { metadata: { name: each }, spec: { plan: w.ns } });
    await eventually(async () =>
      expect(await w.kubectl(["describe", "tenant", name])).toMatch(
        /Warning +PlanMissing .* tenant-operator +There is no plan named/,
      ),
    );
    await w.admin.create(ConfigMap, {
      metadata: { namespace: "default", name: plan },
      data: { pods: "3" },
    });
    await eventually(async () =>
      expect(await w.kubectl(["get", "tenant", name])).toMatch(
        /NAME +READY .*\n\S+ +True +Provisioned/,
      ),
    );
    await w.admin.patch(
      ConfigMap,
      { namespace: "default", name: plan },
      { merge: { data: { pods: "4" } } },
    );
    await eventually(async () =>
      expect(
        (await w.admin.get(ResourceQuota, { namespace: `tenant-${name}`, name: "plan" })).spec.hard,
      ).toEqual({ pods: "4" }),
    );
    await eventually(async () =>
      expect(
        await w.admin.list(Event, {
          fields: { "involvedObject.name": squatter, reason: "ReconcileFailed" },
        }),
      ).toMatchObject([{ message: expect.stringContaining("OwnershipError") }]),
    );

    for (const each of [squatter, name]) await w.admin.delete(Tenant, { name: each });
    await eventually(
      async () => expect(await w.admin.get(Namespace, { name: `tenant-${name}` })).toBeUndefined(),
      120_000,
    );
    expect((await w.admin.get(Namespace, { name: `tenant-${squatter}` })).status.phase).toBe(
      "Active",
    );
    await stop();
    expect(w.logs.matching(/Event was dropped|left to expire/)).toEqual([]);
  },
);

test.concurrent(
  "the WebApp example rolls out, scales and cleans up under exactly its derived rules",
  async ({ w }) => {
    await runConfined(w, webAppOperator);
    await w.map("settings", { COLOR: "red" });
    await w.admin.create(WebApp, {
      metadata: w.key("shop"),
      spec: { image: "shop:1", config: "settings" },
    });
    const deployed = async () => (await w.admin.get(Deployment, w.key("shop"))).spec;
    const listed = async () =>
      (await w.admin.get(ConfigMap, { namespace: "default", name: "webapp-directory" })).data?.[
        `${w.ns}.shop`
      ];
    await eventually(async () => expect(await listed()).toBe(`http://shop.${w.ns}.svc`));
    const { annotations } = (await deployed()).template.metadata;
    await w.map("settings", { COLOR: "blue" });
    await eventually(async () =>
      expect((await deployed()).template.metadata.annotations).not.toEqual(annotations),
    );
    await w.kubectl(["scale", "webapp", "shop", "--replicas=0", "-n", w.ns]);
    await eventually(async () =>
      expect([
        (await deployed()).replicas,
        (await w.admin.get(WebApp, w.key("shop"))).status.conditions[0].status,
      ]).toEqual([0, "True"]),
    );
    await w.admin.delete(WebApp, w.key("shop"));
    await eventually(async () =>
      expect([
        await listed(),
        await w.admin.get(WebApp, w.key("shop")),
        await w.admin.get(Service, w.key("shop")),
      ]).toEqual([undefined, undefined, undefined]),
    );
  },
);

test.concurrent(
  "missing permissions are reported at once as YAML, cost readiness only, and heal",
  async ({ w }) => {
    const build = (reads) => {
      const [operator, runs] = [
        createOperator({ name: "a", namespaces: [w.ns], logger: w.logs.logger, health }),
        new Set(),
      ];
      operator.controller(Widget, { name: "fine", reconcile: () => void runs.add("fine") });
      operator.controller(Widget, {
        name: "denied",
        reads,
        reconcile: () => void runs.add("denied"),
      });
      return { operator, runs };
    };
    await w.widget("a");
    const kubeconfig = w.kubeconfig({ user: { token: await w.token("a") } });
    await w.applyAll(build([]).operator.requirements({ namespace: w.ns }).rbac);
    const { operator, runs } = build([Secret]);
    w.run(operator, { kubeconfig });
    await eventually(() =>
      expect([[...runs], operator.inspect().missingPermissions]).toEqual([
        ["fine"],
        [`list secrets in namespace ${w.ns}`, `watch secrets in namespace ${w.ns}`],
      ]),
    );
    expect(await probe(operator, "/readyz")).toMatch(
      /^503 \[-\]permissions failed: may not list secrets in namespace .*\n\[-\]cache\/denied\/secrets/,
    );
    expect(await probe(operator, "/healthz")).toBe("200 ok\n");

    const { msg } = w.logs.matching(/Apply this/).at(-1);
    expect(parseAllDocuments(msg)[0].toJS().rules).toEqual([
      { apiGroups: [""], resources: ["secrets"], verbs: ["list", "watch"] },
    ]);
    await w.kubectl(["apply", "-f", "-"], { input: msg });
    await eventually(async () =>
      expect([runs.size, await probe(operator, "/readyz")]).toEqual([2, "200 ok\n"]),
    );
    expect(await probe(operator, "/readyz?verbose")).toContain("[+]cache/denied/secrets ok");
  },
);

test.concurrent(
  "an outage costs readiness and not liveness; a stuck worker costs liveness",
  async ({ w }) => {
    const release = deferred();
    const { operator } = controlled(
      w,
      { timeoutMs: 20, reconcile: () => release.promise },
      { health: { ...health, staleAfterMs: 100, stuckAfterMs: 100 } },
    );
    const expectProbes = (ready, live) =>
      eventually(async () =>
        expect([await probe(operator, "/readyz"), await probe(operator, "/healthz")]).toEqual([
          expect.stringMatching(ready),
          expect.stringMatching(live),
        ]),
      );
    await expectProbes(/^200/, /^200/);
    const restore = w.proxy.inject({}, { type: "answer", code: 503 });
    w.proxy.cut();
    await expectProbes(/^503 .*widgets.* stale/, /^200/);
    restore();
    await w.widget("a");
    await expectProbes(/^200/, /^503 \[-\]workers\/widget failed/);
    release.resolve();
    await expectProbes(/^200/, /^200/);
  },
);

test.concurrent(
  "settings follow their map: a bad value keeps the last good one, and deletion restores the defaults",
  async ({ w }) => {
    await w.widget("a");
    const [operator, seen] = [w.operator(), []];
    const settings = operator.settings({
      name: "tuning",
      defaults: { limit: "1" },
      parse: z.object({ limit: z.coerce.number() }),
    });
    operator.controller(Widget, {
      reconcile: (_widget, ctx) => void seen.push(ctx.settings(settings).limit),
    });
    w.run(operator);
    await eventually(() => expect(seen).toEqual([1]));
    await w.map("tuning", { limit: "5" });
    await eventually(() => expect(seen).toEqual([1, 5]));
    await w.map("tuning", { limit: "many" });
    await eventually(async () =>
      expect(await w.events({ "involvedObject.name": "tuning" })).toMatchObject([
        {
          type: "Warning",
          reason: "InvalidSettings",
          message: expect.stringContaining("data.limit"),
        },
      ]),
    );
    expect(settings.current).toEqual({ limit: 5 });
    await w.admin.delete(ConfigMap, w.key("tuning"));
    await eventually(() => expect(seen).toEqual([1, 5, 1]));
  },
);

test.concurrent(
  "start-up fails on missing or bad settings, a failed task and a port in use",
  async ({ w }) => {
    await w.map("bad", { json: "{" });
    const start = (declare, options) => {
      const operator = w.operator(options);
      declare(operator);
      return w.run(operator).done;
    };
    await expect(
      start((operator) => operator.settings({ name: "missing", parse: Object })),
    ).rejects.toThrow(/missing: create the ConfigMap/);
    await expect(
      start((operator) =>
        operator.settings({ name: "bad", defaults: {}, parse: ({ json }) => JSON.parse(json) }),
      ),
    ).rejects.toThrow(/bad are not valid/);
    await expect(
      start((operator) =>
        operator.task({ name: "t", run: () => Promise.reject(new Error("broke")) }),
      ),
    ).rejects.toThrow("The task t failed: broke");
    await expect(
      start(() => {}, { health: { ...health, port: Number(new URL(w.proxy.url).port) } }),
    ).rejects.toThrow(/Choose another health port/);
    await eventually(() => expect(w.proxy.open()).toEqual([]));
  },
);

test.concurrent("the log level follows a map, overall and for each controller", async ({ w }) => {
  await w.widget("a");
  const operator = w.operator({ logLevel: "info", logLevelMap: { name: "logging" } });
  const levels = {};
  for (const name of ["one", "two"])
    operator.controller(Widget, {
      name,
      reconcile: (_widget, { log }) => ((levels[name] = log.level), { requeueAfterMs: 20 }),
    });
  w.run(operator);
  for (const [data, expected] of [
    [
      { level: "error", "level.two": "debug" },
      { one: "error", two: "debug" },
    ],
    [{}, { one: "info", two: "info" }],
  ]) {
    await w.map("logging", data);
    await eventually(() => expect(levels).toEqual(expected));
  }
  expect(new Set(w.logs.matching(/^Reconciled/).map(({ controller }) => controller))).toEqual(
    new Set(["two"]),
  );
});

test.concurrent(
  "the leader keeps the status map filled, with error classes and no error text",
  async ({ w }) => {
    await w.widget("a");
    const { stop } = controlled(
      w,
      { reconcile: () => Promise.reject(new SyntaxError("hunter2")) },
      { leaderElection: true, statusMap: { intervalMs: 50 } },
    );
    const described = () => w.kubectl(["describe", "configmap", "test-status", "-n", w.ns]);
    await eventually(async () =>
      expect(await described()).toMatch(
        /name: widget\s+state: running\s+queueDepth: 0[^]*lastError: SyntaxError[^]*objects: 1[^]*delivered: [1-9]/,
      ),
    );
    await stop();
    expect(await described()).toMatch(/^(?![^]*hunter2)[^]*state: stopped/);
  },
);

test.concurrent(
  "tasks and monitors start and stop in order around the Lease, and a running reconcile finishes",
  async ({ w }) => {
    await w.widget("a");
    const [order, finish] = [[], deferred()];
    const operator = w.operator({ leaderElection: true });
    const note = (what) =>
      order.push(`${what}${operator.inspect().leader.isLeader ? " as leader" : ""}`);
    for (const [name, leaderOnly] of [
      ["leader task", true],
      ["replica task", false],
    ]) {
      operator.task({
        name,
        leaderOnly,
        run: ({ signal }) => (
          note(`${name} starts`),
          aborted(signal).then(() => void note(`${name} stops`))
        ),
      });
    }
    const updates = [];
    operator.monitor(ConfigMap, { onUpdate: ({ type }) => void updates.push(type) });
    operator.controller(Widget, {
      reconcile: (_widget, ctx) => (
        note("run starts"),
        finish.promise.then(() => (ctx.setStatus({ note: "finished" }), void note("run ends")))
      ),
    });
    const { stop } = w.run(operator);
    await eventually(() => expect([order.length, updates]).toEqual([3, ["snapshot"]]));
    const stopped = stop();
    await w.widget("too-late");
    finish.resolve();
    await stopped;
    expect(order).toEqual([
      "replica task starts",
      ...[
        "leader task starts",
        "run starts",
        "leader task stops",
        "run ends",
        "replica task stops",
      ].map((step) => `${step} as leader`),
    ]);
    expect((await w.admin.get(Widget, w.key("a"))).status.note).toBe("finished");
    expect(
      (await w.events({ reason: "LeaderElection" }))
        .map(({ message }) => message.replace(/^\S+ /, ""))
        .toSorted(),
    ).toEqual(["became leader", "stopped leading"]);
  },
);

test.concurrent(
  "no timer outlives the stop, even that of a run which never ends",
  async ({ w }) => {
    await w.widget("a");
    const clock = new ManualClock();
    const { runs, stop } = controlled(w, { reconcile: () => new Promise(() => {}) }, { clock });
    await eventually(() => expect(runs).toHaveLength(1));
    const stopped = stop();
    await clock.advance(31_000);
    await stopped;
    expect(clock.pendingTimers).toBe(0);
  },
);

test.concurrent.for(["reachable", "frozen", "gone"])(
  "after a stop at any moment the process ends by itself, with the server %s",
  async (state, { w }) => {
    await w.widget("a");
    if (state === "frozen") w.proxy.inject({}, { type: "hold" });
    if (state === "gone") await w.proxy.stop();
    const program = `import { connect, createOperator } from "keelson";
    import { ConfigMap } from "keelson/kinds";
    const operator = createOperator({ name: "a", namespaces: ["${w.ns}"], logLevel: "silent", leaderElection: true, statusMap: true,
      logLevelMap: { name: "none" }, health: ${JSON.stringify(health)}, metrics: ${JSON.stringify(health)} });
    operator.controller(${JSON.stringify({ ...Widget, definition: undefined })}, { reconcile: (_, ctx) => (ctx.events.record({ reason: "A", message: "" }), { requeueAfterMs: 1e6 }) });
    operator.monitor(ConfigMap, { jq: ".data", leaderOnly: false, onUpdate() {} });
    for (const ms of [0, 1, 5, 20, 60, 150, 400, 1500]) await operator.run({ signal: AbortSignal.timeout(ms), client: ms % 20 ? await connect() : undefined });
    await new Promise((resolve) => setTimeout(resolve, 200));
    setImmediate(() => console.log(JSON.stringify(process.getActiveResourcesInfo().filter((type) => /TCP|Timeout/.test(type)))));`;
    expect(
      await w.launch(script(program), { env: { KUBECONFIG: w.proxy.kubeconfigPath } }).ended,
    ).toEqual({ code: 0, stdout: "[]\n", stderr: "" });
  },
);
