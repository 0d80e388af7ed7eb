import { isRecord, type TreePath } from "../../base/index.ts";
import type { FieldSet, KubeObject, ManagedFieldsEntry } from "../../resource/index.ts";
import { appliedBy, isLeaf, stepFinder, union, valueAt } from "./field-set.ts";

/** Who owns the fields at one node in an object. */
interface MergeNode {
  readonly path: TreePath;
  readonly ours: FieldSet | undefined;
  readonly theirs: FieldSet | undefined;
}

/**
 * What server-side apply would make of the stored object and the body, and the paths in it that do
 * not come from the body. The server does not show the result of an apply that it rejects. We have
 * no schema, so which lists are merged by which keys is read from `managedFields`.
 */
export function mergeAsApply(
  stored: KubeObject,
  { body, manager }: { body: KubeObject; manager: string },
): { merged: KubeObject; foreign: TreePath[] } {
  const entries = (stored.metadata.managedFields ?? []) as ManagedFieldsEntry[];
  const own = appliedBy(entries, manager);
  const theirs = entries
    .flatMap((entry) => (entry === own ? [] : (entry.fieldsV1 ?? [])))
    .reduce(union, {});
  const foreign: TreePath[] = [];

  const below = (
    { path, ours, theirs: others }: MergeNode,
    step: string,
    at: string | number,
  ): MergeNode => ({
    path: [...path, at],
    ours: ours?.[step],
    theirs: others?.[step],
  });

  function merge(have: unknown, want: unknown, node: MergeNode): unknown {
    const steps = union(node.ours ?? {}, node.theirs ?? {});
    if (Array.isArray(have) && Array.isArray(want) && !isLeaf(steps)) {
      return mergeItems(have, want, node);
    }
    if (!isRecord(have) || !isRecord(want)) return want;
    const isAtomic =
      (node.ours ?? node.theirs) !== undefined && isLeaf(steps) && !isLeaf(want as FieldSet);
    if (isAtomic) return want;
    const members = [...new Set([...Object.keys(have), ...Object.keys(want)])].map((name) => {
      const step = `f:${name}`;
      const old = valueAt(have, step);
      const given = valueAt(want, step);
      const inner = below(node, step, name);
      return [name, given === undefined ? leftOver(old, inner) : merge(old, given, inner)];
    });
    return Object.fromEntries(members);
  }

  function mergeItems(have: unknown[], want: unknown[], node: MergeNode): unknown[] {
    const steps = union(node.ours ?? {}, node.theirs ?? {});
    const items = [] as unknown[];
    const added = new Set(want);
    const stepOf = stepFinder(steps);
    const wanted = new Map(want.toReversed().map((item) => [stepOf(item), item]));
    for (const old of have) {
      const step = stepOf(old) ?? "";
      const given = wanted.get(step);
      wanted.delete(step);
      const inner = below(node, step, items.length);
      added.delete(given);
      const item = given === undefined ? leftOver(old, inner) : merge(old, given, inner);
      if (item !== undefined) items.push(item);
    }
    return [...items, ...added];
  }

  /** What stays of a value that the body lacks: nothing if we alone had applied it. */
  function leftOver(old: unknown, node: MergeNode): unknown {
    if (old === undefined || (node.ours !== undefined && node.theirs === undefined))
      return undefined;
    const isItem = typeof node.path.at(-1) === "number";
    if (isItem && node.ours?.["."] && !node.theirs?.["."]) return undefined;
    const count = foreign.length;
    const rest =
      node.ours === undefined || isItem
        ? old
        : merge(old, Array.isArray(old) ? [] : isRecord(old) ? {} : old, node);
    foreign.splice(count, Infinity, node.path);
    return rest;
  }

  const merged = merge(stored, body, { path: [], ours: own?.fieldsV1, theirs }) as KubeObject;
  return { merged, foreign: foreign.filter(isRemovable) };
}

/** Of the metadata, only labels and annotations are ever in the way. */
function isRemovable([member, field]: TreePath): boolean {
  return member === "metadata"
    ? field === "labels" || field === "annotations"
    : member !== "status";
}
