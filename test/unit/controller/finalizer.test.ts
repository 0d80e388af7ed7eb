import { expect, test } from "vitest";
import { parseFilter, selectionOf } from "../../../src/cache/selection.ts";
import { childrenFinalizer } from "../../../src/children/owning/deletion-markers.ts";
import { finalizerFor } from "../../../src/controller/finalizing/finalizer.ts";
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
