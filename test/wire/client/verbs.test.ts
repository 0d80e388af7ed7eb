import * as kinds from "keelson/kinds";
import { ConfigMap, Deployment, Secret } from "keelson/kinds";
import { expect } from "vitest";
import {
  formatLabelSelector,
  matchesLabels,
  parseLabelSelector,
} from "../../../src/resource/label-selector.ts";
import { Widget } from "../../support/widget.ts";
import { test, times } from "../../support/world.ts";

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

test.concurrent("update refuses an integer that has been rounded", async ({ w }) => {
  const draft = deployment(w.key("a"));
  draft.spec.template.spec.terminationGracePeriodSeconds = 2 ** 60;
  const input = JSON.stringify({ apiVersion: "apps/v1", kind: "Deployment", ...draft }).replace(
    "847000",
    "847001",
  );
  await w.kubectl(["create", "-f", "-"], { input });
  await expect(
    w.client.update(Deployment, await w.client.get(Deployment, w.key("a"))),
  ).rejects.toThrow(/terminationGracePeriodSeconds is an integer beyond 2\^53/);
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

test.concurrent("apply stores the characters that YAML would fold or refuse", async ({ w }) => {
  const data = { text: "a\u0085b\x7f \u2028 c\uffff" };
  expect((await w.client.apply(ConfigMap, { metadata: w.key("a"), data })).data).toEqual(data);
});
