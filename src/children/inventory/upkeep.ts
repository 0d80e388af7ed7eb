// What keeps the inventory true from run to run, apart from the places that a write adds.
import { isInstance } from "../../base/index.ts";
import type { Entry } from "../../cache/index.ts";
import { isApiError } from "../../client/index.ts";
import {
  isSameType,
  ownerLabel,
  PostponedError,
  RetryableError,
  successorLabel,
  type KindName,
} from "../../resource/index.ts";
import { linkTo, newPlace, type ChildrenOptions } from "../options.ts";
import { isCopy } from "../owning/ownership.ts";
import { takeBackIfCertain } from "../owning/take-back.ts";
import {
  placeOf,
  withoutKind,
  withoutNamespaces,
  withPlace,
  type InventoryData,
} from "./format.ts";
import { labelSources, listPlace, servedKind } from "./places.ts";
import type { Place } from "./stored-places.ts";

/** Starts the caches of all places, for a controller with `anyKind`. Resolves to the errors of those that cannot be had. */
export async function watchPlaces(options: ChildrenOptions): Promise<unknown[]> {
  const { inventory, sources } = options;
  if (inventory === undefined || !sources.onDemand?.ownsAny) return [];
  const outcomes = await Promise.allSettled(
    inventory.data.places.map((place) => watchPlace(place, options)),
  );
  const errors = outcomes.flatMap((each) =>
    each.status === "rejected" ? [each.reason as unknown] : [],
  );
  const loading = errors.find((error) => isInstance(error, PostponedError));
  if (loading !== undefined) throw loading;
  return errors;
}

async function watchPlace(place: Place, options: ChildrenOptions): Promise<void> {
  const { apiVersion, kind: name } = place;
  const onDemand = options.sources.onDemand!;
  try {
    await onDemand.own({ apiVersion, kind: name });
  } catch (error) {
    if (!isInstance(error, RetryableError) || error.reason !== "KindNotServed") throw error;
    const kind = await servedKind(place, options);
    if (kind !== undefined) await onDemand.own(kind);
    await options.inventory!.update((data) =>
      kind
        ? withPlace(data, { ...place, apiVersion: kind.apiVersion, plural: kind.plural })
        : withoutKind(data, place),
    );
  }
}

/** For a kind that is not served. Resolves to whether it has gone for good, and its place with it. */
export async function forgetIfGone(kind: KindName, options: ChildrenOptions): Promise<boolean> {
  const inventory = options.inventory!;
  const place = placeOf(inventory.data, kind);
  if (place !== undefined && (await servedKind(place, options)) !== undefined) return false;
  await inventory.update((data) => withoutKind(data, kind));
  return true;
}

/** Adds the places of cached children that it lacks, such as those that an earlier release made after a rollback. */
export async function addCachedPlaces(options: ChildrenOptions): Promise<void> {
  const { inventory, sources } = options;
  const isMissing = ({ kind, namespace = "" }: Entry): boolean =>
    !inventory!.data.places.some(
      (place) => isSameType(place, kind) && (place.namespaces?.includes(namespace) ?? true),
    );
  const places = sources.all
    .filter(({ isOwnedByLabel }) => isOwnedByLabel)
    .flatMap(({ kind, view }) => view.find(linkTo(kind, options).query))
    .filter((entry) => isMissing(entry) && !isCopy(entry.read(), options.owner))
    .map((entry) => newPlace(entry, options));
  if (places.length > 0) await inventory!.add(places);
}

/**
 * After a run that has succeeded, takes the places off that are seen to be empty. Those that no cache
 * holds cost requests, and are looked at only with `isThorough`.
 */
export async function tidyPlaces(
  options: ChildrenOptions,
  { isThorough }: { isThorough: boolean },
): Promise<void> {
  const inventory = options.inventory!;
  const changes: ((data: InventoryData) => InventoryData)[] = [];
  let isComplete = isThorough;
  for (const place of inventory.data.places) {
    const isWatched = labelSources(place, options.sources).length > 0;
    if (!isWatched && !isThorough && place.listedAs === undefined) continue;
    try {
      if (!isWatched) await takeBackUnwatched(place, options);
      const empty = await emptyNamespaces(place, options);
      if (empty.length > 0) changes.push((data) => withoutNamespaces(data, { kind: place, empty }));
      else changes.push(...versionChange(place, inventory.used));
    } catch (error) {
      // The place stays, and the owner's deletion will say what is in the way.
      if (!isApiError(error) && !isInstance(error, RetryableError)) throw error;
      isComplete = false;
    }
  }
  // A child in another cluster may bear an earlier UID for as long as it exists.
  if (isComplete && inventory.data.earlierUids && !inventory.data.clusters?.size)
    changes.push((data) => ({ ...data, earlierUids: undefined }));
  await Promise.all(changes.map((change) => inventory.update(change)));
}

/** The API versions in which this run has used the kind, and the namespaces. */
function usesOf(
  place: Place,
  used: ReadonlySet<string>,
): { apiVersion: string; namespace: string }[] {
  return [...used].flatMap((text) => {
    const [apiVersion = "", kind = "", namespace = ""] = text.split(" ");
    return isSameType({ apiVersion, kind }, place) ? { apiVersion, namespace } : [];
  });
}

/** A place follows its manifests to a new API version, so that the old one need not be watched too. */
function versionChange(
  place: Place,
  used: ReadonlySet<string>,
): ((data: InventoryData) => InventoryData)[] {
  if (
    place.namespaces?.some((namespace) =>
      used.has(`${place.apiVersion} ${place.kind} ${namespace}`),
    )
  )
    return [];
  const versions = usesOf(place, used).map(({ apiVersion }) => apiVersion);
  const [apiVersion] = versions;
  if (apiVersion === undefined || versions.includes(place.apiVersion)) return [];
  return [(data) => withPlace(data, { ...place, apiVersion })];
}

/** `undefined` among them stands for all. The cache may lag, so the server confirms each. */
async function emptyNamespaces(
  place: Place,
  options: ChildrenOptions,
): Promise<(string | undefined)[]> {
  const { owner, memory, sources, inventory } = options;
  const { uid } = owner.metadata;
  const { used, data } = inventory!;
  const isUsed = (namespace: string): boolean =>
    used.has(`${place.apiVersion} ${place.kind} ${namespace}`);
  if (place.namespaces?.every(isUsed) ?? isUsed("")) return [];

  const labelled = (key: string): Entry[] =>
    labelSources(place, sources).flatMap(({ view }) =>
      view.find({ labels: [{ key, operator: "In", values: [uid] }] }),
    );
  const unsure = (memory.unsureCreates ?? []).filter(({ kind }) => isSameType(kind, place));
  const taken = [
    ...usesOf(place, used),
    ...labelled(ownerLabel),
    ...labelled(successorLabel),
    ...unsure.map(({ key }) => key),
  ];
  const isFree = (namespace: string | undefined): boolean =>
    !taken.some((each) => namespace === undefined || each.namespace === namespace);
  // A successor's mark can turn into an owner's at any moment, so it is looked for first.
  const selectors = [
    ...(place.hasAsked ? [`${successorLabel}=${uid}`] : []),
    `${ownerLabel} in (${[uid, ...(data.earlierUids ?? [])].join()})`,
  ];
  const empty: (string | undefined)[] = [];
  for (const namespace of (place.namespaces ?? [undefined]).filter(isFree)) {
    const part = { ...place, namespaces: namespace === undefined ? undefined : [namespace] };
    let count = 0;
    for (const selector of selectors)
      count += (await listPlace(part, { ...options, selector })).length;
    if (count === 0) empty.push(namespace);
  }
  return empty;
}

/** A restored owner's children of a kind that the controller no longer declares. */
async function takeBackUnwatched(place: Place, options: ChildrenOptions): Promise<void> {
  const { earlierUids } = options.inventory!.data;
  if (earlierUids === undefined) return;
  const selector = `${ownerLabel} in (${earlierUids.join()})`;
  for (const { kind, object } of await listPlace(place, { ...options, selector }))
    await takeBackIfCertain(kind, { ...options, tiesByLabel: true, child: object });
}
