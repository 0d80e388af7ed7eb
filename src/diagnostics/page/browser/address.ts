// All that the user has chosen is in the address, so a reload, Back and a shared URL show the same.
import type { Query } from "../model.ts";

export function presentQuery(): Query {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** The address with these changes. */
export function linkTo(changes: Query): string {
  const entries = Object.entries({ ...presentQuery(), ...changes });
  const given = entries.filter((entry): entry is [string, string] => Boolean(entry[1]));
  return `#${new URLSearchParams(given)}`;
}

export function linkToObject({ controller, key }: Query): string {
  return linkTo({ controller, key, children: undefined });
}

export function isSameObject(a: Query, b: Query): boolean {
  return a.controller === b.controller && a.key === b.key;
}
