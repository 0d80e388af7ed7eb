// The places of an inventory as they are stored, in the owner's cluster and in others.
import { isRecord } from "../../base/index.ts";
import {
  identityOf,
  isDnsLabel,
  isKindName,
  isSubdomain,
  type KindName,
} from "../../resource/index.ts";

/** Where the children of one kind may be. */
export interface Place extends KindName {
  readonly plural: string;
  /** Without any, the kind is cluster-scoped or its children may be in any namespace. */
  readonly namespaces?: readonly string[] | undefined;
  /** If `ctx.applyAll` has used it: the ServiceAccount of that call, or "" for the operator's own. */
  readonly listedAs?: string | undefined;
  /** The namespaces in which an account has applied them. Without any, it may have done so anywhere. */
  readonly listedIn?: readonly string[] | undefined;
  /** The owner may be the successor of another owner's child here. */
  readonly hasAsked?: true | undefined;
}

/** What an owner has in another cluster. */
export interface RemoteEntry {
  /** The cluster's ID, if the operator may read that. */
  readonly id?: string | undefined;
  readonly places: readonly Place[];
  /** When its Secret was found to have gone, in milliseconds since 1970. */
  readonly goneAt?: number | undefined;
}

/** By the name of the cluster. */
export type RemoteEntries = ReadonlyMap<string, RemoteEntry>;

export function inOrder(place: Place): Place {
  const { apiVersion, kind, plural, namespaces, listedAs, listedIn, hasAsked } = place;
  return { apiVersion, kind, plural, namespaces, listedAs, listedIn, hasAsked };
}

/** A garbled place is left out. */
export function parsePlaces(stored: readonly unknown[]): Place[] {
  return [
    ...new Map(stored.filter(isPlace).map((place) => [typeOf(place), inOrder(place)])).values(),
  ];
}

/** Clusters mostly have the same places, which are then stored once. */
export function formatRemote(entries: RemoteEntries): object[] {
  const groups = new Map<
    string,
    { places: Place[]; goneAt: number | undefined; clusters: Record<string, string> }
  >();
  for (const [name, { id = "", goneAt, ...entry }] of [...entries].toSorted(([a], [b]) =>
    a < b ? -1 : 1,
  )) {
    const places = entry.places.map(inOrder);
    const key = JSON.stringify([places, goneAt]);
    const group = groups.get(key) ?? { places, goneAt, clusters: {} };
    group.clusters[name] = id;
    groups.set(key, group);
  }
  return [...groups.values()];
}

export function parseRemote(stored: unknown): RemoteEntries | undefined {
  const entries = new Map<string, RemoteEntry>();
  for (const group of Array.isArray(stored) ? stored.filter(isRecord) : []) {
    const places = Array.isArray(group.places) ? parsePlaces(group.places) : [];
    const goneAt = typeof group.goneAt === "number" ? group.goneAt : undefined;
    for (const [name, id] of Object.entries(
      isRecord(group.clusters) && places.length > 0 ? group.clusters : {},
    )) {
      const [namespace, secret = "", more] = name.split("/");
      if (isLabel(namespace) && isSubdomain(secret) && more === undefined)
        entries.set(name, { id: isLabel(id) ? id : undefined, places, goneAt });
    }
  }
  return entries.size > 0 ? entries : undefined;
}

export function isLabel(value: unknown): value is string {
  return typeof value === "string" && isDnsLabel(value);
}

export function isListOfLabels(value: unknown): value is string[] {
  return Array.isArray(value) && value.length > 0 && value.every(isLabel);
}

function isPlace(value: unknown): value is Place {
  if (!isRecord(value) || !isKindName(value)) return false;
  const { plural, namespaces, listedAs = "", listedIn, hasAsked = true } = value;
  return (
    isLabel(plural) &&
    (namespaces === undefined || isListOfLabels(namespaces)) &&
    typeof listedAs === "string" &&
    (listedAs === "" || isSubdomain(listedAs)) &&
    (listedIn === undefined || isListOfLabels(listedIn)) &&
    hasAsked === true
  );
}

export function typeOf(kind: KindName): string {
  return identityOf(kind, { name: "" }).type;
}
