import { hash } from "node:crypto";

export function nameOf({ type, key }: { type: string; key: string }): string {
  return key === "" ? type : `${type} ${key}`;
}

/** Where in a period an owner's polls lie: from 0 up to 1, evenly spread. */
export function phaseOf(uid: string): number {
  return Number.parseInt(hash("sha256", uid).slice(0, 8), 16) / 2 ** 32;
}
