import fc from "fast-check";
import { createEventPipeline } from "keelson";
import { ClusterRole, ConfigMap, EventsV1Event, Namespace, Role } from "keelson/kinds";
import { Registry } from "prom-client";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { script } from "../../support/processes.ts";
import { anyText, check } from "../../support/property.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test, times } from "../../support/world.ts";
import { pipeline } from "../../support/pipeline.ts";

test.concurrent(
  "a pipeline on a run's client shows its Events in the run's cache at once",
  async ({ w }) => {
    w.proxy.inject({ verb: "watch", resource: "events" }, { type: "stall", afterBytes: 0 });
    w.proxy.inject(
      ({ verb, url }) => verb === "watch" && url.searchParams.has("sendInitialEvents"),
      { type: "answer", code: 422 },
    );
    await w.widget("a");
    let seen;
    controlled(w, {
      reads: [EventsV1Event],
      async reconcile(_widget, ctx) {
        const { events, record } = pipeline(w, { client: ctx.client });
        record();
        await events.close();
        seen ??= (await ctx.list(EventsV1Event)).map(({ reason }) => reason);
      },
    });
    await eventually(() => expect(seen).toEqual(["Done"]));
  },
);

test.concurrent(
  "whatever the subject and the text, the server accepts the Event and both APIs agree",
  async ({ w }) => {
    const { events, record } = pipeline(w);
    const name = fc.oneof(
      fc.string({
        unit: fc.constantFrom("a", "Z", ".", "-", ":", "é", "😀", "_"),
        minLength: 1,
        maxLength: 300,
        size: "max",
      }),
      fc.constantFrom("a".repeat(253), `${"a".repeat(199)}.b`, ":"),
    );
    const input = fc.record({
      reason: anyText(100).filter(Boolean),
      action: anyText(100),
      message: anyText(900),
      annotations: fc.dictionary(fc.constantFrom("a", "example.com/b", "not valid"), anyText(20)),
    });
    await check(
      fc.asyncProperty(name, fc.boolean(), input, async (subjectName, isNamespaced, event) => {
        const uid = crypto.randomUUID();
        const subject = {
          apiVersion: "example.com/v1",
          kind: "Any",
          name: subjectName,
          uid,
          namespace: isNamespaced ? w.ns : undefined,
        };
        record({ ...event, related: subject }, subject);
        expect((await events.flush()).dropped).toBe(0);
        const namespace = subject.namespace ?? "default";
        const [core] = await w.events(
          { "involvedObject.uid": uid, "involvedObject.name": subjectName },
          namespace,
        );
        const stored = await w.admin.get(EventsV1Event, core.metadata);
        expect([core.reason, core.message, core.reportingComponent, core.related.uid]).toEqual([
          stored.reason,
          stored.note,
          "example.com/test",
          uid,
        ]);
        expect(
          event.message.toWellFormed().startsWith((stored.note ?? "").replace(/\.\.\.$/, "")),
        ).toBe(true);
      }),
      60,
    );
  },
);

test.concurrent(
  "kubectl describe shows Events, also for a reference without a UID and for odd subjects",
  async ({ w }) => {
    const { events, record } = pipeline(w);
    const { metadata } = await w.admin.create(ClusterRole, {
      metadata: { generateName: "system:Odd_" },
    });
    const node = await w.admin.create(await w.admin.resolveKind("priorityclass"), {
      metadata: { name: `${w.ns}.${"a".repeat(235)}` },
      value: 1,
    });
    await w.map("a");
    for (const _repeat of [1, 2, 3])
      record({ message: "héllo 世界" }, { apiVersion: "v1", kind: "ConfigMap", ...w.key("a") });
    record({ type: "Warning" }, node);
    record({}, { ...ClusterRole, metadata });
    expect(await events.close()).toMatchObject({ delivered: 5, dropped: 0 });
    expect(await w.kubectl(["describe", "configmap", "a", "-n", w.ns])).toMatch(
      /Normal +Done +\S+ \(x3 over \S+\) +example.com\/test +héllo 世界/,
    );
    expect(await w.kubectl(["describe", "priorityclass", node.metadata.name])).toMatch(
      /Warning +Done/,
    );
    expect(
      await w.kubectl(["events", "-n", "default", "--for", `clusterrole/${metadata.name}`]),
    ).toContain("Done");
    expect((await w.events())[0].reportingInstance).toMatch(/^example.com\/test-.+/);
  },
);

test.concurrent(
  "two messages stay visible, 50 updates of a subject make one series, and a flood is bounded",
  async ({ w }) => {
    const { events, record, pod } = pipeline(w);
    for (const message of ["one", "two"]) record({ reason: "Pair", message });
    for (let index = 0; index < 50; index++)
      record({ reason: "Series" }, await w.map("subject", { index: `${index}` }));
    for (let index = 0; index < 5_000; index++)
      record({ reason: "Flood", message: `${index}` }, pod("b"));
    expect(await events.close()).toMatchObject({ delivered: 5_052, dropped: 0 });
    expect(await w.events({ reason: "Pair" })).toHaveLength(2);
    expect(await w.events({ reason: "Series" })).toMatchObject([{ series: { count: 50 } }]);
    expect(await w.events({ reason: "Flood" })).toHaveLength(11);
  },
);

test.concurrent(
  "a lost reply makes no duplicate, and a series whose Event expired is created again",
  async ({ w }) => {
    const { events, record } = pipeline(w);
    w.proxy.inject({ verb: "create" }, { type: "lose-reply", times: 1 });
    record();
    await eventually(async () => expect(await w.events()).toHaveLength(1));
    record();
    expect(await events.flush()).toMatchObject({ delivered: 2 });
    const [stored, ...duplicates] = await w.events();
    expect([stored.series.count, duplicates]).toEqual([2, []]);
    await w.admin.delete(EventsV1Event, stored.metadata);
    record();
    await events.close();
    expect(await w.events()).toMatchObject([{ series: { count: 3 } }]);
  },
);

test.concurrent(
  "refusals are not retried, a frozen server costs bounded memory and logs, and close really aborts",
  async ({ w }) => {
    const registry = new Registry();
    const { events, record, pod } = pipeline(w, { metrics: { registry } });
    await w.map("holds-the-namespace", {}, { finalizers: ["example.com/hold"] });
    await w.admin.delete(Namespace, { name: w.ns });
    await eventually(() =>
      expect(w.admin.create(Role, { metadata: w.key("a") }, { dryRun: true })).rejects.toThrow(
        /terminated/,
      ),
    );
    for (let index = 0; index < 1_000; index++) record({}, pod(`p${index}`));
    expect((await events.flush({ timeoutMs: 100_000 })).droppedBy.rejected).toBe(1_000);
    expect(w.proxy.requests()).toHaveLength(1_000);

    w.proxy.inject({}, { type: "hold" });
    for (let index = 0; index < 100_000; index++) record({}, pod(`q${index}`));
    expect(events.stats()).toMatchObject({
      pending: 10_000,
      droppedBy: { "backlog-full": 90_000 },
    });
    expect(await events.close({ timeoutMs: 200 })).toMatchObject({
      delivered: 0,
      dropped: 101_000,
      pending: 0,
    });
    await eventually(() => expect(w.proxy.open()).toEqual([]));
    // A namespace that is being deleted is nobody's fault, so its refusals are only counted.
    expect(w.logs.problems().map(({ cause }) => cause)).toEqual(["backlog-full", "closed"]);
    expect(await registry.metrics()).toContain(
      'keelson_events_total{outcome="dropped",cause="closed"} 10000',
    );
    await w.edit(ConfigMap, "holds-the-namespace", { metadata: { finalizers: null } });
  },
);

test.concurrent("while no Event can be written, runs that record them go on", async ({ w }) => {
  await times(50, (index) => w.widget(`w${index}`));
  w.proxy.inject({ resource: "events" }, { type: "hold" });
  const events = createEventPipeline({ client: w.client });
  const reconcile = (_widget, ctx) => {
    for (let index = 0; index < 500; index++)
      ctx.events.record({ reason: `R${index}`, message: "" });
    ctx.setStatus({ note: "done" });
  };
  controlled(w, { reconcile }, { events });
  await eventually(async () => {
    const widgets = await w.admin.list(Widget, { namespace: w.ns });
    expect(widgets.filter(({ status }) => status?.note === "done")).toHaveLength(50);
  });
  expect(await events.close({ timeoutMs: 0 })).toMatchObject({ delivered: 0, dropped: 25_000 });
});

test.concurrent("a missing permission is logged with the rule to add", async ({ w }) => {
  const { events, record } = pipeline(w, {
    client: await w.open({
      kubeconfig: w.kubeconfig({ user: { token: await w.token("nobody") } }),
    }),
  });
  record();
  expect((await events.close()).droppedBy.forbidden).toBe(1);
  expect(w.logs.problems()[0].msg).toContain(
    '{ apiGroups: ["events.k8s.io"], resources: ["events"], verbs: ["create", "patch"] }',
  );
});

test.concurrent(
  "a pipeline that nobody closes delivers, and then lets the process end",
  async ({ w }) => {
    const program = `import { connect, createEventPipeline } from "keelson";
    const client = await connect();
    createEventPipeline({ client }).recorder({ component: "a" })
      .about({ apiVersion: "v1", kind: "Pod", namespace: client.namespace, name: "a", uid: "a" }).record({ reason: "Done", message: "" });`;
    expect(await w.launch(script(program)).ended).toMatchObject({ code: 0, stderr: "" });
    expect(await w.events()).toHaveLength(1);
  },
);

test.concurrent.for(["its own", "one that it is handed"])(
  "an operator's stop flushes %s pipeline",
  async (which, { w }) => {
    await w.widget("a");
    const handed = which === "its own" ? undefined : pipeline(w);
    w.proxy.inject({ resource: "events" }, { type: "delay", delayMs: 200 });
    const reconcile = (_widget, ctx) =>
      [1, 2, 3, 4, 5, 6, 7].forEach((index) =>
        ctx.events.record({ reason: `R${index}`, message: "" }),
      );
    const { runs, stop } = controlled(w, { reconcile }, { events: handed?.events });
    await eventually(() => expect(runs).toHaveLength(1));
    await stop();
    expect([(await w.events()).length, w.client.connection.observers.size]).toEqual([7, 0]);
    handed?.record();
    expect((await handed?.events.flush())?.delivered).toBe(handed && 8);
  },
);

test.concurrent("an Event with a malformed related object is sent without it", async ({ w }) => {
  const { events, record } = pipeline(w);
  record({ related: { name: 5 } });
  expect(await events.flush()).toMatchObject({ delivered: 1, dropped: 0 });
  expect((await w.events()).map(({ related }) => related)).toEqual([undefined]);
});

test.concurrent("the debug log says why an Event was skipped", async ({ w }) => {
  const { events, pod } = pipeline(w);
  const recorder = events.recorder({ component: "example.com/test", omitReasons: ["Done"] });
  recorder.about(pod("a")).record({ reason: "Done", message: "text" });
  expect(w.logs.matching(/skipped, as its reason is in omitReasons/)).toMatchObject([
    { level: "debug", reason: "Done" },
  ]);
});
