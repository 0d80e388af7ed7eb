// Server-side apply records who set which field in `metadata.managedFields`. This reads that form.
import { canonicalJson, isRecord } from "../../base/index.ts";
import type { FieldSet, ManagedFieldsEntry } from "../../resource/index.ts";

export function appliedBy(
  entries: readonly ManagedFieldsEntry[],
  manager: string,
): ManagedFieldsEntry | undefined {
  return entries.find(
    (entry) => entry.manager === manager && entry.operation === "Apply" && !entry.subresource,
  );
}

export function applyEntry(
  fieldsV1: FieldSet,
  { manager, body }: { manager: string; body: { apiVersion: string } },
): ManagedFieldsEntry {
  const { apiVersion } = body;
  return { manager, operation: "Apply", apiVersion, fieldsType: "FieldsV1", fieldsV1 };
}

export function isLeaf(set: FieldSet): boolean {
  return Object.keys(set).length === 0;
}

/** The part of a value that one step leads to. For many steps into one list, use `membersOf`. */
export function valueAt(value: unknown, step: string): unknown {
  return membersOf(value, { [step]: {} })(step);
}

/** Gives the part of a value that each step of the set leads to, in linear time for all of them. */
export function membersOf(value: unknown, set: FieldSet): (step: string) => unknown {
  const items = new Map<string | undefined, unknown>();
  if (Array.isArray(value)) {
    const stepOf = stepFinder(set);
    for (const item of (value as unknown[]).toReversed()) items.set(stepOf(item), item);
  }
  return (step) => {
    if (step === ".") return value;
    if (Array.isArray(value)) return items.get(step);
    const name = step.slice(2);
    return isRecord(value) && Object.hasOwn(value, name) ? value[name] : undefined;
  };
}

/** The step of a list's set that leads to this item. For many items, use `stepFinder`. */
export function stepTo(item: unknown, set: FieldSet): string | undefined {
  return stepFinder(set)(item);
}

/** An item that we apply may leave out a key for which the server has a default, as ports do. */
export function stepFinder(set: FieldSet): (item: unknown) => string | undefined {
  const byValue = new Map<string, string>();
  const keyed: [step: string, keys: Record<string, unknown>][] = [];
  for (const step of Object.keys(set)) {
    if (step.startsWith("v:")) byValue.set(canonicalJson(JSON.parse(step.slice(2))), step);
    if (step.startsWith("k:"))
      keyed.push([step, JSON.parse(step.slice(2)) as Record<string, unknown>]);
  }
  const names = [...new Set(keyed.flatMap(([, keys]) => Object.keys(keys)))];
  /** For each choice of keys that items have, the steps by the values of those keys. */
  const indexes = new Map<string, Map<string, string>>();
  return (item) => {
    if (!isRecord(item) || keyed.length === 0) return byValue.get(canonicalJson(item));
    const valueOf = (keys: Record<string, unknown>, name: string): unknown =>
      keys[name] ?? (name === "protocol" ? "TCP" : undefined);
    const given = names.filter((name) => valueOf(item, name) !== undefined);
    if (given.every((name) => item[name] === undefined)) return undefined;
    const idOf = (keys: Record<string, unknown>): string =>
      JSON.stringify(given.map((name) => valueOf(keys, name)));
    const index =
      indexes.get(given.join()) ??
      new Map(keyed.toReversed().map(([step, keys]) => [idOf(keys), step]));
    indexes.set(given.join(), index);
    return index.get(idOf(item));
  };
}

export function union(a: FieldSet, b: FieldSet): FieldSet {
  const joined = { ...a };
  for (const [step, set] of Object.entries(b)) joined[step] = union(a[step] ?? {}, set);
  return joined;
}

/** The part of a value that the set has, with the items of lists in their stored order. */
export function valuesIn(set: FieldSet, value: unknown): unknown {
  if (isLeaf(set)) return value;
  if (Array.isArray(value)) {
    const stepOf = stepFinder(set);
    return value.flatMap((item: unknown) => {
      const step = stepOf(item);
      return step === undefined ? [] : [[step, valuesIn(set[step]!, item)]];
    });
  }
  const memberAt = membersOf(value, set);
  return Object.entries(set).map(([step, inner]) =>
    step === "." ? 0 : valuesIn(inner, memberAt(step)),
  );
}

/**
 * Whether the set still has every field of what was applied. Whoever changes or removes a field
 * takes it out of its manager's set, so this finds any edit without comparing values, which the
 * server or a webhook may have rewritten. `onDoubt` is told of what leaves no sure trace, such as a
 * new order of a list's items. `others` are the sets of the other managers.
 */
export function covers(
  set: FieldSet | undefined,
  values: { applied: unknown; stored: unknown; others: readonly FieldSet[]; onDoubt: () => void },
): boolean {
  const { applied, stored, others, onDoubt } = values;
  if (applied === undefined) return true;
  if (set !== undefined && isLeaf(set)) {
    // A leaf is an atomic value, or the key of a map whose whole content we have lost.
    if (!hasContent(applied)) return true;
    if (isEmptied(applied, stored)) onDoubt();
    return others.every(isLeaf);
  }
  const below = (step: string, inner: { applied: unknown; stored: unknown }): boolean =>
    covers(set?.[step], { others: others.flatMap((each) => each[step] ?? []), onDoubt, ...inner });
  if (applied === null) return (stored ?? null) === null || set !== undefined;
  if (Array.isArray(applied)) {
    const items: unknown[] = Array.isArray(stored) ? stored : [];
    // The server records nothing for an empty list.
    if (applied.length === 0) return set !== undefined || items.length === 0;
    const stepOf = stepFinder(set ?? {});
    const indexes = new Map(
      items.map((item, index) => [stepOf(item), index] as const).toReversed(),
    );
    let lastIndex = -1;
    return applied.every((item: unknown) => {
      const step = stepOf(item);
      if (step === undefined) return false;
      // An item that is still ours and is not stored was removed by admission.
      const index = indexes.get(step);
      if (index !== undefined && index < lastIndex) onDoubt();
      lastIndex = index ?? lastIndex;
      return below(step, { applied: item, stored: items[index ?? -1] });
    });
  }
  if (!isRecord(applied)) return false;
  const members = Object.entries(applied).filter(([, member]) => member !== undefined);
  if (members.length === 0) return set !== undefined;
  const memberAt = membersOf(stored, {});
  return members.every(([name, member]) =>
    below(`f:${name}`, { applied: member, stored: memberAt(`f:${name}`) }),
  );
}

/** Whether it is a list or a map with anything in it that the server would not leave out. */
function hasContent(value: unknown): value is object {
  if (Array.isArray(value)) return value.length > 0;
  return isRecord(value) && Object.values(value).some((member) => (member ?? null) !== null);
}

function isEmptied(applied: object, stored: unknown): boolean {
  if (Array.isArray(applied)) return !hasContent(stored);
  return !isRecord(stored) || Object.keys(applied).every((name) => !Object.hasOwn(stored, name));
}
