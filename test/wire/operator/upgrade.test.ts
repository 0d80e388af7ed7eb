import { ConfigMap, Lease, Secret, ValidatingWebhookConfiguration } from "keelson/kinds";
import { expect } from "vitest";
import { awaitAdmission } from "../../../src/testing/kit/await-admission.ts";
import { lose, restore } from "../../support/backup.ts";
import { bundlesOf } from "../../support/bundles.ts";
import { root, script } from "../../support/processes.ts";
import { builtRelease } from "../../support/release.ts";
import { serviceTo } from "../../support/webhooks.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

const releases = ["4f1df93", "1b00b28"];

const widgetKind = `defineKind(${JSON.stringify({ ...Widget, definition: undefined })})`;

/** The same program runs on each release. Its working folder decides which `keelson` it imports. */
const program = `
  import { createOperator, defineKind, shutdownSignal } from "keelson";
  import { ConfigMap, Secret } from "keelson/kinds";
  const Widget = ${widgetKind};
  const operator = createOperator({ name: "shop", namespaces: [process.env.NS], leaderElection: true });
  operator.controller(Widget, {
    owns: [ConfigMap, Secret],
    finalizer: { name: "example.com/shop", cleanUp: ({ metadata }) => console.log("cleaned", metadata.name) },
    async reconcile({ metadata: { name }, spec }, ctx) {
      const data = Object.fromEntries(spec.text.split(",").map((key) => [key, "1"]));
      for (let index = 0; index < spec.size; index++)
        await ctx.apply(ConfigMap, { metadata: { name: name + index }, data });
      await ctx.apply(Secret, { metadata: { name }, stringData: data });
      await ctx.prune(ConfigMap);
      ctx.setStatus({ note: spec.text });
    },
  });
  await operator.run({ signal: shutdownSignal() });
`;

test.for(releases)("what %s stored is repaired, pruned and cleaned up", async (commit, { w }) => {
  const start = (cwd) => w.launch(script(program), { cwd, env: { NS: w.ns } });
  const notes = (expected) =>
    eventually(async () =>
      expect(
        (await w.admin.list(Widget, { namespace: w.ns })).map(({ status }) => status?.note),
      ).toEqual(expected),
    );
  for (const name of ["a", "b"]) await w.widget(name, { size: 2, text: "kept,old" });
  const old = start(await builtRelease(commit));
  await notes(["kept,old", "kept,old"]);
  old.child.kill("SIGTERM");
  expect((await old.ended).code).toBe(0);
  const { uid } = (await w.admin.get(ConfigMap, w.key("a0"))).metadata;

  await w.edit(ConfigMap, "a0", { data: { kept: "drift", theirs: "1" } });
  await w.edit(Widget, "a", { spec: { size: 1, text: "kept" } });
  await w.admin.delete(Widget, w.key("b"));
  const current = start(root);
  await notes(["kept"]);
  const child = await w.admin.get(ConfigMap, w.key("a0"));
  expect([child.metadata.uid, child.data]).toEqual([uid, { kept: "1", theirs: "1" }]);
  expect(await w.admin.get(ConfigMap, w.key("a1"))).toBeUndefined();
  expect((await w.admin.get(Secret, w.key("a"))).data).toEqual({ kept: btoa("1") });
  expect(current.stdout).toBe("cleaned b\n");
  expect(await w.admin.list(Lease, { namespace: w.ns })).toMatchObject([
    { spec: { leaseTransitions: 1 } },
  ]);
});

const passwords = `
  import { randomUUID } from "node:crypto";
  import { createOperator, defineKind, shutdownSignal } from "keelson";
  import { ConfigMap, Secret } from "keelson/kinds";
  const { NS, FAR, RELEASE } = process.env;
  const operator = createOperator({ name: "shop", namespaces: [NS] });
  operator.controller(${widgetKind}, {
    owns: [ConfigMap, { kind: Secret, ownedBy: "label", namespaces: [FAR] }],
    async reconcile({ metadata: { name }, spec }, ctx) {
      await ctx.ensure(Secret, { metadata: { namespace: FAR, name }, stringData: { a: randomUUID() } });
      await ctx.ensure(ConfigMap, { metadata: { name }, data: { a: randomUUID() } });
      if (spec.size > 0) await ctx.apply(Secret, { metadata: { namespace: FAR, name: name + "-extra" } });
      await ctx.prune(Secret);
      ctx.setStatus({ note: RELEASE });
    },
  });
  await operator.run({ signal: shutdownSignal() });
`;

test("children that 1b00b28 ensured or owned by label are kept, deleted and orphaned rightly, and can then be restored", async ({
  w,
}) => {
  const far = await w.namespace();
  async function runUntil(cwd, isDone) {
    const run = w.launch(script(passwords), { cwd, env: { NS: w.ns, FAR: far, RELEASE: cwd } });
    await eventually(async () => {
      const widgets = await w.admin.list(Widget, { namespace: w.ns });
      expect(
        widgets.map(({ metadata, status }) => status?.note === cwd && metadata.name),
        run.stderr,
      ).toEqual(isDone);
    });
    run.child.kill("SIGTERM");
    expect((await run.ended).code).toBe(0);
  }
  const secrets = async () =>
    Object.fromEntries(
      (await w.admin.list(Secret, { namespace: far })).map(({ metadata, data }) => [
        metadata.name,
        data?.a ?? null,
      ]),
    );
  const names = ["deleted", "kept", "orphaning"];
  for (const name of names) await w.widget(name, { size: 1 });
  await runUntil(await builtRelease("1b00b28"), names);
  const before = await secrets();
  const { data } = await w.admin.get(ConfigMap, w.key("kept"));

  await w.edit(Widget, "kept", { spec: { size: 0 } });
  await w.admin.delete(Widget, w.key("deleted"));
  await w.admin.delete(Widget, w.key("orphaning"), { propagationPolicy: "Orphan" });
  await runUntil(root, ["kept"]);
  const expected = { kept: before.kept, orphaning: before.orphaning, "orphaning-extra": null };
  expect(await secrets()).toEqual(expected);

  for (const [kind, key] of [
    [ConfigMap, w.key("kept")],
    [Secret, { namespace: far, name: "kept" }],
    [Widget, w.key("kept")],
  ]) {
    const saved = await w.admin.get(kind, key);
    await lose(w.admin, kind, key);
    await restore(w.admin, kind, saved);
  }
  await runUntil(root, ["kept"]);
  const { uid } = (await w.admin.get(Widget, w.key("kept"))).metadata;
  expect(await w.admin.get(ConfigMap, w.key("kept"))).toMatchObject({
    data,
    metadata: { ownerReferences: [{ uid }] },
  });
  expect(await secrets()).toEqual(expected);
});

const validating = `
  import { createOperator, defineKind, shutdownSignal } from "keelson";
  import { ConfigMap } from "keelson/kinds";
  const { NS, WEBHOOKS } = process.env;
  const operator = createOperator({ name: NS, namespaces: [NS], webhooks: JSON.parse(WEBHOOKS) });
  operator.validator(${widgetKind}, {
    reads: [ConfigMap],
    async validate({ spec }, ctx) {
      if (await ctx.get(ConfigMap, { name: spec.text })) ctx.deny("is taken");
    },
  });
  console.log(JSON.stringify({ manifests: operator.requirements({ namespace: NS }).webhooks.configurations }));
  setInterval(() => console.log(JSON.stringify({ state: operator.inspect() })), 100).unref();
  await operator.run({ signal: shutdownSignal() });
`;

// Release 4f1df93 had no webhooks.
test("a webhook configuration of 1b00b28 fails no call through an upgrade and a rollback", async ({
  w,
}) => {
  let replicas = [];
  const { webhooks } = await serviceTo(w, () => replicas);
  const last = (run, field) => run.json().findLast((line) => line[field])?.[field];
  let turn = Promise.resolve();
  const betweenWrites = (work) => (turn = turn.then(work));
  async function rollOut(cwd) {
    const run = w.launch(script(validating), {
      cwd,
      env: { NS: w.ns, WEBHOOKS: JSON.stringify(webhooks) },
    });
    await eventually(() => expect(last(run, "manifests"), run.stderr).toBeDefined());
    const [manifest] = last(run, "manifests");
    await w.admin.apply(ValidatingWebhookConfiguration, manifest, { fieldManager: "helm" });
    await eventually(() => expect(last(run, "state")?.isReady, run.stderr).toBe(true));
    const earlier = replicas;
    replicas = [{ run, cwd, inspect: () => last(run, "state") }];
    await awaitAdmission(w.admin);
    for (const replica of earlier) {
      const stop = async () => {
        replica.run.child.kill("SIGTERM");
        expect((await replica.run.ended).code).toBe(0);
      };
      // At its stop, 1b00b28 closes connections on which a call may be on its way.
      await (replica.cwd === root ? stop() : betweenWrites(stop));
    }
    return manifest.metadata;
  }
  await w.map("taken", {});
  const old = await builtRelease("1b00b28");
  const key = await rollOut(old);
  w.defer(() => w.admin.delete(ValidatingWebhookConfiguration, key));
  const stored = async () =>
    (await w.admin.get(ValidatingWebhookConfiguration, key)).webhooks[0].clientConfig;
  const first = await stored();

  const outcomes = new Set();
  const writing = new AbortController();
  const writer = (async () => {
    while (!writing.signal.aborted) {
      const widget = { metadata: w.key("a"), spec: { text: "taken" } };
      const outcome = await betweenWrites(() =>
        w.admin.create(Widget, widget, { dryRun: true }).catch((error) => error),
      );
      outcomes.add(outcome.message?.replace(/.*is taken.*/, "denied") ?? "allowed");
    }
  })();
  try {
    await rollOut(root);
    expect((await stored()).caBundle).toBe(first.caBundle);
    await rollOut(old);
  } finally {
    writing.abort();
    await writer;
  }
  expect([[...outcomes], await stored()]).toEqual([["denied"], first]);
});

const byLabel = `
  import { createOperator, defineKind, shutdownSignal } from "keelson";
  import { ConfigMap, Secret } from "keelson/kinds";
  const { NS, FAR, KINDS } = process.env;
  const kinds = KINDS.split(",").map((name) => ({ ConfigMap, Secret })[name]);
  const operator = createOperator({ name: "shop", namespaces: [NS] });
  operator.controller(${widgetKind}, {
    owns: kinds.map((kind) => ({ kind, ownedBy: "label", namespaces: [FAR] })),
    async reconcile({ metadata: { name } }, ctx) {
      for (const kind of kinds) await ctx.apply(kind, { metadata: { namespace: FAR, name } });
      ctx.setStatus({ note: KINDS });
    },
  });
  await operator.run({ signal: shutdownSignal() });
`;

test("children that 1b00b28 owned by label move onto the inventory, also of a kind that the upgrade drops", async ({
  w,
}) => {
  const b = bundlesOf(w);
  const far = await w.namespace();
  const start = (cwd, KINDS) =>
    w.launch(script(byLabel), { cwd, env: { NS: w.ns, FAR: far, KINDS } });
  const hasRun = (name, note) =>
    eventually(async () => expect((await b.stored(name)).status?.note).toBe(note));
  for (const name of ["early", "late"]) await w.widget(name);
  const old = start(await builtRelease("1b00b28"), "ConfigMap,Secret");
  for (const name of ["early", "late"]) await hasRun(name, "ConfigMap,Secret");
  old.child.kill("SIGTERM");
  await old.ended;

  await w.admin.delete(Widget, w.key("early"));
  start(root, "ConfigMap");
  await hasRun("late", "ConfigMap");
  expect((await b.inventory("late")).places).toMatchObject([
    { kind: "ConfigMap", namespaces: [far] },
    { kind: "Secret", namespaces: [far] },
  ]);
  await b.remove("early");
  expect([await b.names(ConfigMap, far), await b.names(Secret, far)]).toEqual([["late"], ["late"]]);
  await b.remove("late");
  expect([await b.names(ConfigMap, far), await b.names(Secret, far)]).toEqual([[], []]);
});
