import { randomBytes } from "node:crypto";
import fc from "fast-check";
import { ConfigMap, CustomResourceDefinition, MutatingWebhookConfiguration } from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { z } from "zod";
import { awaitAdmission } from "../../../src/testing/kit/await-admission.ts";
import { check } from "../../support/property.ts";
import { hookedOperator, serve, shopsOf } from "../../support/webhooks.ts";
import { eventually, test } from "../../support/world.ts";

async function converting(w, options) {
  const api = shopsOf(w, options);
  await installCrds(w.admin, [api.Shop]);
  const operator = hookedOperator(w);
  operator.controller(api.Shop, {
    reconcile: ({ spec }, ctx) => ctx.setStatus({ url: "a", count: spec.domains.length }),
  });
  const { stop } = await serve(w, operator);
  await eventually(async () =>
    expect(
      (
        await w.admin.create(
          api.V1,
          { metadata: w.key("probe"), spec: { host: "a" } },
          { dryRun: true },
        )
      ).spec.host,
    ).toBe("a"),
  );
  return { ...api, stop };
}

const word = fc.stringMatching(/^[a-z]{1,4}$/);
const ports = fc.uniqueArray(
  fc.record(
    { name: word, port: fc.nat(99), tls: fc.boolean() },
    { requiredKeys: ["name", "port"] },
  ),
  { selector: ({ name }) => name, minLength: 1, maxLength: 3 },
);
const hubSpec = fc.record(
  { domains: fc.array(word, { minLength: 1, maxLength: 3 }), plan: word, ports },
  { requiredKeys: ["domains"] },
);

test.concurrent.for([false, true])(
  "an older client's update, patch or apply loses nothing (storage in v1: %s)",
  async (storage, { w }) => {
    const { V1, V2 } = await converting(w, { storage });
    let count = 0;
    const edits = fc.array(
      fc.record({
        by: fc.constantFrom("update", "patch", "apply"),
        legacy: word,
        port: fc.nat(99),
      }),
      { minLength: 1, maxLength: 3 },
    );
    await check(
      fc.asyncProperty(hubSpec, edits, async (given, steps) => {
        const key = w.key(`s${count++}`);
        const spec = JSON.parse(JSON.stringify(given));
        await w.admin.apply(V2, { metadata: key, spec }, { fieldManager: "new" });
        await eventually(async () => expect((await w.admin.get(V2, key)).status).toBeDefined());
        for (const { by, legacy, port } of steps) {
          const old = await w.admin.get(V1, key);
          const edited = old.spec.ports?.with(0, { ...old.spec.ports[0], port });
          if (by === "update")
            await w.admin.update(V1, { ...old, spec: { ...old.spec, legacy, ports: edited } });
          if (by === "patch")
            await w.admin.patch(V1, key, { merge: { spec: { legacy, ports: edited } } });
          if (by === "apply")
            await w.admin.apply(
              V1,
              { metadata: key, spec: { host: old.spec.host, legacy, ports: edited } },
              { fieldManager: "old", force: true },
            );
          if (spec.ports) spec.ports[0].port = port;

          const hub = await w.admin.get(V2, key);
          expect([hub.spec, hub.status.count]).toEqual([spec, spec.domains.length]);
          expect(hub.metadata.managedFields.map(({ manager }) => manager)).toContain(
            `${w.ns}/shop`,
          );
          await w.admin.apply(V2, { metadata: key, spec }, { fieldManager: "new", force: true });
          expect((await w.admin.get(V1, key)).spec.legacy).toBe(legacy);
        }
      }),
      15,
    );
  },
);

test.concurrent(
  "an edit wins, defaults are no edit, and large integers stay exact",
  async ({ w }) => {
    const { V1, V2 } = await converting(w, {
      storage: true,
      deprecationWarning: "Use v2",
      v1: { plan: z.string().default("basic") },
    });
    const path = `/apis/${V2.apiVersion}/namespaces/${w.ns}/shops`;
    const input = `{"apiVersion":"${V2.apiVersion}","kind":"Shop","metadata":{"name":"a"},"spec":{"domains":["a","b"],"free":9007199254740993}}`;
    await w.kubectl(["create", "--raw", path, "-f", "-"], { input });
    expect(await w.kubectl(["get", "--raw", `${path}/a`])).toContain(
      '"spec":{"domains":["a","b"],"free":9007199254740993}',
    );
    await w.edit(V1, "a", { spec: { host: "c", plan: "gold", free: null } });
    expect((await w.admin.get(V2, w.key("a"))).spec).toEqual({ domains: ["c"], plan: "gold" });
    expect(w.logs.matching(/warns: Use v2/)).toHaveLength(1);
  },
);

test.concurrent(
  "an annotation that is garbled or would be too large leaves the object readable",
  async ({ w }) => {
    const { V1, V2 } = await converting(w, { storage: true });
    const forged = (loss) =>
      JSON.stringify({ hub: V2.apiVersion, lost: { [V2.apiVersion]: [loss] } });
    for (const [index, text] of [
      "{",
      "AAAA",
      '{"lost":{"a":1}}',
      forged(null),
      forged({ fields: { spec: { fields: { plan: { was: "", value: 5 } } } } }),
    ].entries()) {
      const key = w.key(`g${index}`);
      await w.admin.create(V1, {
        metadata: { ...key, annotations: { "keelson.dev/conversion": text } },
        spec: { host: "a" },
      });
      expect((await w.admin.apply(V2, { metadata: { ...key, labels: { a: "1" } } })).spec).toEqual({
        domains: ["a"],
      });
    }
    const legacy = Array.from({ length: 20_000 }, () => crypto.randomUUID()).join();
    await w.admin.create(V1, { metadata: w.key("large"), spec: { host: "a", legacy } });
    expect((await w.admin.get(V2, w.key("large"))).spec).toEqual({ domains: ["a"] });
    expect(w.logs.matching(/too large for an annotation/)).not.toEqual([]);

    const plan = "compressible ".repeat(40_000);
    await w.admin.create(V2, { metadata: w.key("packed"), spec: { domains: ["a"], plan } });
    expect((await w.admin.get(V2, w.key("packed"))).spec.plan).toBe(plan);
  },
);

test.concurrent.for([false, true])(
  "an apply removes a field that only its version has, and keeps the others (storage in v1: %s)",
  async (storage, { w }) => {
    const { V1, V2 } = await converting(w, {
      storage,
      v1: { older: z.string().optional() },
      v2: { tier: z.string().optional() },
    });
    const port = (name, tls) => ({ name, port: 1, ...(tls && { tls }) });
    const apply = async (kind, name, spec) =>
      (await w.admin.apply(kind, { metadata: w.key(name), spec }, { fieldManager: "user" })).spec;
    await apply(V2, "new", {
      domains: ["a", "b"],
      plan: "gold",
      tier: "x",
      ports: [port("a", true), port("b", true)],
    });
    await w.edit(V1, "new", { metadata: { labels: { a: "1" } } });
    const fewer = { domains: ["a", "b"], tier: "x", ports: [port("a"), port("b", true)] };
    expect(await apply(V2, "new", fewer)).toEqual(fewer);

    await apply(V1, "old", { host: "a", legacy: "1", older: "2" });
    await eventually(async () =>
      expect((await w.admin.get(V2, w.key("old"))).status).toBeDefined(),
    );
    expect(await apply(V1, "old", { host: "a", older: "2" })).toEqual({ host: "a", older: "2" });
  },
);

test.concurrent(
  "a replica that is older than the installed CRD keeps the fields that it does not know",
  async ({ w }) => {
    const { V1, V2, group, crd } = await converting(w, { storage: true });
    const json = [0, 1].map((index) => ({
      op: "add",
      path: `/spec/versions/${index}/schema/openAPIV3Schema/properties/spec/properties/extra`,
      value: { type: "string" },
    }));
    await w.admin.patch(CustomResourceDefinition, crd, { json });
    await eventually(async () =>
      expect(
        (
          await w.admin.create(
            V2,
            { metadata: w.key("probe"), spec: { domains: [], extra: group } },
            { dryRun: true },
          )
        ).spec.extra,
      ).toBe(group),
    );
    await w.admin.create(V1, { metadata: w.key("a"), spec: { host: "a", extra: "keep" } });
    await eventually(async () =>
      expect(await w.admin.get(V1, w.key("a"))).toMatchObject({
        spec: { extra: "keep" },
        status: { url: "a" },
      }),
    );
  },
);

test.concurrent(
  "an invalid object can lose its finalizer, although the server defaults only the new side of the update",
  async ({ w }) => {
    const { V1, V2, Shop } = shopsOf(w, {
      storage: true,
      v2: {
        size: z.int().default(1),
        domains: z.array(z.string().refine((name) => name !== "bad")),
      },
    });
    await installCrds(w.admin, [V1]);
    await w.admin.create(V1, {
      metadata: { ...w.key("a"), finalizers: ["example.com/a"] },
      spec: { host: "bad" },
    });
    await installCrds(w.admin, [Shop]);
    const operator = hookedOperator(w);
    operator.validator(Shop);
    await serve(w, operator);
    await eventually(() =>
      expect(w.edit(V2, "a", { spec: { size: 2 } })).rejects.toThrow("denied"),
    );
    await w.edit(V2, "a", { metadata: { labels: { a: "1" } } });
    await w.admin.delete(V2, w.key("a"));
    await w.edit(V2, "a", { metadata: { finalizers: [] } });
    expect(await w.admin.get(V1, w.key("a"))).toBeUndefined();
  },
);

test.concurrent("a webhook that selects no namespace is reported", async ({ w }) => {
  const operator = hookedOperator(w, { webhooks: { local: true } });
  operator.validator(ConfigMap, { validate() {} });
  await serve(w, operator);
  expect(w.logs.matching(/configmap is never called/)).toHaveLength(1);
});

const routes = (more) =>
  z.array(z.object({ path: z.string(), to: z.string().optional(), ...more })).optional();
const withRoutes = {
  v1: { routes: routes() },
  v2: { routes: routes({ auth: z.string().optional() }) },
};
const replace = (w, kind, name, spec) =>
  w.kubectl(["replace", "-f", "-"], {
    input: JSON.stringify({
      apiVersion: kind.apiVersion,
      kind: "Shop",
      metadata: w.key(name),
      spec,
    }),
  });
const hasStatus = (w, kind, name) =>
  eventually(async () => expect((await w.admin.get(kind, w.key(name))).status?.url).toBe("a"));

test.concurrent.for([false, true])(
  "a replace, and edits that change a list's length, lose nothing in either version (storage in v1: %s)",
  async (storage, { w }) => {
    const { V1, V2 } = await converting(w, { storage, ...withRoutes });
    let count = 0;
    const step = fc.record({
      by: fc.constantFrom("replace", "update", "patch"),
      edited: fc.option(fc.nat()),
      change: fc.constantFrom("none", "append", "prepend", "remove"),
      at: fc.nat(),
    });
    await check(
      fc.asyncProperty(
        fc.array(fc.boolean(), { minLength: 1, maxLength: 3 }),
        fc.array(step, { minLength: 1, maxLength: 3 }),
        async (guarded, steps) => {
          const name = `s${count++}`;
          const route = (auth) => ({
            path: `/${count++}`,
            to: `to${count}`,
            ...(auth && { auth: `auth${count}` }),
          });
          const spec = { domains: ["a", "b"], plan: "gold", routes: guarded.map(route) };
          await w.admin.create(V2, { metadata: w.key(name), spec });
          await hasStatus(w, V2, name);
          for (const { by, edited, change, at } of steps) {
            if (edited !== null) spec.routes[edited % spec.routes.length].to = `to${count++}`;
            if (change === "append") spec.routes.push(route());
            if (change === "prepend") spec.routes.unshift(route());
            if (change === "remove" && spec.routes.length > 1)
              spec.routes.splice(at % spec.routes.length, 1);
            const old = {
              host: "a",
              legacy: "old",
              routes: spec.routes.map(({ path, to }) => ({ path, to })),
            };
            if (by === "replace") await replace(w, V1, name, old);
            if (by === "update")
              await w.admin.update(V1, { ...(await w.admin.get(V1, w.key(name))), spec: old });
            if (by === "patch") await w.edit(V1, name, { spec: old });
            const hub = await w.admin.get(V2, w.key(name));
            expect([hub.spec, hub.status.count]).toEqual([spec, 2]);
          }
          await w.admin.update(V2, {
            metadata: {
              ...w.key(name),
              resourceVersion: (await w.admin.get(V2, w.key(name))).metadata.resourceVersion,
            },
            spec,
          });
          expect((await w.admin.get(V1, w.key(name))).spec.legacy).toBe("old");
        },
      ),
      10,
    );
  },
);

test.concurrent.for([false, true])(
  "an edit that could belong to either of two items is refused (storage in v1: %s)",
  async (storage, { w }) => {
    const { V1, V2 } = await converting(w, { storage, ...withRoutes });
    const spec = {
      domains: ["a"],
      routes: [
        { path: "/a", auth: "none" },
        { path: "/b", auth: "required" },
      ],
    };
    await w.admin.create(V2, { metadata: w.key("a"), spec });
    await expect(w.edit(V1, "a", { spec: { routes: [{ path: "/c" }] } })).rejects.toThrow(
      /Items of spec.routes .* one change at a time/,
    );
    await w.edit(V1, "a", { spec: { routes: [{ path: "/b" }] } });
    await w.edit(V1, "a", { spec: { routes: [{ path: "/c" }, { path: "/d" }] } });
    expect((await w.admin.get(V2, w.key("a"))).spec.routes).toEqual([
      { path: "/c", auth: "required" },
      { path: "/d" },
    ]);
  },
);

test.concurrent.for(
  [false, true].flatMap((storage) => [false, true].map((isAdmitted) => ({ storage, isAdmitted }))),
)(
  "a field of any size is stored whole or refused, and stays readable (storage in v1: $storage, with admission: $isAdmitted)",
  async ({ storage, isAdmitted }, { w }) => {
    const { V1, V2 } = await converting(w, { storage });
    if (!isAdmitted) {
      await w.admin.delete(MutatingWebhookConfiguration, { name: `${w.ns}.elsewhere` });
      await awaitAdmission(w.admin);
    }
    const outcomes = new Set();
    for (const { kind, other, field, rest } of [
      { kind: V2, other: V1, field: "plan", rest: { domains: ["a"] } },
      { kind: V1, other: V2, field: "legacy", rest: { host: "a" } },
    ]) {
      for (const kilobytes of [100, 140, 400]) {
        const key = w.key(`${field}-${kilobytes}`);
        const value = randomBytes(kilobytes * 750).toString("base64");
        // As kubectl apply does, as long as that fits.
        const annotations = kilobytes < 200 ? { copy: value } : {};
        const attempt = (write) =>
          write.then(
            () => true,
            ({ message }) => {
              expect(message).toMatch(/would lose the fields|modified/);
              return false;
            },
          );
        const isStored = await attempt(
          w.admin.create(kind, {
            metadata: { ...key, annotations },
            spec: { ...rest, [field]: value },
          }),
        );
        outcomes.add(isStored);
        if (!isStored) continue;
        await attempt(w.admin.patch(other, key, { merge: { metadata: { labels: { a: "1" } } } }));
        await attempt(
          w.admin.patch(other, key, { merge: { status: { url: "b" } }, subresource: "status" }),
        );
        const { spec, metadata } = await w.admin.get(other, key);
        if (isAdmitted)
          await attempt(
            w.admin.update(other, {
              metadata: { ...key, resourceVersion: metadata.resourceVersion },
              spec,
            }),
          );
        expect((await w.admin.get(kind, key)).spec[field] === value).toBe(true);
        await w.admin.delete(other, key);
      }
    }
    expect(outcomes).toEqual(new Set([true, false]));
  },
);

test.concurrent(
  "an object that is stored in the old version and too large for the new one is read, and not migrated with a loss",
  async ({ w }) => {
    const { V1, V2, Shop, crd } = shopsOf(w);
    await installCrds(w.admin, [V1]);
    const legacy = randomBytes(300_000).toString("base64");
    await w.admin.create(V1, { metadata: w.key("a"), spec: { host: "a", legacy } });
    await installCrds(w.admin, [Shop]);
    const operator = hookedOperator(w);
    operator.controller(Shop, { reconcile() {} });
    await serve(w, operator);
    await eventually(() =>
      expect(
        w.logs.matching(/migration .* were not written.* would lose the fields of v1/),
      ).not.toEqual([]),
    );
    expect((await w.admin.get(V2, w.key("a"))).spec).toEqual({ domains: ["a"] });
    await expect(w.edit(V1, "a", { metadata: { labels: { a: "1" } } })).rejects.toThrow(
      "would lose",
    );
    expect((await w.admin.get(V1, w.key("a"))).spec.legacy === legacy).toBe(true);
    await w.edit(V1, "a", { spec: { legacy: "short" } });
    await eventually(async () =>
      expect((await w.admin.get(CustomResourceDefinition, crd)).status.storedVersions).toEqual([
        "v2",
      ]),
    );
  },
);

test.concurrent(
  "while the operator is down, only a write that would lose fields is refused",
  async ({ w }) => {
    const { V1, V2, stop } = await converting(w, { storage: true });
    await w.admin.create(V2, { metadata: w.key("a"), spec: { domains: ["a"], plan: "gold" } });
    await hasStatus(w, V2, "a");
    const { webhooks } = await w.admin.get(MutatingWebhookConfiguration, {
      name: `${w.ns}.elsewhere`,
    });
    await stop();
    await w.admin.create(MutatingWebhookConfiguration, { metadata: { name: w.ns }, webhooks });
    w.defer(() => w.admin.delete(MutatingWebhookConfiguration, { name: w.ns }));
    await awaitAdmission(w.admin);
    await w.admin.create(V1, { metadata: w.key("b"), spec: { host: "b" } });
    await replace(w, V1, "b", { host: "c" });
    await w.edit(V1, "a", { spec: { legacy: "1" } });
    await expect(replace(w, V1, "a", { host: "a" })).rejects.toThrow("keep-fields");
  },
);
