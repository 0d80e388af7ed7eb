import { ConfigMap, Pod, Secret, ServiceAccount } from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { z } from "zod";
import { startWebhook } from "../../support/admission.ts";
import { controlled } from "../../support/controlled.ts";
import { uniqueResource, Widget } from "../../support/widget.ts";
import { eventually, isWrite, test } from "../../support/world.ts";

/** Starts a controller that applies what `bodyOf` gives for the Widget's spec. */
async function applying(w, { kind, bodyOf, options }) {
  const started = controlled(w, {
    owns: [kind],
    async reconcile({ spec }, ctx) {
      const body = bodyOf(spec);
      await ctx.apply(kind, { ...body, metadata: { name: "child", ...body.metadata } }, options);
    },
  });
  const child = () => w.admin.get(kind, w.key("child"));
  await eventually(async () => expect(await child()).toBeDefined());
  await eventually(() => expect(started.runs).not.toEqual([]));
  await w.settled(started.operator);
  /** Makes a change, and waits for the run that it causes. */
  const after = async (change) => {
    const before = started.runs.length;
    await change();
    await eventually(() => expect(started.runs.length).toBeGreaterThan(before));
    await w.settled(started.operator);
  };
  return { ...started, child, after };
}

const writesOf = (w, kind) =>
  w.proxy.requests((each) => isWrite(each) && each.resource === kind.plural);

async function mutating(w, { kind, sample, operations = ["CREATE"], mutate }) {
  await w.admin.apply(ServiceAccount, { metadata: w.key("default") });
  const probe = () => w.admin.create(kind, { ...sample, metadata: w.key("x") }, { dryRun: true });
  const options = { ...w.plane, namespace: w.ns, kind, operations, mutate, probe };
  w.defer(await startWebhook(w.admin, options));
}

const clear = (w, kind, more) =>
  w.edit(kind, "child", { metadata: { managedFields: [{}] }, ...more });

const env = ["A", "B"].map((name) => ({ name, value: "1" }));
const pod = { spec: { containers: [{ name: "a", image: "a", env }] } };
const container = "/spec/containers/0";
const rewrites = {
  image: [{ op: "replace", path: `${container}/image`, value: "mirror/a" }],
  "an immutable field": [{ op: "replace", path: `${container}/env/0/value`, value: "2" }],
  "the order of a list": [{ op: "replace", path: `${container}/env`, value: env.toReversed() }],
  "the length of a list": [{ op: "remove", path: `${container}/env/0` }],
};

test.concurrent.for(
  Object.keys(rewrites).flatMap((what) => [false, true].map((recreate) => [what, recreate])),
)(
  "a Pod is left alone once a webhook has rewritten %s (recreate: %s)",
  async ([what, recreate], { w }) => {
    await mutating(w, { kind: Pod, sample: pod, mutate: () => rewrites[what] });
    await w.widget("a");
    const setUp = { kind: Pod, bodyOf: () => pod, options: { recreate } };
    const first = await applying(w, setUp);
    const made = await first.child();
    const binding = {
      apiVersion: "v1",
      kind: "Binding",
      metadata: w.key("child"),
      target: { name: "node" },
    };
    await first.after(() => w.kubectl(["create", "-f", "-"], { input: JSON.stringify(binding) }));
    await first.after(() => w.edit(Pod, "child", { metadata: { labels: { theirs: "1" } } }));
    expect(writesOf(w, Pod)).toHaveLength(1);

    await first.stop();
    const second = await applying(w, setUp);
    expect(await second.child()).toMatchObject({
      metadata: { uid: made.metadata.uid },
      spec: { nodeName: "node", containers: made.spec.containers },
    });
    expect(await w.events({ type: "Warning" })).toEqual([]);
  },
);

test.concurrent(
  "a value that a webhook rewrites during another's update is no edit",
  async ({ w }) => {
    const mutate = ({ metadata }) =>
      metadata.labels?.theirs ? [{ op: "replace", path: "/data/a", value: btoa("sealed") }] : [];
    await mutating(w, { kind: Secret, sample: {}, operations: ["CREATE", "UPDATE"], mutate });
    await w.widget("a");
    const { after, child } = await applying(w, {
      kind: Secret,
      bodyOf: () => ({ stringData: { a: "1" } }),
    });
    await after(() => w.edit(Secret, "child", { metadata: { labels: { theirs: "1" } } }));
    expect((await child()).data).toEqual({ a: btoa("sealed") });
    expect(writesOf(w, Secret)).toHaveLength(1);
  },
);

test.concurrent(
  "a Pod is not recreated because its managedFields were cleared while we were down",
  async ({ w }) => {
    await mutating(w, { kind: Pod, sample: pod, mutate: () => rewrites["an immutable field"] });
    await w.widget("a");
    const setUp = { kind: Pod, bodyOf: () => pod, options: { recreate: true } };
    const first = await applying(w, setUp);
    await first.stop();
    const { metadata } = await clear(w, Pod);
    const second = await applying(w, setUp);
    expect((await second.child()).metadata.uid).toBe(metadata.uid);
    expect(await w.events({ type: "Warning" })).toEqual([]);
  },
);

const keys = {
  kind: ConfigMap,
  bodyOf: ({ size }) => ({ data: size === 1 ? { a: "1", b: "1" } : { a: "1" } }),
};

test.concurrent.for(["running", "restarted before the drop", "restarted after the clearing"])(
  "a dropped key goes although managedFields were cleared: %s",
  async (when, { w }) => {
    await w.widget("a");
    let current = await applying(w, keys);
    const clearing = () => clear(w, ConfigMap, { data: { theirs: "1" } });
    if (when === "restarted after the clearing") await current.stop().then(clearing);
    else await current.after(clearing);
    if (when !== "running") {
      await current.stop();
      current = await applying(w, keys);
    }
    await current.after(() => w.edit(Widget, "a", { spec: { size: 2 } }));
    expect((await current.child()).data).toEqual({ a: "1", theirs: "1" });
  },
);

test.concurrent(
  "an edit that comes with the clearing is repaired, also after a failed apply",
  async ({ w }) => {
    await w.widget("a");
    const { child, stop } = await applying(w, keys);
    const isApply = ({ verb, url }) => verb === "patch" && url.searchParams.has("force");
    const lift = w.proxy.inject(isApply, { type: "answer", code: 403 });
    await clear(w, ConfigMap, { data: { a: "edited" } });
    await eventually(async () => expect(await w.events({ type: "Warning" })).not.toEqual([]));
    await stop();
    lift();
    await applying(w, keys);
    expect((await child()).data).toEqual({ a: "1", b: "1" });
  },
);

test.concurrent(
  "a child with a keyed list of 5,000 items needs no write after a restart",
  async ({ w }) => {
    const items = z.array(z.object({ name: z.string(), value: z.int() })).meta({
      "x-kubernetes-list-type": "map",
      "x-kubernetes-list-map-keys": ["name"],
    });
    const Thing = uniqueResource(z.object({ items }));
    await installCrds(w.admin, [Thing]);
    await w.widget("a");
    const spec = {
      items: Array.from({ length: 5_000 }, (_, value) => ({ name: `n${value}`, value })),
    };
    const setUp = { kind: Thing, bodyOf: () => ({ spec }) };
    await (await applying(w, setUp)).stop();
    const { child } = await applying(w, setUp);
    expect(JSON.stringify((await child()).metadata.managedFields)).toContain("n4999");
    expect(writesOf(w, Thing)).toHaveLength(1);
  },
);

test.concurrent("a misspelt option of ctx.apply is refused", async ({ w }) => {
  await w.widget("a");
  const { operator } = controlled(w, {
    owns: [ConfigMap],
    reconcile: (_widget, ctx) =>
      ctx.apply(ConfigMap, { metadata: { name: "a" } }, { addopt: true }),
  });
  await w.settled(operator);
  expect(JSON.stringify(w.logs.lines)).toContain('ctx.apply has no option \\"addopt\\"');
  expect(await w.admin.get(ConfigMap, w.key("a"))).toBeUndefined();
});

test.concurrent.for([false, true])(
  "an edit inside a map or a free-form field is repaired (after a restart: %s)",
  async (restarts, { w }) => {
    const Thing = uniqueResource(
      z.object({
        free: z.unknown(),
        map: z.record(z.string(), z.object({ tag: z.string().optional() })),
      }),
    );
    await installCrds(w.admin, [Thing]);
    await w.widget("a");
    const spec = { free: { image: { tag: "1" } }, map: { image: { tag: "1" } } };
    const start = () => applying(w, { kind: Thing, bodyOf: () => ({ spec }) });
    let running = await start();
    for (const field of ["free", "map"]) {
      for (const tag of ["2", null]) {
        if (restarts) await running.stop();
        await w.edit(Thing, "child", { spec: { [field]: { image: { tag } } } });
        if (restarts) running = await start();
        await eventually(async () => expect((await running.child()).spec).toEqual(spec));
      }
    }
  },
);
