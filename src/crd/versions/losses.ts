// What a conversion loses, as the difference between an object and the result of its round trip.
// This form is stored in clusters, inside an annotation.
import { isRecord, isSameData } from "../../base/index.ts";
import type { JsonSchema } from "../json-schema.ts";
import { mark, matchItems, memberOf, signatureOf, type ItemSignature } from "./items.ts";
import { mapKeysOf, schemaOfMember } from "./prune.ts";

export type Loss =
  /** The round trip gave the value with the digest `was`, where `value` should be. */
  | { readonly was: string; readonly value?: unknown; readonly shown?: ListLoss | undefined }
  | { readonly fields: Readonly<Record<string, Loss>> }
  | ListLoss;

/**
 * For a list of objects, so that an edit of one item costs the others nothing. As `shown`, it has
 * those items of `value` that the round trip kept.
 */
interface ListLoss {
  readonly items: readonly ItemLoss[];
  readonly keys?: readonly string[] | undefined;
}

interface ItemLoss extends ItemSignature {
  readonly loss?: Loss | undefined;
  /** In `shown`, its index in `value`. */
  readonly at?: number | undefined;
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
  if (!Array.isArray(original) || !Array.isArray(back) || !back.every(isRecord))
    return { was: mark(back), value: original };

  const keys = mapKeysOf(schema);
  const itemLoss = (item: unknown, index: number | undefined): ItemLoss => ({
    ...signatureOf(item, keys),
    loss: index === undefined ? undefined : lossOf(original[index], item, schema?.items),
  });
  if (original.length === back.length) return { keys, items: back.map(itemLoss) };
  if (original.length < back.length || !original.every(isRecord))
    return { was: mark(back), value: original };
  const { matches } = matchItems(back, {
    keys,
    before: original.map((item) => signatureOf(item, keys)),
    guesses: true,
  });
  const items = back.map((item, index) => ({
    ...itemLoss(item, matches[index]),
    at: matches[index],
  }));
  return { was: mark(back), value: original, shown: { keys, items } };
}

/** Told of a list in which it cannot be told which item a saved field belongs to. */
export type OnDoubt = (path: readonly string[]) => void;

/** Puts back what was lost, wherever the value is still what the round trip gave. */
export function restored(current: unknown, loss: Loss | undefined, onDoubt?: OnDoubt): unknown {
  if (loss === undefined) return current;
  if ("was" in loss) {
    if (mark(current) === loss.was) return loss.value;
    // The client has set a field beside some that it could not see.
    if (loss.was === "" && isRecord(current) && isRecord(loss.value))
      return merged(loss.value, current);
    if (loss.shown === undefined || !Array.isArray(current)) return current;
    return withHidden(restored(current, loss.shown, onDoubt) as unknown[], {
      all: loss.value as unknown[],
      shown: loss.shown,
    });
  }
  if ("items" in loss) {
    if (!Array.isArray(current)) return current;
    const { matches, unclear } = matchItems(current, { keys: loss.keys, before: loss.items });
    if (unclear.some((index) => loss.items[index]!.loss)) onDoubt?.([]);
    return current.map((item, index) =>
      restored(item, loss.items[matches[index] ?? -1]?.loss, onDoubt),
    );
  }
  if (!isRecord(current)) return current;
  const mended = Object.entries(loss.fields).map(
    ([name, each]) =>
      [
        name,
        restored(memberOf(current, name), each, onDoubt && ((path) => onDoubt([name, ...path]))),
      ] as const,
  );
  return Object.fromEntries(
    [...new Map([...Object.entries(current), ...mended])].filter(
      ([, member]) => member !== undefined,
    ),
  );
}

function merged(saved: unknown, current: unknown): unknown {
  if (!isRecord(saved) || !isRecord(current)) return current === undefined ? saved : current;
  const names = Object.keys({ ...saved, ...current });
  return Object.fromEntries(
    names.map((name) => [name, merged(memberOf(saved, name), memberOf(current, name))]),
  );
}

/** Puts the items that the client could not see back into their places, unless it has made one of the same name. */
function withHidden(
  items: readonly unknown[],
  { all, shown }: { all: readonly unknown[]; shown: ListLoss },
): unknown[] {
  const idOf = (item: unknown): string => {
    const { name, was } = signatureOf(item, shown.keys);
    return name ?? was;
  };
  const present = new Set(items.map(idOf));
  const seen = new Set(shown.items.map(({ at }) => at));
  const result = [...items];
  for (const [index, item] of all.entries())
    if (!seen.has(index) && !present.has(idOf(item))) result.splice(index, 0, item);
  return result;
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
