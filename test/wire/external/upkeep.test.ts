import { RetryableError, TerminalError } from "keelson";
import { ControllerRevision, Secret } from "keelson/kinds";
import { Registry } from "prom-client";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { script } from "../../support/processes.ts";
import {
  deleted,
  isReady,
  once,
  readyIs,
  recordSystem,
  runRecords,
  withRecords,
} from "../../support/records.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, isWrite, test, times } from "../../support/world.ts";

test.concurrent(
  "a poll repairs an edit and a deletion, and otherwise writes nothing",
  async ({ w }) => {
    const system = recordSystem();
    await w.widget("a");
    runRecords(w, system.type({ pollMs: 200 }));
    await isReady(w);
    const writes = w.proxy.requests(isWrite).length;
    await eventually(() => expect(system.calls("get").length).toBeGreaterThan(4));
    expect(w.proxy.requests(isWrite)).toHaveLength(writes);
    expect(system.calls("create", "update", "delete")).toHaveLength(1);

    system.records.get("id-1").value = "edited";
    await eventually(() => expect(system.values()).toEqual(["first"]));
    system.records.clear();
    await eventually(() => expect(system.ids()).toEqual(["id-2"]));
  },
);

test.concurrent(
  "after a restart, the first looks are spread out and write nothing",
  async ({ w }) => {
    const system = recordSystem();
    const type = system.type();
    await times(40, (index) => w.widget(`w${index}`));
    const first = runRecords(w, type);
    await times(40, (index) => isReady(w, w.key(`w${index}`)));
    await first.stop();
    const writes = w.proxy.requests(isWrite).length;
    const before = system.calls("get").length;

    runRecords(w, type);
    await eventually(() => expect(system.calls("get")).toHaveLength(before + 40));
    const looks = system.calls("get").slice(before);
    // Load can only stretch this.
    expect(looks.at(-1).at - looks[0].at).toBeGreaterThan(1_000);
    expect(w.proxy.requests(isWrite)).toHaveLength(writes);
  },
);

test.concurrent("a slow delete holds its owner and no worker", async ({ w }) => {
  const system = recordSystem();
  await w.widget("a");
  controlled(w, { ...withRecords(system.type()), concurrency: 1 });
  await isReady(w);
  system.records.get("id-1").isSlow = true;
  await w.admin.delete(Widget, w.key("a"));
  await readyIs(w, { message: expect.stringContaining("the deletion of example.com/record r0") });
  await w.widget("b");
  await isReady(w, w.key("b"));
  expect(system.calls("delete")).toHaveLength(1);
  expect(await w.admin.get(Widget, w.key("a"))).toBeDefined();

  system.records.delete("id-1");
  await deleted(w);
});

test.concurrent(
  "if the credentials have gone first, the status says so, and their return ends the wait",
  async ({ w }) => {
    const system = recordSystem();
    const login = { metadata: w.key("login"), stringData: { token: "t" } };
    const signIn = async (...given) =>
      (await given.at(-1).get(Secret, { name: "login" })).data.token;
    Object.assign(system.before, { create: signIn, get: signIn, delete: signIn });
    await w.admin.create(Secret, login);
    await w.widget("a");
    const { operator } = controlled(w, { ...withRecords(system.type()), reads: [Secret] });
    await isReady(w);
    await w.admin.delete(Secret, w.key("login"));
    await w.settled(operator);
    await w.admin.delete(Widget, w.key("a"));
    await readyIs(w, {
      reason: "CredentialsMissing",
      message: expect.stringContaining(`Secret ${w.ns}/login`),
    });

    await w.admin.create(Secret, login);
    await deleted(w);
    expect(system.ids()).toEqual([]);
  },
);

test.concurrent("an owner whose type a release has dropped is held, and says so", async ({ w }) => {
  const system = recordSystem();
  await w.widget("a");
  const first = runRecords(w, system.type());
  await isReady(w);
  await first.stop();
  await w.admin.delete(Widget, w.key("a"));
  const second = controlled(w, { manageReady: true });
  await readyIs(w, {
    reason: "HandlersMissing",
    message: expect.stringContaining("example.com/record"),
  });
  await second.stop();

  runRecords(w, system.type());
  await deleted(w);
  expect(system.ids()).toEqual([]);
});

test.concurrent(
  "all keys share the rate limit, and one that waits for it holds no worker",
  async ({ w }) => {
    const system = recordSystem();
    const type = system.type({ rateLimit: { qps: 2, burst: 1 } });
    await times(4, (index) => w.widget(`w${index}`, { size: 2 }));
    controlled(w, { ...withRecords(type), concurrency: 1 });
    await eventually(() => expect(system.ids()).not.toEqual([]));
    await times(4, (index) => isReady(w, w.key(`w${index}`)));
    const calls = system.calls("create", "get", "recover");
    expect(system.ids()).toHaveLength(8);
    expect(calls.length).toBeLessThanOrEqual(2 + (calls.at(-1).at - calls[0].at) / 500);
    expect(w.logs.problems()).toEqual([]);

    const slow = recordSystem().type({
      name: "example.com/slow",
      rateLimit: { qps: 0.001, burst: 1 },
    });
    const namespace = await w.namespace();
    controlled(w, { ...withRecords(slow), concurrency: 1 }, { namespaces: [namespace] });
    await w.widget("waits", { size: 3 }, { namespace });
    await w.widget("free", { size: 0 }, { namespace });
    await isReady(w, { namespace, name: "free" });
  },
);

test.concurrent(
  "retryAfterMs holds back the type's other calls, and is logged without a stack",
  async ({ w }) => {
    const system = recordSystem();
    system.before.create = once(() =>
      Promise.reject(new RetryableError("429", { retryAfterMs: 2_000 })),
    );
    await w.widget("a");
    runRecords(w, system.type());
    await eventually(() => expect(w.logs.problems()).not.toEqual([]));
    await w.widget("b");
    await Promise.all([isReady(w), isReady(w, w.key("b"))]);
    const [first, second] = system.calls("create", "get", "recover");
    expect(second.at - first.at).toBeGreaterThanOrEqual(1_990);
    expect(system.ids()).toHaveLength(2);
    expect(w.logs.problems().map(({ level, err }) => [level, err])).toEqual([["warn", undefined]]);
  },
);

test.concurrent(
  "calls show in explain, the page and metrics, and their values nowhere",
  async ({ w }) => {
    const system = recordSystem();
    const registry = new Registry();
    const type = system.type({
      recover: "retry",
      create: async (desired) => ({ ...system.add(desired), password: "hunter-found" }),
    });
    const reconcile = async ({ spec }, ctx) => {
      await ctx.manage(type, { value: `hunter-${spec.size}` }, { key: "www" });
    };
    const options = { owns: [type], manageReady: true, reconcile };
    const { operator } = controlled(w, options, { metrics: { registry }, debug: { port: 0 } });
    const shown = [];
    const look = async () => {
      const address = `http://127.0.0.1:${operator.inspect().ports.debug}/state?controller=widget&key=${w.ns}/a`;
      const page = await (await fetch(address)).json();
      shown.push(
        page,
        operator.explain(w.key("a")),
        (await w.admin.get(Widget, w.key("a"))).status,
      );
      return page.state.object;
    };
    await w.widget("a");
    await isReady(w);
    system.before.update = (found, desired) => {
      const quoted = `Cannot change ${found.value} to ${desired.value}`;
      throw desired.value === "hunter-2"
        ? new Error(quoted, { cause: desired })
        : new TerminalError(quoted);
    };
    for (const size of [2, 3]) {
      await w.edit(Widget, "a", { spec: { size } });
      await readyIs(w, { status: "False" });
      await look();
    }
    await readyIs(w, { message: "Cannot change [hidden] to [hidden]" });
    await w.settled(operator);

    expect((await look()).children.items).toMatchObject([
      { name: "example.com/record www", state: "exists" },
    ]);
    expect(operator.explain(w.key("a")).runs).toContainEqual(
      expect.objectContaining({
        reads: ["get example.com/record www"],
        writes: expect.arrayContaining([
          { verb: "update", object: "example.com/record www", paths: ["value"] },
        ]),
      }),
    );
    const metrics = await registry.metrics();
    expect(metrics).toMatch(
      /keelson_external_calls_total\{.*operation="create",result="success"\} 1/,
    );
    expect(metrics).toMatch(/keelson_external_call_duration_seconds_count\{.*operation="update"/);
    await eventually(async () => expect((await w.events()).length).toBeGreaterThan(1));
    const stored = await Promise.all(
      [Widget, ControllerRevision].map((kind) => w.admin.list(kind, { namespace: w.ns })),
    );
    expect(JSON.stringify([shown, stored, await w.events(), w.logs.lines, metrics])).not.toContain(
      "hunter",
    );
  },
);

test.concurrent("a request that is stored for a retry is encrypted", async ({ w }) => {
  const system = recordSystem();
  let stored;
  system.before.create = once(async () => {
    stored = Object.values((await w.admin.get(Widget, w.key("a"))).metadata.annotations).join();
  });
  await w.widget("a", { text: "hunter-two" });
  runRecords(w, system.type({ recover: "retry" }));
  await isReady(w);
  const [request] = JSON.parse(stored).externals[0].requests;
  expect(stored + atob(request)).not.toContain("hunter");
});

test.concurrent("a call is a span within its run", async ({ w }) => {
  await w.widget("a");
  const run = w.launch(
    script(`import { trace } from "@opentelemetry/api";
    import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
    import { createOperator, defineExternal } from "keelson";
    const exporter = new InMemorySpanExporter();
    const stopping = new AbortController();
    trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
    const type = defineExternal({ name: "example.com/record", create() { throw new Error("hunter") }, get() {}, delete() {}, recover: "ask" });
    const operator = createOperator({ name: "test", namespaces: ["${w.ns}"], stats: { report: () => stopping.abort() } });
    operator.controller(${JSON.stringify({ ...Widget, definition: undefined })}, { owns: [type], reconcile: (_, ctx) => ctx.manage(type, { value: "hunter" }) });
    await operator.run({ signal: stopping.signal });
    const spans = exporter.getFinishedSpans();
    console.log(JSON.stringify(spans.map(({ name, attributes, status, events, parentSpanContext }) => ({ name, attributes, status, events, hasParent: !!parentSpanContext }))));`),
  );
  const { stdout, stderr } = await run.ended;
  expect(run.json()[0], stderr).toContainEqual(
    expect.objectContaining({
      name: "create example.com/record",
      hasParent: true,
      status: { code: 2 },
    }),
  );
  expect(stdout + stderr).not.toContain("hunter");
});

test.concurrent("the operation that an update gives is not taken for the child", async ({ w }) => {
  const system = recordSystem();
  const update = ({ id }, desired) => {
    Object.assign(system.records.get(id), desired);
    return { id: "operation-1", state: "done" };
  };
  await w.widget("a");
  runRecords(w, system.type({ update }));
  await isReady(w);
  await w.edit(Widget, "a", { spec: { text: "second" } });
  await isReady(w);
  await deleted(w);
  expect(system.ids()).toEqual([]);
});

test.concurrent("an adopted child that an update replaces is still kept", async ({ w }) => {
  const system = recordSystem();
  const update = ({ id }, desired) => system.records.delete(id) && system.add(desired);
  await w.widget("a");
  runRecords(w, system.type({ update }), { adopt: system.add({ value: "old" }).id });
  await isReady(w);
  await deleted(w);
  expect(system.ids()).toEqual(["id-2"]);
});

test.concurrent("polls go on after a TerminalError, and see the edit undone", async ({ w }) => {
  const system = recordSystem();
  await w.widget("a");
  runRecords(w, system.type({ update: undefined, pollMs: 200 }));
  await isReady(w);
  system.records.get("id-1").value = "edited";
  await readyIs(w, { reason: "ChildImmutable" });
  const looks = system.calls("get").length;
  await eventually(() => expect(system.calls("get").length).toBeGreaterThan(looks + 2));
  system.records.get("id-1").value = "first";
  await isReady(w);
});

test.concurrent("a child can be adopted after its create was turned down", async ({ w }) => {
  const system = recordSystem();
  system.before.create = () => Promise.reject(new TerminalError("It exists", { reason: "Taken" }));
  const type = system.type();
  await w.widget("a");
  controlled(w, {
    ...withRecords(type),
    async reconcile({ spec }, ctx) {
      await ctx.manage(type, { value: "first" }, { adopt: spec.text });
    },
  });
  await readyIs(w, { reason: "Taken" });
  await w.edit(Widget, "a", { spec: { text: system.add({ value: "old" }).id } });
  await isReady(w);
  expect(system.values()).toEqual(["first"]);
});

test.concurrent("creates side by side leave room for their IDs, however long", async ({ w }) => {
  const made = new Set();
  const type = recordSystem().type({
    create(desired, { token }) {
      const id = token.repeat(32);
      made.add(id);
      return { ...desired, id };
    },
    get: (id) => (made.has(id) ? { id } : undefined),
    delete: (id) => made.delete(id),
    recover: "ask",
  });
  await w.widget("a");
  controlled(w, {
    ...withRecords(type),
    async reconcile(_, ctx) {
      const keys = Array.from({ length: 150 }, (__, index) => `r${index}`);
      await Promise.all(keys.map((key) => ctx.manage(type, {}, { key })));
    },
  });
  await readyIs(w, { reason: "InventoryTooLarge" });
  const { annotations } = (await w.admin.get(Widget, w.key("a"))).metadata;
  const stored = JSON.stringify(annotations);
  expect(made.size).toBeGreaterThan(50);
  expect([...made].filter((id) => !stored.includes(id))).toEqual([]);
});

test.concurrent(
  '"retry" comes back to the first request if the system objects to the second',
  async ({ w }) => {
    const system = recordSystem();
    const sent = [];
    const create = async (desired) => {
      sent.push(desired.value);
      if (desired.value === "second") throw new TerminalError("The key was used for other values");
      if (sent.includes("second")) return system.add(desired);
      throw new Error("socket hang up");
    };
    await w.widget("a");
    runRecords(w, system.type({ create, recover: "retry" }));
    await eventually(() => expect(sent).toContain("first"));
    await w.edit(Widget, "a", { spec: { text: "second" } });
    await isReady(w);
    expect(system.values()).toEqual(["second"]);
  },
);

test.concurrent(
  "a child that goes before get has ever shown it is made again, with no poll",
  async ({ w }) => {
    const system = recordSystem();
    system.after.create = once(() => system.records.clear());
    await w.widget("a");
    runRecords(w, system.type({ pollMs: 0, visibleWithinMs: 3_000 }));
    await isReady(w);
    await w.edit(Widget, "a", { metadata: { labels: { again: "1" } } });
    await eventually(() => expect(system.ids()).toEqual(["id-2"]));
  },
);

test.concurrent(
  "Ready names the call in which a handler has thrown, and not the error's text",
  async ({ w }) => {
    const system = recordSystem();
    await w.widget("a");
    const { handle } = runRecords(w, system.type());
    await isReady(w);
    system.before.get = () => Promise.reject(new TypeError("fetch failed"));
    handle.enqueue(w.key("a"));
    await readyIs(w, {
      reason: "ReconcileFailed",
      message:
        "The run failed with TypeError, in the get of example.com/record r0. The operator's log has the details",
    });
  },
);
