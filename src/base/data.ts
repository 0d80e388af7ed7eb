import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";

/** Freezes plain data at every level. It uses no recursion: the server allows 10,000 levels. */
export function deepFreeze<T>(value: T): T {
  const pending: unknown[] = [value];
  while (pending.length > 0) {
    const next = pending.pop();
    if (!isContainer(next) || ArrayBuffer.isView(next)) continue;
    Object.freeze(next);
    for (const child of Array.isArray(next) ? next : Object.values(next)) {
      if (isContainer(child) && !Object.isFrozen(child)) pending.push(child);
    }
  }
  return value;
}

/**
 * The same, and faster, for what `JSON.parse` has just made: no part is frozen or shared yet.
 * `onUnsafe` is called for each number beyond 2^53, which is cheapest to find on this walk.
 */
export function freezeTree<T>(tree: T, onUnsafe?: () => void): T {
  const pending: object[] = isContainer(tree) ? [tree] : [];
  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    if (Array.isArray(next)) {
      for (const child of next as unknown[]) {
        if (isContainer(child)) pending.push(child);
        else if (isUnsafe(child)) onUnsafe?.();
      }
    } else {
      for (const key in next) {
        const child = (next as Record<string, unknown>)[key];
        if (isContainer(child) && Object.hasOwn(next, key)) pending.push(child);
        else if (isUnsafe(child)) onUnsafe?.();
      }
    }
    Object.freeze(next);
  }
  return tree;
}

function isUnsafe(value: unknown): boolean {
  return typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
}

function isContainer(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}

/** JSON in which equal data is equal text, whatever the order of its keys. */
export function canonicalJson(value: unknown): string {
  if (!isContainer(value)) return JSON.stringify(value ?? null);
  return JSON.stringify(value, (_key, member: unknown) => {
    if (!isRecord(member)) return member;
    const keys = Object.keys(member);
    if (keys.every((key, index) => index === 0 || keys[index - 1]! < key)) return member;
    return Object.fromEntries(keys.sort().map((key) => [key, member[key]]));
  });
}

/** A short stand-in for the data, to tell later whether it has changed. */
export function digest(value: unknown): string {
  return hash("sha256", canonicalJson(value), "base64");
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return isContainer(value) && !Array.isArray(value);
}

/** Deep equality. Data that is nested too deeply to compare counts as different. */
export function isSameData(a: unknown, b: unknown): boolean {
  try {
    return isDeepStrictEqual(a, b);
  } catch (error) {
    if (error instanceof RangeError) return false;
    throw error;
  }
}

/** `JSON.stringify`, which overflows the stack at about half the depth that the server allows. */
export function toJson(value: unknown): string {
  try {
    return JSON.stringify(value);
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
  }
  let json = "";
  const pending: (string | { value: unknown })[] = [{ value }];
  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    if (typeof next === "string") json += next;
    else if (!isContainer(next.value)) json += JSON.stringify(next.value ?? null);
    else {
      const isList = Array.isArray(next.value);
      const members = Object.entries(next.value).filter(([, each]) => isList || each !== undefined);
      json += isList ? "[" : "{";
      pending.push(isList ? "]" : "}");
      for (const [index, [name, member]] of [...members.entries()].toReversed()) {
        pending.push(
          { value: member },
          (index ? "," : "") + (isList ? "" : `${JSON.stringify(name)}:`),
        );
      }
    }
  }
  return json;
}
