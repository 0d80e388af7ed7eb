import { ApiError, connect, defineKind, toCrd } from "keelson";
import * as kinds from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { z } from "zod";
import {
  formatLabelSelector,
  matchesLabels,
  parseLabelSelector,
} from "../../src/resource/label-selector.ts";
import { uniqueResource, Widget } from "../support/widget.ts";
import { eventually, test, times } from "../support/world.ts";

const { ConfigMap, Deployment, Secret } = kinds;
const labels = { app: "a" };
const deployment = (metadata) => ({
  metadata,
  spec: {
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers: [{ name: "a", image: "a" }] } },
  },
});

test.concurrent("all verbs, the four patch types, status and dry run", async ({ w }) => {
  const { client, key } = w;
  const created = await client.create(ConfigMap, { metadata: key("a"), data: { a: "1" } });
  await client.update(ConfigMap, { ...created, data: { b: "2", gone: "" } });
  await expect(client.update(ConfigMap, created)).rejects.toMatchObject({
    code: 409,
    reason: "Conflict",
  });
  await client.patch(ConfigMap, key("a"), { merge: { data: { c: "3", gone: null } } });
  await client.patch(ConfigMap, key("a"), { json: [{ op: "add", path: "/data/d", value: "4" }] });
  await client.patch(ConfigMap, key("a"), { strategic: { data: { e: "5" } } });
  const contested = { metadata: key("a"), data: { e: "6" } };
  await expect(client.apply(ConfigMap, contested, { fieldManager: "x" })).rejects.toMatchObject({
    causes: [{ reason: "FieldManagerConflict" }],
  });
  await client.apply(ConfigMap, contested, { fieldManager: "x", force: true });
  await client.patch(ConfigMap, key("a"), { merge: { data: null }, dryRun: true });
  await client.delete(ConfigMap, key("a"), { dryRun: true });
  expect((await client.get(ConfigMap, key("a"))).data).toEqual({ b: "2", c: "3", d: "4", e: "6" });
  await expect(
    client.delete(ConfigMap, key("a"), { preconditions: { uid: "other" } }),
  ).rejects.toThrow(/409/);
  expect([
    await client.delete(ConfigMap, key("a")),
    await client.delete(ConfigMap, key("a")),
    await client.get(ConfigMap, key("a")),
  ]).toEqual([true, false, undefined]);

  await w.widget("w", {}, { labels });
  await w.widget("kept");
  expect(
    (
      await client.patch(Widget, key("w"), {
        merge: { status: { note: "n" } },
        subresource: "status",
      })
    ).status,
  ).toEqual({ note: "n" });
  await client.deleteAll(Widget, { namespace: w.ns, labels });
  expect(await client.list(Widget, { namespace: w.ns })).toMatchObject([
    { metadata: { name: "kept" } },
  ]);
});

test.concurrent(
  "lists are paged, typed, restarted when a page expires, and can be metadata only",
  async ({ w }) => {
    await times(7, (index) => w.map(`m${index}`, { big: "é".repeat(9_000) }));
    w.proxy.inject({}, { type: "rechunk", bytes: 997 });
    w.proxy.inject(({ url }) => url.searchParams.has("continue"), {
      type: "answer",
      code: 410,
      times: 1,
    });
    const maps = await w.client.list(ConfigMap, { namespace: w.ns, pageSize: 3 });
    expect(maps.map(({ apiVersion, kind, data }) => [apiVersion, kind, data.big])).toEqual(
      Array.from({ length: 7 }, () => ["v1", "ConfigMap", "é".repeat(9_000)]),
    );
    expect(w.proxy.requests({ verb: "list" })).toHaveLength(5);
    const [slim] = await w.client.list(ConfigMap, { namespace: w.ns, metadataOnly: true });
    expect(slim).toEqual({ apiVersion: "v1", kind: "ConfigMap", metadata: maps[0].metadata });
    expect(await w.client.get(ConfigMap, w.key("m0"), { metadataOnly: true })).toEqual(slim);
    expect(await w.client.list(Secret, { namespace: w.ns, metadataOnly: true })).toEqual([]);
  },
);

test.concurrent(
  "selectors mean here what they mean to the server, and odd names stay names",
  async ({ w }) => {
    const all = await Promise.all(
      [{}, { a: "" }, { a: "5" }, { a: "x", b: "y" }].map((each, index) =>
        w.map(`m${index}`, {}, { labels: each }),
      ),
    );
    for (const text of ["a", "!a", "a=", "a!=x", "a in (x,)", "a notin (5,x),!b", "a>4", "a<5"]) {
      const parsed = parseLabelSelector(text);
      const expected = all.filter(({ metadata }) => matchesLabels(parsed, metadata.labels));
      expect(
        await w.client.list(ConfigMap, { namespace: w.ns, labels: formatLabelSelector(parsed) }),
        text,
      ).toEqual(expected);
    }
    const name = "a?b#c,d=e\\f &é";
    await w.client.create(kinds.Role, { metadata: w.key(name) });
    expect((await w.client.get(kinds.Role, w.key(name))).metadata.name).toBe(name);
    expect(
      await w.client.list(kinds.Role, { namespace: w.ns, fields: { "metadata.name": name } }),
    ).toHaveLength(1);
    const before = w.proxy.requests().length;
    for (const key of [
      w.key(".."),
      w.key("../secrets/a"),
      w.key(""),
      { name: "a" },
      { namespace: "..", name: "a" },
    ]) {
      await expect(w.client.delete(ConfigMap, key)).rejects.toThrow(TypeError);
    }
    expect(w.proxy.requests()).toHaveLength(before);
  },
);

test.concurrent(
  "errors name the verb and the resource, and never quote a Secret",
  async ({ w }) => {
    const invalid = await w.client
      .create(ConfigMap, { metadata: w.key("NOT_VALID") })
      .catch((error) => error);
    expect(invalid).toBeInstanceOf(ApiError);
    expect(invalid).toMatchObject({
      code: 422,
      reason: "Invalid",
      causes: [{ field: "metadata.name" }],
      message: expect.stringContaining(`create configmaps "NOT_VALID" in namespace ${w.ns}`),
    });
    for (const apiVersion of ["none.example.com/v1", "apps/v1"]) {
      await expect(
        w.client.get(defineKind({ ...Widget, apiVersion }), w.key("a")),
      ).rejects.toMatchObject({ reason: "KindNotServed" });
    }
    const echoed = (kind) =>
      w.client
        .apply(kind, { metadata: w.key("s"), data: { a: ["hunter2"] } })
        .catch((error) => JSON.stringify([error.stack, error]));
    expect(await echoed(ConfigMap)).toContain("hunter2");
    expect(await echoed(Secret)).not.toContain("hunter2");
  },
);

test.concurrent("update refuses an integer that has been rounded", async ({ w }) => {
  const draft = deployment(w.key("a"));
  draft.spec.template.spec.terminationGracePeriodSeconds = 2 ** 60;
  await expect(
    w.client.update(Deployment, await w.client.create(Deployment, draft)),
  ).rejects.toThrow(/terminationGracePeriodSeconds is an integer beyond 2\^53/);
});

test.concurrent(
  "Retry-After is honoured, other failures are not retried, and a warning is logged once",
  async ({ w }) => {
    w.proxy.inject(
      { name: "a" },
      {
        type: "answer",
        code: 429,
        body: "Too many requests",
        headers: { "retry-after": "1" },
        times: 1,
      },
    );
    w.proxy.inject({ name: "b" }, { type: "answer", code: 500 });
    await w.client.get(ConfigMap, w.key("a"));
    const [first, second] = w.proxy.requests({ name: "a" });
    expect(second.at - first.at).toBeGreaterThan(990);
    await expect(w.client.get(ConfigMap, w.key("b"))).rejects.toMatchObject({ code: 500 });
    expect(w.proxy.requests({ name: "b" })).toHaveLength(1);
    for (const name of "xy")
      await w.client.create(ConfigMap, { metadata: w.key(name), surplus: 1 });
    expect(w.logs.matching(/unknown field "surplus"/)).toHaveLength(1);
  },
);

test.concurrent("every request ends at its timeout, its signal or the close", async ({ w }) => {
  w.proxy.inject({ verb: "get" }, { type: "hold" });
  w.proxy.inject({ verb: "list" }, { type: "stall", afterBytes: 10 });
  await expect(w.client.get(ConfigMap, w.key("a"), { timeoutMs: 100 })).rejects.toMatchObject({
    code: 0,
    reason: "Timeout",
  });
  await expect(w.client.list(ConfigMap, { namespace: w.ns, timeoutMs: 300 })).rejects.toMatchObject(
    { reason: "Timeout" },
  );
  await expect(
    w.client.get(ConfigMap, w.key("a"), { signal: AbortSignal.timeout(50) }),
  ).rejects.toMatchObject({ name: "TimeoutError" });
  const pending = Promise.allSettled(
    Array.from({ length: 100 }, () => w.client.get(ConfigMap, w.key("a"))),
  );
  await eventually(() => expect(w.proxy.open()).toHaveLength(64));
  await w.client.close();
  expect(new Set((await pending).map(({ reason }) => reason.message))).toEqual(
    new Set(["The client is closed"]),
  );
  await eventually(() => expect(w.proxy.open()).toEqual([]));
});

test.concurrent(
  "discovery finds kinds by any name, and refreshes on a miss and after 30 s",
  async ({ w }) => {
    let offsetMs = 0;
    const real = w.client.connection.settings.clock;
    const client = await connect({
      kubeconfig: w.proxy.kubeconfigPath,
      clock: { ...real, now: () => real.now() + offsetMs },
    });
    w.defer(() => client.close());
    for (const name of ["Deployment", "DEPLOYMENTS", "deployment", "Deploy", "deployments.apps"])
      expect(await client.resolveKind(name)).toEqual(Deployment);
    expect(await client.resolveKind("events")).toEqual(kinds.Event);
    expect(await client.resolveKind("event", { apiVersion: "events.k8s.io/v1" })).toEqual(
      kinds.EventsV1Event,
    );
    expect(w.proxy.requests()).toHaveLength(2);
    offsetMs = 30_001;
    await client.resolveKind("wdg");
    expect(w.proxy.requests()).toHaveLength(4);

    const Thing = uniqueResource();
    await expect(client.resolveKind("thing", Thing)).rejects.toThrow(/no kind named "thing"/);
    await installCrds(w.admin, [Thing]);
    await eventually(async () =>
      expect((await client.resolveKind("thing", Thing)).plural).toBe("things"),
    );
  },
);

test.concurrent("keelson/kinds has every stable built-in resource", async ({ w }) => {
  const served = (await w.kubectl(["api-resources", "--no-headers", "-o", "name"]))
    .split("\n")
    .filter((name) => name && !name.endsWith("example.com"));
  const ours = Object.values(kinds).map(({ plural, apiVersion }) =>
    [plural, ...apiVersion.split("/").slice(0, -1)].join("."),
  );
  expect(new Set(ours)).toEqual(new Set(served));
});

test.concurrent(
  "scale works for built-in, custom and run-time kinds, down to zero",
  async ({ w }) => {
    await w.client.create(Deployment, deployment(w.key("a")));
    await w.widget("a");
    for (const kind of [Deployment, await w.client.resolveKind("wdg")]) {
      expect(await w.client.setScale(kind, w.key("a"), { replicas: 0 })).toMatchObject({
        replicas: 0,
      });
      expect(await w.client.getScale(kind, w.key("a"))).toMatchObject({
        replicas: 0,
        currentReplicas: 0,
      });
      expect(await w.client.setScale(kind, w.key("a"), { replicas: 3 })).toMatchObject({
        replicas: 3,
      });
    }
  },
);

test.concurrent(
  "the server accepts a CRD with every schema feature, and enforces it",
  async ({ w }) => {
    const rule = (text) => ({
      "x-kubernetes-validations": [{ rule: text, message: "broke a rule" }],
    });
    const shared = z.object({ n: z.int().default(4) }).meta({ id: "shared" });
    const spec = z
      .object({
        mode: z.enum(["a", "b"]).default("a").describe("How it works."),
        maybe: z.enum(["a", "b"]).nullable().optional(),
        port: z.union([z.int(), z.string()]).optional(),
        limits: z.record(z.string(), z.number().positive()).optional(),
        free: z.unknown().optional(),
        json: z.json().optional(),
        open: z.looseObject({ known: z.string().optional() }).optional(),
        source: z
          .discriminatedUnion("source-type", [
            z
              .object({
                "source-type": z.literal("git"),
                url: z.url(),
                depth: z.int().default(1),
                extra: z.string().optional(),
              })
              .meta(rule("self.url != 'a:b'")),
            z.object({
              "source-type": z.literal("disk"),
              path: z.string(),
              extra: z.array(z.int()).optional(),
            }),
          ])
          .optional(),
        formats: z
          .object({
            a: z.email(),
            b: z.uuid(),
            c: z.iso.datetime(),
            d: z.iso.duration(),
            e: z.hostname(),
            f: z.ipv6(),
            g: z.base64(),
            h: z.emoji(),
            i: z.cidrv4(),
          })
          .partial()
          .optional(),
        word: z
          .string()
          .regex(/^[a-z]+$/i)
          .optional(),
        both: z.string().startsWith("a").endsWith("z").optional(),
        first: shared.prefault({}),
        second: shared.nullable().optional(),
        min: z.int().default(0),
      })
      .meta(rule("self.min < 10"));
    const printerColumns = [{ name: "Mode", type: "string", jsonPath: ".spec.mode" }];
    const Thing = uniqueResource(spec, {
      shortNames: [`t${w.ns.slice(5)}`],
      printerColumns,
      selectableFields: [".spec.mode"],
    });
    await w.admin.create(kinds.CustomResourceDefinition, toCrd(Thing), {
      dryRun: true,
      fieldValidation: "Strict",
    });
    await installCrds(w.admin, [Thing]);
    const create = (given, name) =>
      w.client.create(Thing, {
        metadata: { namespace: w.ns, name, generateName: "a-" },
        spec: given,
      });

    const kept = {
      maybe: null,
      port: "http",
      limits: { a: 0.5 },
      free: { any: [null] },
      json: [1],
      open: { other: 1 },
      source: { "source-type": "disk", path: "/", extra: [1] },
      word: "ABC",
      both: "az",
      second: null,
    };
    expect((await create(kept, "full")).spec).toEqual({
      ...kept,
      mode: "a",
      min: 0,
      first: { n: 4 },
    });
    const refused = [
      { mode: "c" },
      { port: true },
      { limits: { a: 0 } },
      { min: 10 },
      { both: "a" },
      { formats: { a: "x" } },
      { source: { "source-type": "git" } },
      { source: { "source-type": "git", url: "a:b" } },
    ];
    for (const given of refused)
      await expect(create(given), JSON.stringify(given)).rejects.toMatchObject({ code: 422 });
    expect(await w.client.list(Thing, { fields: { "spec.mode": "a" } })).toHaveLength(1);
    expect(await w.kubectl(["get", Thing.definition.shortNames[0], "-n", w.ns])).toMatch(
      /NAME +MODE +READY +REASON +AGE\nfull +a/,
    );
  },
);
