import fc from "fast-check";
import { defineResource, toCrd, withVersion } from "keelson";
import { expect, test } from "vitest";
import { z } from "zod";
import { Converter } from "../../../src/crd/versions/converter.ts";
import { lossOf, restored } from "../../../src/crd/versions/losses.ts";
import { ExactNumbers } from "../../../src/json/exact-numbers.ts";
import { check } from "../../support/property.ts";
import { shops } from "../../support/webhooks.ts";

const { V1, V2, Shop } = shops({ group: "example.com" });
const V3 = defineResource({
  ...V2.definition,
  apiVersion: "example.com/v3",
  spec: z.object({ sites: z.array(z.string()), plan: z.string().optional() }),
});
const plain = (value) => JSON.parse(JSON.stringify(value));
const converterOf = (resource) => {
  const converter = new Converter(resource);
  return (object, to) =>
    plain(
      converter.convert(object, { to: to.apiVersion, json: JSON, onProblem: expect.unreachable }),
    );
};

test("a loss restores the original from its round trip, whatever the two are", () =>
  check(
    fc.property(fc.jsonValue().map(plain), fc.jsonValue().map(plain), (original, back) => {
      expect(restored(back, plain({ loss: lossOf(original, back) }).loss)).toEqual(original);
    }),
    1_000,
  ));

test("any walk among three versions leads back to the same object", () => {
  const convert = converterOf(
    withVersion(Shop, {
      resource: V3,
      spec: {
        up: ({ sites, plan }) => ({ domains: sites?.toReversed(), plan }),
        down: ({ domains }) => ({ sites: domains?.slice(0, 2) }),
      },
    }),
  );
  const word = fc.string({ maxLength: 3 });
  const optional = { requiredKeys: [] };
  const starts = fc.oneof(
    fc.tuple(fc.constant(V1), fc.record({ host: word, legacy: word }, optional)),
    fc.tuple(
      fc.constant(V2),
      fc.record(
        {
          domains: fc.array(word),
          plan: word,
          ports: fc.array(fc.record({ name: word, tls: fc.boolean() }, optional)),
        },
        optional,
      ),
    ),
    fc.tuple(fc.constant(V3), fc.record({ sites: fc.array(word), plan: word }, optional)),
  );
  return check(
    fc.property(
      starts,
      fc.array(fc.constantFrom(V1, V2, V3), { maxLength: 5 }),
      ([first, spec], walk) => {
        const object = plain({
          apiVersion: first.apiVersion,
          metadata: { name: "a" },
          spec,
          status: { conditions: [{ type: "Ready" }] },
        });
        const { spec: after, status } = [...walk, first].reduce(convert, object);
        expect([after, status]).toEqual([object.spec, object.status]);
      },
    ),
    1_000,
  );
});

test("an older client can reorder, edit and add items, and each keeps its own lost fields", () => {
  const convert = converterOf(Shop);
  const ports = [
    { name: "a", port: 1, tls: true },
    { name: "b", port: 2, tls: false },
  ];
  const old = convert({ apiVersion: V2.apiVersion, metadata: {}, spec: { ports } }, V1);
  old.spec.ports = [
    { name: "c", port: 1 },
    { name: "b", port: 2 },
    { name: "a", port: 9 },
  ];
  expect(convert(old, V2).spec.ports).toEqual([
    { name: "c", port: 1 },
    ports[1],
    { ...ports[0], port: 9 },
  ]);
});

test("what was saved for one hub reaches the next, and keeps its stored form", () => {
  const stored = converterOf(Shop)(
    { apiVersion: V2.apiVersion, metadata: {}, spec: { domains: ["a"], plan: "gold" } },
    V1,
  );
  expect(stored.metadata.annotations).toEqual({
    "keelson.dev/conversion":
      '{"hub":"example.com/v2","lost":{"example.com/v2":[{"fields":{"spec":{"fields":{"plan":{"was":"","value":"gold"}}}}}]},"witnesses":{"example.com/v2":["0d41f94cf3"]}}',
    "keelson.dev/conversion-0d41f94cf3": "",
  });
  const withV2 = withVersion(V3, {
    resource: V2,
    spec: {
      up: ({ domains, plan }) => ({ sites: domains, plan }),
      down: ({ sites, plan }) => ({ domains: sites, plan }),
    },
  });
  const later = withVersion(withV2, {
    resource: V1,
    spec: { up: ({ host }) => ({ sites: [host] }), down: ({ sites }) => ({ host: sites[0] }) },
  });
  expect(converterOf(later)(stored, V3).spec).toEqual({ sites: ["a"], plan: "gold" });
});

test("withVersion refuses what the server would", () => {
  expect(toCrd(Shop).spec.versions.map(({ name, storage }) => [name, storage])).toEqual([
    ["v2", true],
    ["v1", false],
  ]);
  expect(() => withVersion(Shop, { resource: V1 })).toThrow("has that version already");
  expect(() => withVersion(V2, { resource: shops().V1 })).toThrow("the same group");
  expect(() => withVersion(V2, { resource: V1, spec: { up() {} } })).toThrow("up and down");
  expect(() =>
    withVersion(withVersion(V2, { resource: V1, storage: true }), { resource: V3, storage: true }),
  ).toThrow("only one");
});

test("64-bit integers keep their digits wherever they are moved, and text is left alone", () => {
  const near = fc.bigInt({ min: 0n, max: 50n }).map((step) => 2n ** 62n + step);
  return check(
    fc.property(
      fc.array(fc.oneof(fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n }), near), { maxLength: 60 }),
      (integers) => {
        const json = new ExactNumbers();
        const items = integers.map((each) => `[${each},"\\":${each}"]`);
        expect(json.stringify(json.parse(`[${items.join()}]`).toReversed())).toBe(
          `[${items.toReversed().join()}]`,
        );
      },
    ),
  );
});

test("the items of a map list are recognised by its keys", () => {
  const routes = (more) =>
    z
      .array(z.object({ path: z.string(), to: z.string(), ...more }))
      .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["path"] });
  const convert = converterOf(
    shops({
      group: "example.com",
      v1: { routes: routes() },
      v2: { routes: routes({ auth: z.string().optional() }) },
    }).Shop,
  );
  const spec = {
    routes: [
      { path: "/admin", to: "x", auth: "sso" },
      { path: "/", to: "y", auth: "none" },
    ],
  };
  const old = convert({ apiVersion: V2.apiVersion, metadata: {}, spec }, V1);
  old.spec.routes = [
    { path: "/", to: "y2" },
    { path: "/admin", to: "x2" },
  ];
  expect(convert(old, V2).spec.routes.map(({ auth }) => auth)).toEqual(["none", "sso"]);
});

test("an unnamed item keeps its lost field through an edit, while others are added, removed and moved", () => {
  const routes = (more) => z.array(z.object({ path: z.string(), to: z.string(), ...more }));
  const convert = converterOf(
    shops({
      group: "example.com",
      v1: { routes: routes() },
      v2: { routes: routes({ auth: z.string().optional() }) },
    }).Shop,
  );
  const fate = fc.record({
    fate: fc.constantFrom("kept", "edited", "removed", "added"),
    order: fc.nat(),
  });
  return check(
    fc.property(fc.array(fate, { maxLength: 8 }), (fates) => {
      const items = fates.map((each, index) => ({
        ...each,
        path: `/${index}`,
        to: `to${index}`,
        auth: each.fate === "added" ? undefined : `auth${index}`,
      }));
      const before = items.filter((each) => each.fate !== "added");
      const after = items
        .filter((each) => each.fate !== "removed")
        .toSorted((a, b) => a.order - b.order);
      const old = convert(
        { apiVersion: V2.apiVersion, metadata: {}, spec: { routes: before } },
        V1,
      );
      old.spec.routes = after.map(({ fate: each, path, to }) => ({
        path,
        to: each === "edited" ? `${to}!` : to,
      }));
      // An item that is added where another was removed cannot be told from an edit of that one.
      const isKnown = (_item, index) =>
        after[index].fate !== "added" || before.every((each) => each.fate !== "removed");
      expect(
        convert(old, V2)
          .spec.routes.map(({ auth }) => auth)
          .filter(isKnown),
      ).toEqual(after.map(({ auth }) => auth).filter(isKnown));
    }),
    1_000,
  );
});

test("items and fields that an older client cannot see outlast its edit of their neighbours", () => {
  const backend = { host: z.string(), port: z.int() };
  const { V1: Old, V2: New } = shops({
    group: "example.com",
    v1: { backend: z.object(backend), secret: z.string() },
    v2: {
      backends: z.array(z.object({ ...backend, weight: z.int() })),
      tls: z.object({ secret: z.string(), mode: z.string() }),
    },
  });
  const convert = converterOf(
    withVersion(New, {
      resource: Old,
      spec: {
        up: (spec) => ({
          backends: spec.backend && [spec.backend],
          tls: spec.secret && { secret: spec.secret },
        }),
        down: ({ backends, tls }) => ({ backend: backends?.[0], secret: tls?.secret }),
      },
    }),
  );
  const backends = [
    { host: "a", port: 1, weight: 9 },
    { host: "b", port: 1, weight: 1 },
  ];
  const old = convert(
    { apiVersion: New.apiVersion, metadata: {}, spec: { backends, tls: { mode: "strict" } } },
    Old,
  );
  old.spec = { backend: { host: "a", port: 2 }, secret: "s" };
  expect(convert(old, New).spec).toEqual({
    backends: [{ ...backends[0], port: 2 }, backends[1]],
    tls: { mode: "strict", secret: "s" },
  });
});
