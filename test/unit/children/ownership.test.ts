import fc from "fast-check";
import { expect, test } from "vitest";
import { isChild, likelyCopies, ownershipOf } from "../../../src/children/owning/ownership.ts";
import { claimantOf, formatOrigin, parseOrigin } from "../../../src/resource/child-marks.ts";
import { check } from "../../support/property.ts";

// The stored forms are spelt out, as they must be read for ever.
const ours = "keelson.dev/applied-000000000001";
const theirs = "keelson.dev/applied-000000000002";
const time = "2030-01-10T00:00:00Z";
const ownerWith = (metadata) => ({
  apiVersion: "example.com/v2",
  kind: "Shop",
  metadata: { namespace: "prod", name: "cart", uid: "now", creationTimestamp: time, ...metadata },
});
const origin = (uid, { owner = "prod/cart", child = "Secret/prod/login" } = {}) => ({
  "keelson.dev/origin": `{"owner":"Shop.example.com/${owner}","uid":"${uid}","child":"${child}"}`,
});
const made = (uid, place) => ({ [ours]: "ensured", ...origin(uid, place) });
const reference = (uid, name = "cart") => [
  { apiVersion: "example.com/v1", kind: "Shop", name, uid, controller: true },
];
const labelled = (uid, annotations, owner = "prod/cart") => ({
  labels: { "keelson.dev/owner-uid": uid },
  annotations: { "keelson.dev/owner": `Shop.example.com/${owner}`, ...annotations },
});
const writtenBy = (manager, more) => [
  {
    manager,
    operation: "Apply",
    time,
    fieldsV1: { "f:metadata": { "f:ownerReferences": { 'k:{"uid":"now"}': {} } } },
    ...more,
  },
];
const childWith = ({ kind = "Secret", ...metadata }) => ({
  apiVersion: "v1",
  kind,
  metadata: { namespace: "prod", name: "login", creationTimestamp: time, ...metadata },
});
const claimant = ({ isByLabel = false, ...owner } = {}) => ({
  owner: ownerWith(owner),
  isByLabel,
  fieldManager: "shop/shop",
  annotation: ours,
});
const byLabel = { isByLabel: true };
const staging = { namespace: "staging" };
const elsewhere = { child: "Secret/shared/login" };
const linked = { ownerReferences: reference("now") };
const old = { [ours]: "ensured" };

// prettier-ignore
test.for([
  ["as made, by reference", { ...linked, annotations: made("now") }, {}, "ours"],
  ["as made, by label", labelled("now", made("now")), byLabel, "ours"],
  ["made by nobody that we know", {}, {}, "stranger"],

  ["restored, by reference", { annotations: made("then") }, {}, "take-back"],
  ["restored, by label", labelled("then", made("then")), byLabel, "take-back"],
  ["restored with its old reference", { ownerReferences: reference("then"), annotations: made("then") }, {}, "rival"],
  ["restored with a reference that the tool has mended", { ...linked, annotations: made("then") }, {}, "ours"],
  ["restored for an owner that is being deleted", { annotations: made("then") }, { deletionTimestamp: time }, "too-late"],
  ["restored with its owner into another namespace", { ...staging, annotations: made("then") }, staging, "take-back by name"],
  ["the same, with a generated name", { ...staging, annotations: { ...made("then"), [ours]: "created" } }, staging, "take-back"],
  ["the same, from one other namespace to another", { namespace: "shared-2", ...labelled("then", made("then", elsewhere)) }, { ...staging, ...byLabel }, "take-back by name"],

  ["copied to another namespace, long before an owner of its name came there", { ...staging, annotations: made("then"), creationTimestamp: "2029-01-01T00:00:00Z" }, staging, "copy"],
  ["the same, by label", { ...staging, ...labelled("then", made("then")), creationTimestamp: "2029-01-01T00:00:00Z" }, { ...staging, ...byLabel }, "copy"],
  ["copied to another namespace", { ...staging, ...labelled("now", made("now")) }, byLabel, "copy"],
  ["copied long after an owner of the name was made there", { ...staging, creationTimestamp: "2030-02-01T00:00:00Z", annotations: made("then") }, staging, "copy"],
  ["copied beside an owner of another name", { ...staging, annotations: made("then") }, { ...staging, name: "till" }, "copy"],
  ["its marks copied to another kind", { kind: "ConfigMap", ...labelled("now", made("now")) }, byLabel, "copy"],
  ["left behind by a copy of its owner", { namespace: "shared", ...labelled("then", made("then", elsewhere)) }, { ...staging, ...byLabel }, "rival"],

  ["renamed", { name: "saved", ...linked, annotations: made("now") }, {}, "copy"],
  ["its owner renamed", { annotations: made("then") }, { name: "till" }, "stranger"],

  ["relabelled for another owner", labelled("other", made("now")), byLabel, "rival"],
  ["relabelled for this owner", labelled("now", made("other", { owner: "prod/till" }), "prod/till"), byLabel, "rival"],
  ["handed to this owner", { ...linked, annotations: made("other", { owner: "prod/till" }) }, {}, "sibling"],
  ["its label removed", { annotations: made("now") }, byLabel, "take-back by name"],
  ["adopted by a controller besides", { ...labelled("now", made("now")), ownerReferences: reference("other", "till") }, byLabel, "sibling"],

  ["orphaned by an earlier owner of the name", { annotations: made("then") }, byLabel, "take-back"],
  ["orphaned by this owner's delete", { annotations: made("now") }, { deletionTimestamp: time }, "too-late"],
  ["detached by hand", { annotations: made("now") }, {}, "take-back by name"],

  ["migrated from a label to a reference", labelled("now", made("now")), {}, "take-back"],
  ["migrated from a reference to a label", { ...linked, annotations: made("now") }, byLabel, "ours"],
  ["made by 0.1", { ...linked, managedFields: writtenBy("shop/shop") }, {}, "ours"],
  ["made by 0.1, with no managedFields", linked, {}, "sibling"],
  ["made through ctx.client", { ...linked, managedFields: writtenBy("shop/shop", { operation: "Update" }) }, {}, "sibling"],
  ["made by 0.2, by reference, with no managedFields", { ...linked, annotations: old }, {}, "ours"],
  ["made by 0.2, by reference, and restored", { annotations: old }, {}, "stranger"],
  ["made by 0.2, by label", { ...labelled("now", old), managedFields: writtenBy("shop/shop") }, byLabel, "ours"],
  ["made by 0.2, by label, and restored", labelled("then", old), byLabel, "take-back by name"],
  ["made by 0.2, by label, and copied", { ...labelled("now", old), managedFields: writtenBy("kubectl") }, byLabel, "unproven"],
  ["the same, with its managedFields", { ...labelled("now", old), managedFields: writtenBy("shop/shop", { time: "2030-01-01T00:00:00Z" }) }, byLabel, "unproven"],
  ["with a garbled origin", { annotations: { ...old, "keelson.dev/origin": "null" } }, {}, "stranger"],

  ["made by a sibling controller", { ...linked, annotations: { [theirs]: "ensured", ...origin("now") } }, {}, "sibling"],
  ["made by a sibling controller of 0.2", { ...linked, annotations: { [theirs]: "ensured" } }, {}, "sibling"],
  ["made by a sibling controller, and restored", { annotations: { [theirs]: "ensured", ...origin("then") } }, {}, "stranger"],
  ["made by a sibling install, which has the same field manager", labelled("now", made("now")), byLabel, "ours"],
])("a child: %s", ([, child, owner, expected]) => {
  const { verdict, why, needsAsking } = ownershipOf(childWith(child), claimant(owner));
  expect(why ?? (needsAsking ? `${verdict} by name` : verdict)).toBe(expected);
});

test("whatever marks a child has, at most one of two owners has it or takes it back unasked", () => {
  const uid = fc.constantFrom("now", "other", "then");
  const key = fc.constantFrom("prod/cart", "prod/till", "staging/cart");
  const marks = fc.record(
    {
      reference: uid,
      label: fc.tuple(uid, key),
      origin: fc.tuple(uid, key, fc.constantFrom("Secret/prod/login", "Secret/staging/login")),
    },
    { requiredKeys: ["origin"] },
  );
  return check(
    fc.property(
      marks,
      fc.boolean(),
      ({ reference: referenced, label, origin: [madeFor, owner, child] }, isByLabel) => {
        const annotations = made(madeFor, { owner, child });
        const stored = childWith({
          ownerReferences: referenced && reference(referenced),
          ...(label ? labelled(label[0], annotations, label[1]) : { annotations }),
        });
        const verdicts = [{}, { name: "till", uid: "other" }].map((each) =>
          ownershipOf(stored, claimant({ ...each, isByLabel })),
        );
        expect(verdicts.filter(({ verdict }) => verdict !== "not-ours").length).toBeLessThan(2);
        if (referenced === "then" && !isByLabel) expect(verdicts.some(isChild)).toBe(false);
      },
    ),
    2_000,
  );
});

test("of children without an origin that have one mark, all but the original may be copies", () => {
  const child = (uid, annotations, more) =>
    childWith({ uid, resourceVersion: "1", annotations, ...more });
  const later = { creationTimestamp: "2030-01-11T00:00:00Z" };
  const children = [
    child("copy of the marked", old),
    child("marked", made("now"), later),
    child("younger", { [ours]: "digest" }, later),
    child("older", { [ours]: "digest" }),
    child("another name", old, { name: "other" }),
  ];
  expect(likelyCopies(children, claimant(byLabel))).toEqual(
    new Set(["copy of the marked", "younger"]),
  );
});

test("an origin is read as it was written, and no text makes its readers throw", async () => {
  const part = fc.string({ minLength: 1 }).filter((text) => !text.includes("/"));
  const identity = fc.record(
    { type: part, namespace: part, name: part },
    { requiredKeys: ["type", "name"] },
  );
  await check(
    fc.property(fc.record({ owner: identity, uid: fc.string(), child: identity }), (written) => {
      expect(parseOrigin(formatOrigin(written))).toEqual(written);
    }),
  );
  await check(
    fc.property(fc.oneof(fc.string(), fc.json()), (text) => {
      expect(claimantOf({ "keelson.dev/origin": text }, "a")).toBeUndefined();
    }),
  );
});
