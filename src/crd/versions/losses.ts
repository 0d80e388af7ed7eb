// What a conversion loses, as the difference between an object and the result of its round trip.
// This form is stored in clusters, inside an annotation.
import { digest, isRecord, isSameData, SetMap } from "../../base/index.ts";
import type { JsonSchema } from "../json-schema.ts";
import { mapKeysOf, schemaOfMember } from "./prune.ts";

export type Loss =
  /** The round trip gave the value with the digest `was`, where `value` should be. */
  | { readonly was: string; readonly value?: unknown }
  | { readonly fields: Readonly<Record<string, Loss>> }
  /** For a list of objects, so that an edit of one item costs the others nothing. */
  | { readonly items: readonly ItemLoss[]; readonly keys?: readonly string[] | undefined };

interface ItemLoss {
  readonly was: string;
  readonly name?: string | undefined;
  readonly loss?: Loss | undefined;
}

function mark(value: unknown): string {
  return value === undefined ? "" : digest(value).slice(0, 11);
}

function memberOf(object: Record<string, unknown>, name: string): unknown {
  return Object.hasOwn(object, name) ? object[name] : undefined;
}

/** What identifies an item: its list's map keys, or else its `name`. */
function nameOf(item: unknown, keys: readonly string[] | undefined): string | undefined {
  if (!isRecord(item)) return undefined;
  if (keys !== undefined) return mark(keys.map((key) => memberOf(item, key) ?? null));
  return typeof item.name === "string" ? mark(item.name) : undefined;
}

export function lossOf(original: unknown, back: unknown, schema?: JsonSchema): Loss | undefined {
  if (isSameData(original, back)) return undefined;
  if (isRecord(original) && isRecord(back)) {
    const fields = [...new Set([...Object.keys(original), ...Object.keys(back)])]
      .toSorted()
      .map(
        (name) =>
          [
            name,
            lossOf(memberOf(original, name), memberOf(back, name), schemaOfMember(schema, name)),
          ] as const,
      );
    return {
      fields: Object.fromEntries(fields.filter(([, loss]) => loss !== undefined)) as Record<
        string,
        Loss
      >,
    };
  }
  if (
    Array.isArray(original) &&
    Array.isArray(back) &&
    original.length === back.length &&
    back.every(isRecord)
  ) {
    const keys = mapKeysOf(schema);
    return {
      keys,
      items: back.map((item, index) => ({
        was: mark(item),
        name: nameOf(item, keys),
        loss: lossOf(original[index], item, schema?.items),
      })),
    };
  }
  return { was: mark(back), value: original };
}

/** Puts back what was lost, wherever the value is still what the round trip gave. */
export function restored(current: unknown, loss: Loss | undefined): unknown {
  if (loss === undefined) return current;
  if ("was" in loss) return mark(current) === loss.was ? loss.value : current;
  if ("items" in loss) {
    if (!Array.isArray(current)) return current;
    const losses = matchItems(current, loss);
    return current.map((item, index) => restored(item, losses[index]?.loss));
  }
  if (!isRecord(current)) return current;
  const mended = Object.entries(loss.fields).map(
    ([name, each]) => [name, restored(memberOf(current, name), each)] as const,
  );
  return Object.fromEntries(
    [...new Map([...Object.entries(current), ...mended])].filter(
      ([, member]) => member !== undefined,
    ),
  );
}

/** An item is the same one if it is unchanged, or has the same name, or else has no name and the same place. */
function matchItems(
  items: readonly unknown[],
  { items: before, keys: mapKeys }: Extract<Loss, { items: unknown }>,
): (ItemLoss | undefined)[] {
  const marks = items.map(mark);
  const matches = marks.map((was, index) =>
    before[index]?.was === was ? before[index] : undefined,
  );
  const free = new Set(before);
  for (const match of matches) if (match) free.delete(match);
  const matchBy = (
    keyOf: (each: ItemLoss) => string | undefined,
    keys: readonly (string | undefined)[],
  ): void => {
    const byKey = new SetMap<string | undefined, ItemLoss>();
    for (const each of free) byKey.add(keyOf(each), each);
    for (const [index, key] of keys.entries()) {
      const [found] = (key !== undefined && !matches[index] && byKey.get(key)) || [];
      if (found === undefined) continue;
      matches[index] = found;
      free.delete(found);
      byKey.delete(key, found);
    }
  };
  matchBy(({ was }) => was, marks);
  matchBy(
    ({ name }) => name,
    items.map((item) => nameOf(item, mapKeys)),
  );
  if (items.length !== before.length) return matches;
  return matches.map(
    (match, index) =>
      match ??
      (free.has(before[index]!) && before[index]!.name === undefined ? before[index] : undefined),
  );
}

/** Whether each part of the value is that part of one of the others. */
export function isMadeOf(value: unknown, others: readonly unknown[]): boolean {
  if (others.some((other) => isSameData(value, other))) return true;
  const alike = others.filter((other) => typeof other === "object" && other !== null) as Record<
    string,
    unknown
  >[];
  if (typeof value !== "object" || value === null || alike.length === 0) return false;
  const names = new Set([value, ...alike].flatMap((each) => Object.keys(each)));
  return [...names].every((name) =>
    isMadeOf(
      memberOf(value as Record<string, unknown>, name),
      alike.map((other) => memberOf(other, name)),
    ),
  );
}
