import fc from "fast-check";
import { createOperator, defineExternal } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { formatInventory, parseInventory } from "../../../src/children/inventory/format.ts";
import { check } from "../../support/property.ts";

const base = { owner: "Addon.example.com/shop/a", uid: "u", places: [] };
const place = (kind) => ({
  apiVersion: "v1",
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaces: ["default"],
});

test("what an owner has in other clusters is read as it was written", async () => {
  const entry = fc.record({
    id: fc.constantFrom(undefined, "0123456789ab"),
    goneAt: fc.constantFrom(undefined, 5),
    places: fc.subarray(["ConfigMap", "Secret"].map(place), { minLength: 1 }),
  });
  await check(
    fc.property(
      fc.dictionary(fc.constantFrom("a/b", "a/constructor", "c/d.e"), entry, { minKeys: 1 }),
      (entries) => {
        const clusters = new Map(
          Object.entries(entries).map(([name, each]) => [name, { ...each }]),
        );
        expect(parseInventory(formatInventory({ ...base, clusters })).clusters).toEqual(clusters);
      },
    ),
  );
});

test("a garbled record of clusters gives only names that a Secret can have", async () => {
  const clusters = fc.dictionary(
    fc.oneof(fc.string(), fc.constantFrom("a/b", "a/b/c", "../x")),
    fc.jsonValue(),
  );
  const group = fc.oneof(
    fc.jsonValue(),
    fc.record({ clusters, places: fc.constant([place("Secret")]), goneAt: fc.jsonValue() }),
  );
  await check(
    fc.property(fc.array(group), (remote) => {
      const names = [
        ...(parseInventory(JSON.stringify({ ...base, remote })).clusters?.keys() ?? []),
      ];
      expect(names.filter((name) => !/^[a-z\d-]+\/[a-z\d.-]+$/.test(name))).toEqual([]);
    }),
  );
});

test("2,000 clusters fit", () => {
  const entry = { id: "0123456789ab", places: ["ConfigMap", "Secret", "Service"].map(place) };
  const clusters = new Map(
    Array.from({ length: 2_000 }, (_, index) => [`fleet-system/store-${index}-kubeconfig`, entry]),
  );
  expect(parseInventory(formatInventory({ ...base, clusters })).clusters.size).toBe(2_000);
});

const labels = { a: "b" };
const external = defineExternal({
  name: "example.com/a",
  create() {},
  get() {},
  delete() {},
  recover: "ask",
});
const controller = (options) => (operator) =>
  operator.controller(ConfigMap, { reconcile() {}, ...options(operator.clusters({ labels })) });

test.for([
  [(operator) => operator.clusters({}), "needs labels"],
  [
    (operator) => operator.clusters({ labels, allowExec: { commands: ["aws"] } }),
    "list of the namespaces",
  ],
  [controller(() => ({ in: undefined })), "in must be the result of operator.clusters"],
  [controller(() => ({ owns: [{ kind: ConfigMap, in: undefined }] })), "in must be the result"],
  [
    controller(() => ({ in: createOperator({ name: "b" }).clusters({ labels }) })),
    "another operator",
  ],
  [
    controller((fleet) => ({ owns: [{ kind: ConfigMap, in: fleet, ownedBy: "reference" }] })),
    "by reference",
  ],
  [controller((fleet) => ({ watches: [{ kind: ConfigMap, in: fleet, keys: () => [] }] })), '"in"'],
  [controller((fleet) => ({ in: fleet, owns: [external] })), "could forge"],
])("misuse %# fails at set-up", ([declare, text]) => {
  expect(() => declare(createOperator({ name: "a" }))).toThrow(text);
});
