// Server-side apply records who set which field in `metadata.managedFields`. This reads that form.
import { isRecord, isSameData } from "../../base/index.ts";

/**
 * A tree of paths. A step is `f:<name>` for a field, `k:<JSON>` for the item of a list that has
 * those keys, `v:<JSON>` for a value in a set, or `.` for the node itself. A leaf is `{}`.
 */
export interface FieldSet {
  [step: string]: FieldSet;
}

export interface ManagedFieldsEntry {
  readonly manager?: string;
  readonly operation?: string;
  readonly apiVersion?: string;
  readonly time?: string;
  readonly subresource?: string;
  readonly fieldsType?: string;
  readonly fieldsV1?: FieldSet;
}

export function appliedBy(
  entries: readonly ManagedFieldsEntry[],
  manager: string,
): ManagedFieldsEntry | undefined {
  return entries.find(
    (entry) => entry.manager === manager && entry.operation === "Apply" && !entry.subresource,
  );
}

export function isLeaf(set: FieldSet): boolean {
  return Object.keys(set).length === 0;
}

/** The part of a value that one step leads to. */
export function valueAt(value: unknown, step: string): unknown {
  if (step === ".") return value;
  if (Array.isArray(value)) return (value as unknown[]).find(itemTest(step));
  const name = step.slice(2);
  return isRecord(value) && Object.hasOwn(value, name) ? value[name] : undefined;
}

/** The step of a list's set that leads to this item. */
export function stepTo(item: unknown, set: FieldSet): string | undefined {
  return Object.keys(set).find((step) => itemTest(step)(item));
}

/** An item that we apply may leave out a key for which the server has a default, as ports do. */
export function itemTest(step: string): (item: unknown) => boolean {
  if (!/^[kv]:/.test(step)) return () => false;
  const wanted: unknown = JSON.parse(step.slice(2));
  if (step.startsWith("v:")) return (item) => isSameData(item, wanted);
  const keys = Object.entries(wanted as object);
  return (item) =>
    isRecord(item) &&
    keys.some(([key, value]) => item[key] === value) &&
    keys.every(([key, value]) => (item[key] ?? (key === "protocol" ? "TCP" : value)) === value);
}

export function union(a: FieldSet, b: FieldSet): FieldSet {
  const joined = { ...a };
  for (const [step, set] of Object.entries(b)) joined[step] = union(a[step] ?? {}, set);
  return joined;
}

/**
 * Whether the set still has every field of what was applied. Whoever changes or removes a field
 * takes it out of its manager's set, so this finds any edit without comparing values, which the
 * server may have rewritten. Only a new order of a list's items has to be found in the object.
 */
export function covers(
  set: FieldSet | undefined,
  values: { applied: unknown; stored: unknown },
): boolean {
  const { applied, stored } = values;
  if (applied === undefined || (set !== undefined && isLeaf(set))) return true;
  if (Array.isArray(applied)) {
    const items: unknown[] = Array.isArray(stored) ? stored : [];
    // The server records nothing for an empty list.
    if (applied.length === 0) return set !== undefined || items.length === 0;
    let lastIndex = -1;
    return applied.every((item: unknown) => {
      const step = stepTo(item, set ?? {});
      if (step === undefined) return false;
      const index = items.findIndex(itemTest(step));
      const isInOrder = index >= lastIndex;
      lastIndex = index;
      return isInOrder && covers(set?.[step], { applied: item, stored: items[index] });
    });
  }
  if (!isRecord(applied)) return false;
  const members = Object.entries(applied).filter(([, member]) => member !== undefined);
  if (members.length === 0) return set !== undefined;
  return members.every(([name, member]) =>
    covers(set?.[`f:${name}`], { applied: member, stored: valueAt(stored, `f:${name}`) }),
  );
}
