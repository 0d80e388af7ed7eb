// The garbage collector and the namespace controller. Kubernetes' own would find a new CRD up to 30 s
// late, and could not be held back.
import { parseInventory } from "../../children/index.ts";
import { isApiError } from "../../client/index.ts";
import { Job } from "../../kinds/index.ts";
import { inventoryPrefix, type UnknownObject } from "../../resource/index.ts";
import { isOfKind } from "../../testing/index.ts";
import { currentOf, kindAndKey, type Ledger, type Tracked } from "./ledger.ts";

/** Kubernetes' own controllers take these off. */
const builtInFinalizer = /^((batch\.|service\.)?kubernetes\.io\/|foregroundDeletion$|orphan$)/;
const maxWaves = 50;

/** The finalizers that may remove something from another system. Keelson's own do so only for external children. */
export function addedFinalizers({ metadata }: UnknownObject): string[] {
  const hasExternals = Object.entries(metadata.annotations ?? {}).some(
    ([key, text]) => key.startsWith(inventoryPrefix) && parseInventory(text)?.externals?.length,
  );
  return (metadata.finalizers ?? []).filter(
    (name) => !builtInFinalizer.test(name) && (hasExternals || !name.startsWith("keelson.dev/")),
  );
}

/** Acts once on each object. Resolves to whether anything was to be done. */
export async function collectGarbage(
  ledger: Ledger,
  { deletes, hasNode }: { deletes: boolean; hasNode: boolean },
): Promise<boolean> {
  const { alive } = ledger;
  const onNode = new Set(hasNode ? ledger.local.map(({ object }) => object) : []);
  const isGarbage = garbageTest(ledger);
  const byUid = new Map(alive.map(({ object }) => [object.metadata.uid, object]));
  const patch = (place: Tracked, metadata: object): Promise<void> => {
    const { resourceVersion } = currentOf(place)!.metadata;
    return ledger.write(place, {
      method: "PATCH",
      body: { metadata: { resourceVersion, ...metadata } },
    });
  };
  const isWaitingFor = (object: UnknownObject, finalizer: string): boolean => {
    const { uid, ownerReferences: owners = [] } = object.metadata;
    const references = alive
      .flatMap((each) => each.object.metadata.ownerReferences ?? [])
      .filter((owner) => owner.uid === uid);
    if (finalizer === "orphan") return references.length > 0;
    if (finalizer === "foregroundDeletion")
      return references.some((each) => each.blockOwnerDeletion);
    if (finalizer === "kubernetes.io/pvc-protection") return onNode.has(object);
    const job = owners
      .map((owner) => byUid.get(owner.uid))
      .find((each) => each && isOfKind(each, Job));
    return (
      !builtInFinalizer.test(finalizer) || (job !== undefined && !job.metadata.deletionTimestamp)
    );
  };

  const writes = alive.map(({ place, object }): Promise<void> | undefined => {
    const {
      ownerReferences: owners = [],
      finalizers = [],
      deletionTimestamp,
      name,
    } = object.metadata;
    const kept = owners.filter(({ uid }) => !isEndingWith(byUid.get(uid), "orphan"));
    if (kept.length < owners.length) return patch(place, { ownerReferences: kept });
    if (deletionTimestamp === undefined)
      return deletes && isGarbage(object, place) ? deleteNow(ledger, place) : undefined;
    const holding = finalizers.filter((each) => isWaitingFor(object, each));
    if (holding.length < finalizers.length) return patch(place, { finalizers: holding });
    if (finalizers.length > 0) return undefined;
    if (object.kind !== "Namespace")
      return object.kind === "Pod" && !onNode.has(object) ? deleteNow(ledger, place) : undefined;
    return alive.some(
      (each) => each.object.metadata.namespace === name && each.place.cluster === place.cluster,
    )
      ? undefined
      : finalizeNamespace(ledger, place);
  });
  const begun = writes.filter((write) => write !== undefined);
  await Promise.all(
    begun.map((write) => write.catch((error) => rereadAfterConflict(ledger, error))),
  );
  return begun.length > 0;
}

function isEndingWith(object: UnknownObject | undefined, finalizer: string): boolean {
  const { deletionTimestamp, finalizers = [] } = object?.metadata ?? {};
  return deletionTimestamp !== undefined && finalizers.includes(finalizer);
}

function garbageTest({
  objects,
  alive,
  places,
}: Ledger): (object: UnknownObject, place: Tracked) => boolean {
  const uids = new Set(
    objects
      .filter((object) => !isEndingWith(object, "foregroundDeletion"))
      .map(({ metadata }) => metadata.uid),
  );
  const homes = new Map(
    [...places.values()].flatMap(({ states }) =>
      states.flatMap((state) => (state ? [[state.metadata.uid, state.metadata.namespace]] : [])),
    ),
  );
  /** Kubernetes looks for a namespaced owner in the child's namespace, and never for that of a cluster-scoped child. */
  const hasLost = (uid: string, namespace: string): boolean => {
    const home = homes.get(uid);
    if (home === undefined) return homes.has(uid) && !uids.has(uid);
    return namespace !== "" && (home !== namespace || !uids.has(uid));
  };
  const ending = new Set(
    alive
      .filter(({ object }) => object.kind === "Namespace" && object.metadata.deletionTimestamp)
      .map(({ object, place }) => `${place.cluster} ${object.metadata.name}`),
  );
  return ({ metadata: { namespace = "", ownerReferences: owners = [] } }, { cluster }) =>
    ending.has(`${cluster} ${namespace}`) ||
    (owners.length > 0 && owners.every(({ uid }) => hasLost(uid, namespace)));
}

export async function rereadAfterConflict(ledger: Ledger, error: unknown): Promise<void> {
  if (!isApiError(error, "Conflict")) throw error;
  await ledger.refresh();
}

export function deleteNow(ledger: Ledger, place: Tracked): Promise<void> {
  return ledger.write(place, {
    method: "DELETE",
    body: { propagationPolicy: "Background", gracePeriodSeconds: 0 },
  });
}

function finalizeNamespace(ledger: Ledger, place: Tracked): Promise<void> {
  return ledger.write(place, {
    method: "PUT",
    subresource: "/finalize",
    body: { ...currentOf(place), spec: { finalizers: [] } },
  });
}

/** Owners go first and claims after their Pods, or a workload controller would make them again. */
function nextToRemove({ alive }: Ledger): Tracked[] {
  const made = alive.filter(
    ({ place, object }) => object.metadata.uid !== place.original?.metadata.uid,
  );
  const uids = new Set(made.map(({ object }) => object.metadata.uid));
  const turnOf = ({ place, object }: (typeof made)[number]): number => {
    if (object.kind === "Namespace") return 3;
    if (place.madeBy !== "cluster") return 0;
    if (object.kind === "PersistentVolumeClaim") return 2;
    return object.metadata.ownerReferences?.some(({ uid }) => uids.has(uid)) ? 2 : 1;
  };
  const first = Math.min(...made.map(turnOf));
  return made.filter((each) => turnOf(each) === first).map(({ place }) => place);
}

/** Puts the server back as it was before the case, whatever finalizers say. */
export async function undoCase(ledger: Ledger): Promise<void> {
  let waves = 0;
  const remove = async (place: Tracked): Promise<void> => {
    if (currentOf(place)?.metadata.finalizers)
      await ledger.write(place, { method: "PATCH", body: { metadata: { finalizers: null } } });
    if (currentOf(place)) await deleteNow(ledger, place);
    if (currentOf(place)?.kind === "Namespace")
      await finalizeNamespace(ledger, place)
        .catch((error) => rereadAfterConflict(ledger, error))
        .then(() => currentOf(place) && remove(place));
  };
  for (let next = nextToRemove(ledger); next.length > 0; next = nextToRemove(ledger)) {
    if (++waves > maxWaves)
      throw new Error(`${kindAndKey(currentOf(next[0]!)!)} cannot be removed after a case`);
    await Promise.all(next.map(remove));
  }
  for (const place of ledger.places.values()) {
    const { original } = place;
    const now = currentOf(place);
    if (
      original === undefined ||
      now?.metadata.resourceVersion === original.metadata.resourceVersion
    )
      continue;
    const body = {
      ...original,
      metadata: {
        ...original.metadata,
        uid: undefined,
        resourceVersion: now?.metadata.resourceVersion,
      },
    };
    await ledger.write(now ? place : { ...place, path: place.path.replace(/\/[^/]+$/, "") }, {
      method: now ? "PUT" : "POST",
      body,
    });
  }
}
