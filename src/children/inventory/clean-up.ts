// What the garbage collector does for other children, Keelson does for those in the inventory.
import { mapInParallel } from "../../base/index.ts";
import { isApiError } from "../../client/index.ts";
import {
  formatKey,
  groupOf,
  originAnnotation,
  ownerLabel,
  RetryableError,
  successorLabel,
} from "../../resource/index.ts";
import {
  actingFor,
  claimantFor,
  inventoryAnnotation,
  linkTo,
  type ChildrenOptions,
} from "../options.ts";
import { isNamespaceDeleted, propagationOf, type Propagation } from "../owning/deletion-markers.ts";
import { isNotOursAs, likelyCopies, ownershipOf } from "../owning/ownership.ts";
import { withdrawRequest } from "../owning/successor.ts";
import { removeInOrder } from "../removal/in-order.ts";
import { inherited, orphanChild, reportKept, tooLate } from "../removal/remove.ts";
import { parseInventory } from "./format.ts";
import { listPlace, type Found } from "./places.ts";
import type { Place } from "./stored-places.ts";

/**
 * Deletes the children of a deleted owner, or after an orphaning delete lets them go. It goes by the
 * inventory and not by what the controller declares. Resolves to what it still waits for, if anything.
 */
export async function releaseChildren(
  given: ChildrenOptions,
  known?: Propagation,
): Promise<string | undefined> {
  const options: ChildrenOptions = { ...given, tiesByLabel: true };
  const { places } = options.inventory!.data;
  const found = await mapInParallel(places, {
    limit: 8,
    work: (place) => membersOf(place, options),
  });
  const hasOrigins = found
    .flat()
    .some(({ object }) => object.metadata.annotations?.[originAnnotation]);
  const propagation = known ?? (await propagationOf(options, { hasOrigins }));
  const { ours, mayBeCopies, restored, ofOriginal } = sortOut(found, options);

  if (propagation === "orphan") {
    const work = ({ kind, object }: Found): Promise<void> =>
      orphanChild(kind, { ...options, child: object });
    await mapInParallel([...ours, ...mayBeCopies], { limit: 8, work });
  } else {
    const isCertain = propagation === "cascade";
    const waitingFor = isCertain ? await deleteOrKeep(ours, options) : undefined;
    if (waitingFor !== undefined) return waitingFor;
    const why = isCertain
      ? "they may be copies"
      : "nothing shows whether the delete was meant to orphan them";
    reportKept([...(isCertain ? [] : ours), ...mayBeCopies].map(nameOf), { why, options });
    reportKept(ofOriginal.map(nameOf), { why: inherited, options });
    reportKept([...new Set([...restored.map(nameOf), ...notTakenBack(given)])], {
      why: tooLate,
      options,
    });
  }
  return undefined;
}

function nameOf({ kind, object }: Found): string {
  return `${kind.kind} ${formatKey(object.metadata)}`;
}

/** The owner's requests for other owners' children go first, as one could be granted at any moment. */
async function membersOf(place: Place, options: ChildrenOptions): Promise<Found[]> {
  const { uid, earlierUids = [] } = options.inventory!.data;
  const asked = place.hasAsked
    ? await listPlace(place, { ...options, selector: `${successorLabel}=${uid}` })
    : [];
  for (const each of asked) await withdrawRequest(each, options);
  return listPlace(place, {
    ...options,
    selector: `${ownerLabel} in (${[uid, ...earlierUids].join()})`,
  });
}

function sortOut(
  byKind: readonly Found[][],
  options: ChildrenOptions,
): Record<"ours" | "mayBeCopies" | "restored" | "ofOriginal", Found[]> {
  const sorted = {
    ours: [] as Found[],
    mayBeCopies: [] as Found[],
    restored: [] as Found[],
    ofOriginal: [] as Found[],
  };
  for (const found of byKind.filter(({ length }) => length > 0)) {
    const claimant = claimantFor(found[0]!.kind, options);
    const copies = likelyCopies(
      found.map(({ object }) => object),
      claimant,
    );
    for (const each of found) {
      const ownership = ownershipOf(each.object, claimant);
      if (ownership.verdict === "ours")
        sorted[copies.has(each.object.metadata.uid) ? "mayBeCopies" : "ours"].push(each);
      else if (isNotOursAs(ownership, "unproven")) sorted.mayBeCopies.push(each);
      else if (isNotOursAs(ownership, "too-late")) sorted.restored.push(each);
      else if (isNotOursAs(ownership, "inherited")) sorted.ofOriginal.push(each);
    }
  }
  return sorted;
}

/** A namespace that is deleted takes its ServiceAccounts' rights along, and nobody can give them back. */
function deleteOrKeep(
  members: readonly Found[],
  options: ChildrenOptions,
): Promise<string | undefined> {
  const kept: string[] = [];
  let isHopeless: Promise<boolean> | undefined;
  const mayGiveUp = async (found: Found): Promise<boolean> => {
    if (actingFor(found, options).serviceAccount === undefined) return false;
    isHopeless ??= isNamespaceDeleted(options);
    if (!(await isHopeless)) return false;
    if (found.object.metadata.namespace !== options.owner.metadata.namespace)
      kept.push(nameOf(found));
    return true;
  };
  const why = "their ServiceAccount has lost its rights with the owner's namespace";
  return removeInOrder(members, { ...options, staying: [], mayGiveUp }).finally(() =>
    reportKept(kept, { why, options }),
  );
}

/** The children of a restored owner that was deleted before any run took them back. */
function notTakenBack(options: ChildrenOptions): string[] {
  return options.sources.all
    .filter(({ role }) => role === "owns")
    .flatMap(({ kind, view }) => view.find({ claimant: linkTo(kind, options).identity }))
    .filter((entry) =>
      isNotOursAs(ownershipOf(entry.read(), claimantFor(entry.kind, options)), "too-late"),
    )
    .map(({ kind, key }) => `${kind.kind} ${key}`);
}

/** For an error of the clean-up. If a right is missing, the owner's status and Event name all that it takes. */
export function withMissingRights(error: unknown, options: ChildrenOptions): unknown {
  if (!isApiError(error, "Forbidden")) return error;
  const { kind, memory, owner } = options;
  const data =
    memory.inventory?.data ??
    parseInventory(owner.metadata.annotations?.[inventoryAnnotation(options)]);
  const needs = (data?.places ?? []).map((place) => {
    const resource = [place.plural, groupOf(place)].filter(Boolean).join(".");
    return place.namespaces ? `${resource} in ${place.namespaces.join(", ")}` : resource;
  });
  const message =
    `The operator was forbidden to ${error.verb} ${error.resource}. To delete this object's children, it must be allowed to ` +
    `get, list, patch and delete ${needs.slice(0, 10).join("; ") || "them"}, to get, create and delete controllerrevisions.apps, ` +
    `and to patch ${kind.plural}. Declare that in its permissions`;
  return new RetryableError(message, { reason: "CleanUpForbidden", cause: error });
}
