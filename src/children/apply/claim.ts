import { isSameData } from "../../base/index.ts";
import {
  appliedAnnotation,
  type FieldSet,
  type KubeObject,
  type ManagedFieldsEntry,
} from "../../resource/index.ts";
import { appliedBy, applyEntry, isLeaf, membersOf, union } from "./field-set.ts";
import { handoverManager } from "./replicas.ts";

interface Claim {
  readonly manager: string;
  /** What is about to be applied. */
  readonly body: KubeObject;
  readonly stored: KubeObject;
}

interface ClaimNode {
  readonly ours: FieldSet | undefined;
  readonly applied: unknown;
  readonly stored: unknown;
  /** An item of a list is owned as a whole too. A map is not, as others may have keys in it. */
  readonly isItem?: boolean;
}

/**
 * Applying the value that a field has already makes us only one of its owners, and the server keeps
 * a field for as long as any owner is left. So a field of an adopted object would never go when the
 * reconciler drops it. This gives the `managedFields` in which we alone own what we apply, or
 * `undefined` if we do already. It changes no value, and takes no field that we have not applied.
 */
export function claimFields(
  entries: readonly ManagedFieldsEntry[],
  { manager, body, stored }: Claim,
): ManagedFieldsEntry[] | undefined {
  const own = appliedBy(entries, manager);
  const ours = body.kind === "Secret" ? withStringDataAsData(own?.fieldsV1) : own?.fieldsV1;
  let claimed = ours ?? {};
  let hasChanged = ours !== own?.fieldsV1;
  const others = entries.flatMap((entry) => {
    if (entry === own) return [];
    // An autoscaler writes through a subresource, and another controller may share the child.
    if (entry.subresource || entry.manager === handoverManager || isAppliedByKeelson(entry, stored))
      return [entry];
    // Somebody who applies a field after us means to share it, which is how one is handed over.
    // An update takes only fields that it changes, so one that shares a field with us came first.
    const isUnmarked = own === undefined || !isAppliedByKeelson(own, stored);
    const cameFirst =
      entry.operation !== "Apply" || (isUnmarked && (entry.time ?? "") <= (own?.time ?? ""));
    const { kept, taken } = divide(
      entry.fieldsV1 ?? {},
      { ours, applied: body, stored },
      cameFirst,
    );
    if (isLeaf(taken)) return [entry];
    claimed = union(claimed, taken);
    hasChanged = true;
    return isLeaf(kept) ? [] : [{ ...entry, fieldsV1: kept }];
  });
  if (!hasChanged) return undefined;
  return [...others, { ...(own ?? applyEntry({}, { manager, body })), fieldsV1: claimed }];
}

/** Splits another manager's fields into those that it keeps and those that become ours. */
function divide(
  theirs: FieldSet,
  node: ClaimNode,
  cameFirst: boolean,
): { kept: FieldSet; taken: FieldSet } {
  const kept: FieldSet = {};
  const taken: FieldSet = {};
  const appliedAt = membersOf(node.applied, theirs);
  const storedAt = membersOf(node.stored, theirs);
  for (const [step, set] of Object.entries(theirs)) {
    const applied = appliedAt(step);
    const stored = storedAt(step);
    const ours = node.ours?.[step];
    if (ours === undefined && applied === undefined) kept[step] = set;
    else if (isLeaf(set)) {
      // A forced apply takes a field whose value differs by itself.
      const isNewlyShared = step === "." ? node.isItem : isSameData(applied, stored);
      const isTaken = ours === undefined ? isNewlyShared : cameFirst && isLeaf(ours);
      (isTaken ? taken : kept)[step] = set;
    } else {
      const parts = divide(
        set,
        { ours, applied, stored, isItem: !step.startsWith("f:") },
        cameFirst,
      );
      if (!isLeaf(parts.kept)) kept[step] = parts.kept;
      if (!isLeaf(parts.taken)) taken[step] = parts.taken;
    }
  }
  return { kept, taken };
}

/** Release 0.1 applied `stringData` as it was given, and so never owned the keys of `data`. */
function withStringDataAsData(set: FieldSet | undefined): FieldSet | undefined {
  if (set?.["f:stringData"] === undefined) return set;
  const { "f:stringData": keys, ...rest } = set;
  return union(rest, { "f:data": keys });
}

function isAppliedByKeelson(
  { operation, manager = "" }: ManagedFieldsEntry,
  { metadata }: KubeObject,
): boolean {
  return operation === "Apply" && metadata.annotations?.[appliedAnnotation(manager)] !== undefined;
}
