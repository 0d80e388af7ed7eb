// The inventory as it is stored, and the changes that are made to it. It says where an owner has
// children that the garbage collector cannot reach. Which objects those are, their own marks say.
import { isRecord } from "../../base/index.ts";
import {
  formatIdentity,
  identityOf,
  isSameType,
  parseIdentity,
  TerminalError,
  type Kind,
  type KindName,
  type KubeObject,
} from "../../resource/index.ts";
import { entryInOrder, isExternalEntry, type ExternalEntry } from "./external-entry.ts";
import {
  formatRemote,
  inOrder,
  isLabel,
  isListOfLabels,
  parsePlaces,
  parseRemote,
  typeOf,
  type Place,
  type RemoteEntries,
  type RemoteEntry,
} from "./stored-places.ts";

export interface InventoryData {
  /** The identity and the UID of the owner that it was written for. */
  readonly owner: string;
  readonly uid: string;
  /** The owner's UIDs before a restore, while children that no cache has may still bear one. */
  readonly earlierUids?: readonly string[] | undefined;
  readonly places: readonly Place[];
  /** Children in other clusters. */
  readonly clusters?: RemoteEntries | undefined;
  /** Children in other systems. */
  readonly externals?: readonly ExternalEntry[] | undefined;
  /** Shows that the operator has written `owner` and `externals`. */
  readonly seal?: string | undefined;
}

/** One child's place, before it is written. */
export interface NewPlace extends Pick<Place, "listedAs" | "hasAsked"> {
  readonly kind: Kind;
  readonly namespace: string | undefined;
  /** The operator can list the kind in all namespaces at once. */
  readonly isClusterWide: boolean;
}

/** Beyond this, a kind's namespaces are no longer named, so the size does not grow with the children. */
const maxNamespaces = 16;
const maxEarlierUids = 8;
/** All of an object's annotations together may have twice this. */
const maxBytes = 128 * 1_024;

export function emptyInventory(owner: KubeObject): InventoryData {
  return {
    owner: formatIdentity(identityOf(owner, owner.metadata)),
    uid: owner.metadata.uid,
    places: [],
  };
}

export function isEmpty({ places, clusters, externals = [] }: InventoryData): boolean {
  return places.length + externals.length === 0 && !clusters?.size;
}

export function formatInventory({
  owner,
  uid,
  earlierUids,
  places,
  clusters,
  externals,
  seal,
}: InventoryData): string {
  const others = externals?.length ? { externals: externals.map(entryInOrder), seal } : undefined;
  const remote = clusters?.size ? formatRemote(clusters) : undefined;
  const text = JSON.stringify({
    owner,
    uid,
    earlierUids,
    places: places.map(inOrder),
    remote,
    ...others,
  });
  if (Buffer.byteLength(text) <= maxBytes) return text;
  throw new TerminalError(
    `The record of this object's children would exceed ${maxBytes / 1_024} KiB. Divide the children among several owners`,
    { reason: "InventoryTooLarge" },
  );
}

/** Whoever can edit the owner can write this text. One that is garbled counts as none, and so does a garbled place. */
export function parseInventory(text: string | undefined): InventoryData | undefined {
  if (text === undefined || text.length > maxBytes) return undefined;
  let stored: unknown;
  try {
    stored = JSON.parse(text);
  } catch {
    return undefined;
  }
  if (!isRecord(stored) || !Array.isArray(stored.places)) return undefined;
  const { owner, uid, earlierUids, externals, seal } = stored;
  if (parseIdentity(owner) === undefined || !isLabel(uid)) return undefined;
  return {
    owner: owner as string,
    uid,
    earlierUids: isListOfLabels(earlierUids) ? earlierUids.slice(-maxEarlierUids) : undefined,
    places: parsePlaces(stored.places),
    clusters: parseRemote(stored.remote),
    externals: Array.isArray(externals)
      ? externals.filter(isExternalEntry).map(entryInOrder)
      : undefined,
    seal: typeof seal === "string" ? seal : undefined,
  };
}

/** A stored inventory as it holds for this owner, which may have been restored or moved. For a copy under another name it holds nothing. */
export function inventoryFor(stored: InventoryData, owner: KubeObject): InventoryData {
  const fresh = emptyInventory(owner);
  const before = parseIdentity(stored.owner)!;
  const now = identityOf(owner, owner.metadata);
  if (before.type !== now.type || before.name !== now.name) return fresh;
  if (stored.uid === fresh.uid && stored.owner === fresh.owner) return stored;

  const moved = (namespace: string): string =>
    namespace === before.namespace ? (now.namespace ?? namespace) : namespace;
  const allMoved = (namespaces: readonly string[] | undefined): string[] | undefined =>
    namespaces && [...new Set(namespaces.map(moved))].toSorted();
  const places = stored.places.map((place) => ({
    ...place,
    namespaces: allMoved(place.namespaces),
    listedIn: allMoved(place.listedIn),
  }));
  const earlierUids = [...(stored.earlierUids ?? []), stored.uid].slice(-maxEarlierUids);
  const clusters =
    stored.clusters &&
    new Map([...stored.clusters].map(([name, entry]) => [name.replace(/^[^/]+/, moved), entry]));
  return { ...fresh, earlierUids, places, clusters, externals: stored.externals };
}

export function placeOf({ places }: InventoryData, kind: KindName): Place | undefined {
  return places.find((place) => isSameType(place, kind));
}

/** It gives the same inventory if that has the place already. */
export function withNewPlace(data: InventoryData, added: NewPlace): InventoryData {
  const { kind, namespace, isClusterWide } = added;
  const known = placeOf(data, kind);
  const { listedAs = known?.listedAs, hasAsked = known?.hasAsked } = added;
  const isCovered = known !== undefined && (known.namespaces?.includes(namespace ?? "") ?? true);
  const listedIn = added.listedAs ? listedNamespaces(known, namespace) : known?.listedIn;
  const isAsKnown = listedAs === known?.listedAs && listedIn === known?.listedIn;
  if (isCovered && isAsKnown && hasAsked === known.hasAsked) return data;

  const named =
    namespace === undefined ? undefined : [...(known?.namespaces ?? []), namespace].toSorted();
  const widened = isClusterWide && named && named.length > maxNamespaces ? undefined : named;
  const namespaces = isCovered ? known.namespaces : widened;
  const { apiVersion, plural } = known ?? kind;
  const marks = { listedAs, listedIn, hasAsked };
  return withPlace(data, { apiVersion, kind: kind.kind, plural, namespaces, ...marks });
}

function listedNamespaces(known: Place | undefined, added: string | undefined): Place["listedIn"] {
  const before = known?.listedAs ? known.listedIn : (known?.listedIn ?? []);
  if (before === undefined || added === undefined) return undefined;
  if (before.includes(added)) return before;
  return before.length < maxNamespaces ? [...before, added].toSorted() : undefined;
}

/** Replaces the place of that kind. */
export function withPlace(data: InventoryData, place: Place): InventoryData {
  const places = [...withoutKind(data, place).places, place];
  return { ...data, places: places.toSorted((a, b) => (typeOf(a) < typeOf(b) ? -1 : 1)) };
}

export function withoutKind(data: InventoryData, kind: KindName): InventoryData {
  return { ...data, places: data.places.filter((place) => !isSameType(place, kind)) };
}

/** For a place that is seen to be empty in these namespaces. `undefined` among them stands for all. */
export function withoutNamespaces(
  data: InventoryData,
  { kind, empty }: { kind: KindName; empty: readonly (string | undefined)[] },
): InventoryData {
  const place = placeOf(data, kind);
  if (empty.includes(undefined)) return withoutKind(data, kind);
  const namespaces = place?.namespaces?.filter((namespace) => !empty.includes(namespace));
  if (place === undefined || namespaces === undefined) return data;
  return namespaces.length > 0
    ? withPlace(data, { ...place, namespaces })
    : withoutKind(data, kind);
}

/** Replaces what it has of another cluster. An entry without places is dropped. */
export function withCluster(
  data: InventoryData,
  { name, entry }: { name: string; entry: RemoteEntry | undefined },
): InventoryData {
  const clusters = new Map(data.clusters);
  if (entry?.places.length) clusters.set(name, entry);
  else clusters.delete(name);
  return { ...data, clusters };
}
