import { setTimeout as sleep } from "node:timers/promises";
import { defineResource, TerminalError } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { Registry } from "prom-client";
import { expect } from "vitest";
import { z } from "zod";
import { deferred } from "../../../src/base/waiting.ts";
import { ApiClient } from "../../../src/client/api-client.ts";
import { Connection } from "../../../src/client/connection.ts";
import { Sender } from "../../../src/client/sender.ts";
import { internalsOf } from "../../../src/operator/index.ts";
import { HttpTransport } from "../../../src/transport/http-transport.ts";
import { controlled } from "../../support/controlled.ts";
import { uniqueResource, Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent(
  "explain gives triggers, reads, changed paths and results, and never a value",
  async ({ w }) => {
    const { operator, runs } = controlled(w, {
      owns: [Secret],
      reads: [ConfigMap],
      backoff: { initialMs: 60_000 },
      async reconcile({ spec }, ctx) {
        await ctx.get(ConfigMap, { name: "plan" });
        await ctx.apply(Secret, {
          metadata: { name: "login" },
          stringData: { same: "1", password: `hunter${spec.size}` },
        });
        ctx.setStatus({ note: `hunter${spec.size}` });
        if (spec.size === 2) throw new Error("hunter");
      },
    });
    await w.widget("a");
    await w.settled(operator);
    expect(runs).toHaveLength(1);
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await w.settled(operator);
    expect(operator.explain(w.key("a")).state).toBe("failing");
    const explained = operator.explain(w.key("a"), { controller: "widget" });
    expect(explained.runs).toMatchObject([
      {
        triggers: [{ type: "modified" }],
        reads: [`ConfigMap ${w.ns}/plan`],
        writes: [
          { object: `Secret ${w.ns}/login`, paths: ["data.password"] },
          { object: `Widget ${w.ns}/a`, paths: ["status.note"] },
        ],
        result: "error",
      },
      { result: "success", durationMs: expect.any(Number) },
    ]);
    expect(JSON.stringify(explained)).not.toMatch(/hunter|aHVudGVy/);
    expect(operator.explain(w.key("b"))).toEqual({ state: "unknown", runs: [] });
  },
);

test.concurrent("a run remembers what became of each write", async ({ w }) => {
  const { operator } = controlled(w, {
    owns: [ConfigMap],
    async reconcile({ spec }, ctx) {
      await ctx.apply(ConfigMap, { metadata: { name: "child" }, data: { size: `${spec.size}` } });
      await ctx.apply(ConfigMap, { metadata: { name: "bad" }, data: { "?": "" } }).catch(() => {});
      await ctx.client.apply(ConfigMap, { metadata: w.key("direct") });
      await ctx.client.delete(ConfigMap, w.key("direct"));
      await ctx.client.delete(ConfigMap, w.key("direct"));
    },
  });
  const outcomes = () => {
    const { runLog } = internalsOf(operator).running.shared;
    const [{ writes }] = runLog.runsOf({ controller: "widget", key: `${w.ns}/a` });
    return writes.map(({ outcome }) => outcome);
  };
  await w.widget("a");
  await w.settled(operator);
  expect(outcomes()).toEqual(["created", "refused", "created", "deleted", "absent"]);
  await w.edit(Widget, "a", { spec: { size: 2 } });
  await w.settled(operator);
  expect(outcomes()[0]).toBe("updated");
});

test.concurrent("explain has the reads that went through ctx.client", async ({ w }) => {
  const { operator } = controlled(w, {
    async reconcile(_widget, { client }) {
      await client.get(ConfigMap, w.key("plan"));
      await client.list(Secret, { namespace: w.ns });
    },
  });
  await w.widget("a");
  await w.settled(operator);
  expect(operator.explain(w.key("a")).runs[0].reads).toEqual([
    `get ConfigMap ${w.ns}/plan`,
    `list Secret ${w.ns}/*`,
  ]);
});

test.concurrent(
  "an object that is created again has none of the old one's failures",
  async ({ w }) => {
    const held = deferred();
    const { operator, runs } = controlled(w, {
      backoff: { initialMs: 1 },
      async reconcile({ spec }) {
        if (runs.length === 3) await held.promise;
        throw spec.size === 2 ? new TerminalError("new") : new Error("old");
      },
    });
    await w.widget("a");
    await eventually(() => expect(runs).toHaveLength(3));
    await w.admin.delete(Widget, w.key("a"));
    await w.widget("a", { size: 2 });
    await w.widget("b", { size: 2 });
    await eventually(() => expect(operator.inspect().caches[0].objects).toBe(2));
    held.resolve();
    await w.settled(operator);
    expect(operator.explain(w.key("a")).runs.map(({ error }) => error)).toEqual(["new"]);
    expect(operator.inspect().controllers[0].failing.map(({ failures }) => failures)).toEqual([
      1, 1,
    ]);
  },
);

test.concurrent(
  "a key that keeps running itself gets one warning with the field, and one that others keep changing gets none",
  async ({ w }) => {
    const registry = new Registry();
    let count = 0;
    const { runs } = controlled(
      w,
      {
        owns: [ConfigMap],
        async reconcile({ metadata: { name }, spec }, ctx) {
          await ctx.get(ConfigMap, { name });
          await ctx.apply(ConfigMap, {
            metadata: { name },
            data: { at: String(name === "loops" ? count++ : spec.size), same: "1" },
          });
          ctx.setStatus({ size: spec.size });
        },
      },
      { metrics: { registry } },
    );
    await Promise.all([w.widget("loops"), w.widget("edited")]);
    for (let size = 0; size < 80; size++) await w.edit(Widget, "edited", { spec: { size } });
    await eventually(() =>
      expect(runs.filter(({ name }) => name === "loops").length).toBeGreaterThan(70),
    );
    expect(w.logs.matching(/^This object keeps running itself/)).toMatchObject([
      {
        msg: expect.stringContaining(
          `widget writes data.at of ConfigMap ${w.ns}/loops, which runs widget`,
        ),
      },
    ]);
    expect(await registry.metrics()).toContain(
      'keelson_reconcile_loops_total{controller="widget"} 1',
    );
  },
);

test.concurrent("two controllers that fight over a status are named together", async ({ w }) => {
  const operator = w.operator();
  for (const name of ["one", "two"])
    operator.controller(Widget, {
      name,
      reconcile: (_widget, ctx) => ctx.setStatus({ note: name }),
    });
  w.run(operator);
  await w.widget("a");
  await eventually(() =>
    expect(
      w.logs.matching(/(one|two) writes status.note of .*; then (one|two) writes status.note/),
    ).not.toEqual([]),
  );
});

test.concurrent(
  "a status field that the installed CRD lacks is named, with the remedy",
  async ({ w }) => {
    const Old = uniqueResource(z.object({}), {
      status: z.object({ db: z.object({ host: z.string() }) }),
    });
    await installCrds(w.admin, [Old]);
    const operator = w.operator();
    const status = z.object({
      id: z.string(),
      empty: z.string().nullable(),
      db: z.object({ host: z.string(), port: z.int() }),
    });
    operator.controller(defineResource({ ...Old.definition, status }), {
      reconcile: (_thing, ctx) =>
        ctx.setStatus({ id: "1", empty: null, db: { host: "a", port: 1 } }),
    });
    w.run(operator);
    await w.admin.create(Old, { metadata: w.key("a"), spec: {} });
    await w.settled(operator);
    expect(await w.events({ reason: "StatusPruned" })).toMatchObject([
      { message: expect.stringMatching(/dropped status.id, status.db.port, .*apply the CRD/) },
    ]);
  },
);

/** Puts a wait before these methods of each layer. Later calls wait less, so they overtake. */
function delayEverywhere(w, layers) {
  let calls = 0;
  for (const [layer, names] of layers)
    for (const name of names) {
      const original = layer[name];
      expect(original).toBeTypeOf("function");
      layer[name] = async function (...args) {
        await sleep(6 - (calls++ % 6));
        return original.apply(this, args);
      };
      w.defer(() => (layer[name] = original));
    }
}

// It changes classes that all operators share, so it runs alone.
test("an await anywhere between ctx.apply and the transport changes nothing that explain says", async ({
  w,
}) => {
  const { operator } = controlled(w, {
    owns: [ConfigMap, Secret],
    async reconcile({ metadata: { name }, spec: { size } }, ctx) {
      await Promise.all([
        ctx.apply(ConfigMap, { metadata: { name }, data: { map: `${size}` } }),
        ctx.apply(Secret, { metadata: { name }, stringData: { secret: `${size}` } }),
        ctx.client.apply(ConfigMap, { metadata: w.key(`${name}-direct`), data: { a: `${size}` } }),
      ]);
      ctx.setStatus({ size });
    },
  });
  async function writesOf(name) {
    await w.widget(name);
    await w.settled(operator);
    await w.edit(Widget, name, { spec: { size: 2 } });
    await w.settled(operator);
    const [{ writes }] = operator.explain(w.key(name)).runs;
    return writes.map((write) => JSON.stringify(write).replace(`/${name}`, "/NAME")).toSorted();
  }
  const prompt = await writesOf("prompt");
  expect(prompt.map((write) => JSON.parse(write))).toMatchObject([
    { object: `ConfigMap ${w.ns}/NAME`, paths: ["data.map"] },
    { object: `ConfigMap ${w.ns}/NAME-direct` },
    { object: `Secret ${w.ns}/NAME`, paths: ["data.secret"] },
    { object: `Widget ${w.ns}/NAME`, paths: ["status.size"] },
  ]);
  delayEverywhere(w, [
    [ApiClient.prototype, ["apply", "patch"]],
    [Sender.prototype, ["store", "write", "send"]],
    [Connection.prototype, ["send"]],
    [HttpTransport.prototype, ["request"]],
  ]);
  expect(await writesOf("delayed")).toEqual(prompt);
});
