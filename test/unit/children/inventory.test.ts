import fc from "fast-check";
import { ClusterRole, ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import {
  emptyInventory,
  formatInventory,
  inventoryFor,
  parseInventory,
  placeOf,
  withNewPlace,
  withoutNamespaces,
} from "../../../src/children/inventory/format.ts";
import { check } from "../../support/property.ts";

const holds = (input, predicate) => check(fc.property(input, predicate));

const ownerOf = (metadata = {}) => ({
  apiVersion: "example.com/v1",
  kind: "Shop",
  metadata: { namespace: "shop", name: "a", uid: "u1", ...metadata },
});
const empty = emptyInventory(ownerOf());
const at = (kind, namespace, more) => ({ kind, namespace, isClusterWide: true, ...more });
const covers = (data, { kind, namespace }) => {
  const place = placeOf(data, kind);
  return place !== undefined && (place.namespaces?.includes(namespace) ?? true);
};
const anyPlace = fc.oneof(
  fc.constant(at(ClusterRole)),
  fc
    .tuple(fc.constantFrom(ConfigMap, Secret), fc.nat(30), fc.constantFrom(undefined, "", "x"))
    .map(([kind, index, listedAs]) => at(kind, `n${index}`, { listedAs })),
);

test("the inventory, which lives on in clusters, keeps its form", () => {
  const places = [at(ConfigMap, "shop", { listedAs: "deployer", hasAsked: true }), at(ClusterRole)];
  const text =
    '{"owner":"Shop.example.com/shop/a","uid":"u1","places":[' +
    '{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRole","plural":"clusterroles"},' +
    '{"apiVersion":"v1","kind":"ConfigMap","plural":"configmaps","namespaces":["shop"],"listedAs":"deployer","listedIn":["shop"],"hasAsked":true}]}';
  expect(formatInventory(places.reduce(withNewPlace, empty))).toBe(text);
  expect(formatInventory(parseInventory(text))).toBe(text);
});

test("every place that was added is covered after a round trip, and adding it again changes nothing", () => {
  return holds(fc.array(anyPlace, { maxLength: 80, size: "max" }), (places) => {
    const data = parseInventory(formatInventory(places.reduce(withNewPlace, empty)));
    for (const place of places) {
      expect(covers(data, place)).toBe(true);
      expect(withNewPlace(data, { ...place, listedAs: undefined })).toBe(data);
    }
  });
});

test("emptying one namespace uncovers no other place", () => {
  return holds(
    fc.tuple(fc.array(anyPlace, { maxLength: 60, size: "max" }), fc.nat(30)),
    ([places, index]) => {
      const data = withoutNamespaces(places.reduce(withNewPlace, empty), {
        kind: ConfigMap,
        empty: [`n${index}`],
      });
      const others = places.filter(
        ({ kind, namespace }) => kind !== ConfigMap || namespace !== `n${index}`,
      );
      expect(others.filter((place) => !covers(data, place))).toEqual([]);
    },
  );
});

test("its size does not grow with the namespaces of its children", () => {
  const places = Array.from({ length: 10_000 }, (_, index) => at(ConfigMap, `n${index}`));
  expect(formatInventory(places.reduce(withNewPlace, empty)).length).toBeLessThan(200);
});

test("one that would not fit an annotation is refused with a remedy", () => {
  const places = Array.from({ length: 2_000 }, (_, index) => ({
    ...ConfigMap,
    kind: `K${index}`,
    namespaces: ["shop"],
  }));
  expect(() => formatInventory({ ...empty, places })).toThrow(/128 KiB. Divide the children/);
});

test("whatever text is stored, what is read of it is safe in a path and a selector", () => {
  const field = fc.oneof(
    fc.jsonValue({ maxDepth: 1 }),
    fc.constantFrom("v1", "Secret", "secrets", "../x", "a,b", ["shop"], ["a/b"]),
  );
  const place = fc.record(
    { apiVersion: field, kind: field, plural: field, namespaces: field, listedAs: field },
    { requiredKeys: [] },
  );
  const stored = fc.record({
    owner: fc.constant(empty.owner),
    uid: field,
    earlierUids: field,
    places: fc.array(place),
  });
  return holds(
    fc.oneof(
      fc.string(),
      stored.map((each) => JSON.stringify(each)),
    ),
    (text) => {
      const { uid = "u", earlierUids = [], places = [] } = parseInventory(text) ?? {};
      const words = places.flatMap(({ kind, plural, namespaces = [], listedAs = "" }) => [
        kind,
        plural,
        listedAs,
        ...namespaces,
      ]);
      expect([uid, ...earlierUids, ...words].join("")).toMatch(/^[\w.-]*$/);
    },
  );
});

test("it follows its owner through a restore and a move, and holds nothing for another name", () => {
  const stored = [at(ConfigMap, "shop"), at(ConfigMap, "far")].reduce(withNewPlace, empty);
  expect(inventoryFor(stored, ownerOf())).toBe(stored);
  expect(inventoryFor(stored, ownerOf({ uid: "u2", namespace: "moved" }))).toMatchObject({
    owner: "Shop.example.com/moved/a",
    uid: "u2",
    earlierUids: ["u1"],
    places: [{ namespaces: ["far", "moved"] }],
  });
  expect(inventoryFor(stored, ownerOf({ uid: "u2", name: "copy" })).places).toEqual([]);
});
