import { ConfigMap } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { aborted, deferred } from "../../../src/base/waiting.ts";
import { controlled } from "../../support/controlled.ts";
import { health } from "../../support/probe.ts";
import { script } from "../../support/processes.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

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

test.concurrent(
  "tasks and monitors start and stop in order around the Lease, and a running reconcile finishes",
  async ({ w }) => {
    await w.widget("a");
    const order = [];
    const finish = deferred();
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
        run: ({ signal }) => {
          note(`${name} starts`);
          return aborted(signal).then(() => void note(`${name} stops`));
        },
      });
    }
    const updates = [];
    operator.monitor(ConfigMap, { onUpdate: ({ type }) => void updates.push(type) });
    operator.controller(Widget, {
      reconcile: (_widget, ctx) => {
        note("run starts");
        return finish.promise.then(() => {
          ctx.setStatus({ note: "finished" });
          return void note("run ends");
        });
      },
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

test.concurrent.for(["frozen", "gone"])(
  "a leader with an Event to write stops when the server is %s, closes its endpoints last, and ends",
  async (state, { w }) => {
    const program = `import { once } from "node:events";
    import { createOperator, shutdownSignal } from "keelson";
    const operator = createOperator({ name: "a", namespaces: ["${w.ns}"], leaderElection: true, health: ${JSON.stringify(health)} });
    operator.task({ name: "t", async run({ signal, events }) {
      console.log(operator.inspect().ports.health);
      await once(signal, "abort");
      events.about({ apiVersion: "v1", kind: "Pod", namespace: "${w.ns}", name: "a", uid: "a" }).record({ reason: "Late", message: "" });
      console.log("0");
    } });
    await operator.run({ signal: shutdownSignal() });`;
    const run = w.launch(script(program), { env: { KUBECONFIG: w.proxy.kubeconfigPath } });
    await eventually(() => expect(run.json()).toHaveLength(1));
    if (state === "frozen") w.proxy.inject({}, { type: "hold" });
    else await w.proxy.stop();
    run.child.kill("SIGTERM");
    await eventually(() => expect(run.json()).toHaveLength(2));
    const ready = await fetch(`http://127.0.0.1:${run.json()[0]}/readyz`);
    expect(await ready.text()).toContain("[-]started failed: stopping");
    expect(await run.ended).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/The Lease is left to expire[^]*An Event was dropped/),
    });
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
