import { toJsonPointer, valueIn, type TreePath } from "../../base/index.ts";
import { valueAt } from "../../children/index.ts";
import { isApiError } from "../../client/index.ts";
import {
  controllerOf,
  createdMark,
  ensuredMark,
  type FieldSet,
  type KubeObject,
  type ManagedFieldsEntry,
} from "../../resource/index.ts";
import { currentOf, kindAndKey, type Tracked } from "../ledger.ts";
import { shuffled } from "../random.ts";
import { marksOf } from "../snapshot.ts";
import type { Trial } from "./trial.ts";

/** The children that the operator should keep in place, and whether it should also undo an edit. */
export function childrenOf({
  ledger,
}: Trial): { place: Tracked; name: string; isApplied: boolean }[] {
  return ledger.alive.flatMap(({ place, object }) => {
    const marks = marksOf(object);
    const { generateName, ownerReferences } = object.metadata;
    const isApplied = appliedFields(object).length > 0 && !marks.includes(ensuredMark);
    // What was created once through ctx.client is a child if it has a controller, unless it is meant to end.
    const isLasting =
      controllerOf(ownerReferences) !== undefined &&
      !generateName &&
      object.kind !== "Job" &&
      object.kind !== "Pod";
    const counts =
      place.madeBy === "operator" &&
      place.madeIn === "samples" &&
      !marks.includes(createdMark) &&
      (marks.length > 0 || isApplied || isLasting);
    return counts ? [{ place, name: kindAndKey(object), isApplied }] : [];
  });
}

function appliedFields({ metadata }: KubeObject): FieldSet[] {
  return ((metadata.managedFields ?? []) as ManagedFieldsEntry[]).flatMap(
    ({ operation, subresource, fieldsV1 }) =>
      operation === "Apply" && !subresource && fieldsV1 ? [fieldsV1] : [],
  );
}

/** The plain values in a field set. The key of a list's item is left out, as another key makes it somebody else's item. */
function leavesOf(
  set: FieldSet,
  value: unknown,
  { path, keys = [] }: { path: TreePath; keys?: readonly string[] },
): { path: TreePath; value: unknown }[] {
  return Object.entries(set).flatMap(([step, inner]) => {
    const member = valueAt(value, step);
    if (
      step === "." ||
      step.startsWith("v:") ||
      member === undefined ||
      keys.includes(step.slice(2))
    )
      return [];
    if (Array.isArray(value))
      return leavesOf(inner, member, {
        path: [...path, value.indexOf(member)],
        keys: Object.keys(JSON.parse(step.slice(2)) as object),
      });
    const here = [...path, step.slice(2)];
    return typeof member === "object"
      ? leavesOf(inner, member, { path: here })
      : [{ path: here, value: member }];
  });
}

/** Edits one applied field, as a person might. Gives its path and a test of whether it is back, unless the server takes no edit. */
export async function editChild(
  { ledger }: Trial,
  place: Tracked,
  random: () => number,
): Promise<{ field: string; isBack: () => boolean } | undefined> {
  const object = currentOf(place)!;
  const leaves = appliedFields(object).flatMap((set) => leavesOf(set, object, { path: [] }));
  // Changing its marks or its labels would make it another's, or hide it from the operator's selectors.
  for (const { path, value } of shuffled(
    leaves.filter(({ path: [top] }) => top !== "metadata" && top !== "immutable"),
    random,
  ).slice(0, 10)) {
    const text =
      object.kind === "Secret" && path[0] === "data" ? btoa("edited") : `${String(value)}x`;
    const edited =
      typeof value === "string" ? text : typeof value === "number" ? value + 1 : !value;
    try {
      await ledger.write(place, {
        method: "PATCH",
        contentType: "application/json-patch+json",
        query: { fieldManager: "somebody" },
        body: [{ op: "replace", path: toJsonPointer(path), value: edited }],
      });
    } catch (error) {
      if (isApiError(error) && error.code >= 400 && error.code < 500) continue;
      throw error;
    }
    return {
      field: path.join("."),
      isBack: () => valueIn(currentOf(place), path) === value,
    };
  }
  return undefined;
}
