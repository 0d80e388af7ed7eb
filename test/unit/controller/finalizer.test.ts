import { expect, test } from "vitest";
import { parseFilter, selectionOf } from "../../../src/cache/selection.ts";
import { childrenFinalizer } from "../../../src/children/owning/deletion-markers.ts";
import {
  finalizerFor,
  finalizerPatch,
  hasEscapedFinalizer,
  nextStep,
} from "../../../src/controller/finalizing/finalizer.ts";
import { Widget } from "../../support/widget.ts";

test("the scope annotation, which lives on in clusters, keeps its form", () => {
  const { scopeAnnotation } = finalizerFor(
    ["example.com/clean-up"],
    selectionOf(Widget, parseFilter({ labels: { shard: "a" } })),
  );
  expect(scopeAnnotation).toEqual({ key: "keelson.dev/scope-8b609af2e937", value: "e2f8120c953c" });
});

test("so does the finalizer of children that are owned by label", () => {
  expect(childrenFinalizer("shop/widget")).toBe("keelson.dev/children-a2f3f5c1b28e");
});

const finalizer = { names: ["ours", "children"], scopeAnnotation: { key: "scope", value: "a" } };
const both = finalizer.names;

test.for([
  // Its finalizers, the scope that it names, whether it is selected, whether it is being deleted.
  [[], undefined, true, false, "add-finalizer"],
  [["ours"], "a", true, false, "add-finalizer"],
  [both, undefined, true, false, "add-finalizer"],
  [both, "b", true, false, "add-finalizer"],
  [both, "a", true, false, "reconcile"],
  [["children"], "b", true, true, "clean-up"],
  [["theirs"], "a", true, true, "skip"],
  [both, "a", false, false, "release"],
  [both, undefined, false, false, "release"],
  [both, "b", false, false, "skip"],
  [[], "a", false, false, "skip"],
  [both, "a", false, true, "clean-up"],
  [both, "b", false, true, "skip"],
])(
  "finalizers %j of scope %s, selected: %s, deleted: %s, lead to %s",
  ([finalizers, scope, isInScope, isDeleting, step]) => {
    const deletionTimestamp = isDeleting ? "now" : undefined;
    const metadata = { finalizers, annotations: { scope }, deletionTimestamp };
    expect(nextStep({ metadata }, { finalizer, isInScope })).toBe(step);
  },
);

test("without a finalizer, only a selected object that lives is reconciled", () => {
  const stepOf = (metadata, isInScope) => nextStep({ metadata }, { isInScope });
  expect([stepOf({}, true), stepOf({}, false), stepOf({ deletionTimestamp: "now" }, true)]).toEqual(
    ["reconcile", "skip", "skip"],
  );
});

test("the patch adds and removes only what is ours, and keeps the order of the rest", () => {
  const metadata = { finalizers: ["z", "ours", "a"], annotations: { note: "1", scope: "b" } };
  const valuesFor = (isWanted) =>
    finalizerPatch({ metadata }, { ...finalizer, isWanted }).map(({ value }) => value);
  expect(valuesFor(true)).toEqual([["z", "ours", "a", "children"], { note: "1", scope: "a" }]);
  expect(valuesFor(false)).toEqual([["z", "a"], { note: "1" }]);
});

test.for([
  ["watch", { finalizers: ["ours"] }, Infinity, true],
  ["watch", { finalizers: ["theirs"] }, 0, false],
  ["watch", { finalizers: ["ours"], isDeleting: true }, 0, false],
  ["relist", { finalizers: ["ours"] }, 299_000, true],
  ["relist", { finalizers: ["ours"] }, 301_000, false],
  ["scope", { finalizers: ["ours"] }, 0, false],
])(
  "an object that a %s shows gone, with %j added %d ms ago, has escaped its finalizer: %s",
  ([origin, last, addedMsAgo, expected]) =>
    expect(hasEscapedFinalizer(last, { names: both, origin, addedMsAgo })).toBe(expected),
);
