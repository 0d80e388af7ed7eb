// The inventory of an owner that has no anchor: a new one, a restored one, or a copy. Whoever has
// created or edited it may have written its annotation. That does no harm to Kubernetes' objects,
// which are told by their own marks. A child in another system has none, so its entry needs proof.
import { isApiError } from "../../client/index.ts";
import { parseIdentity } from "../../resource/index.ts";
import { inventoryAnnotation, type OwnerOptions } from "../options.ts";
import { childrenFinalizer, readAnchor } from "../owning/deletion-markers.ts";
import type { Sealer } from "./access.ts";
import {
  emptyInventory,
  inventoryFor,
  parseInventory,
  withNewPlace,
  type InventoryData,
} from "./format.ts";
import type { UnlistedChildren } from "./unlisted.ts";

export interface Recalling extends OwnerOptions {
  readonly unlisted: UnlistedChildren;
  readonly sealer: Sealer | undefined;
}

/** `staleUid` is that of an earlier owner of this name, whose markers are still there. */
export async function recallInventory(
  options: Recalling,
): Promise<{ data: InventoryData; staleUid?: string }> {
  const { owner, fieldManager, unlisted, sealer } = options;
  const { annotations, finalizers } = owner.metadata;
  const fresh = emptyInventory(owner);
  const stored = parseInventory(annotations?.[inventoryAnnotation(options)]);
  if (stored === undefined) {
    // Release 0.2 added the finalizer and kept no inventory.
    const mayHaveChildren = finalizers?.includes(childrenFinalizer(fieldManager));
    return {
      data: (mayHaveChildren ? await unlisted.placesOf(owner) : []).reduce(withNewPlace, fresh),
    };
  }

  // The anchor of the owner that was lost may be newer than the backup.
  const isRestored = stored.owner === fresh.owner && stored.uid !== fresh.uid;
  const earlier = isRestored
    ? parseInventory((await readAnchor(options, stored.uid))?.text)
    : undefined;
  if (earlier?.owner === fresh.owner)
    return { data: inventoryFor(earlier, owner), staleUid: stored.uid };

  const recalled = inventoryFor(stored, owner);
  // A deletion in the foreground takes the anchor first, and no run will select the clusters again.
  const isEnding = stored.uid === fresh.uid && owner.metadata.deletionTimestamp !== undefined;
  const data = isEnding ? recalled : withOwnClusters(recalled, owner.metadata.namespace);
  if (!data.externals?.length) return { data };
  if (stored.owner !== fresh.owner && (await mayStillExist(stored.owner, options)))
    return { data: { ...data, externals: undefined } };
  const externals =
    sealer?.vouchFor(stored) ??
    data.externals.flatMap((entry) =>
      entry.id ? { ...entry, token: undefined, unproven: true as const } : [],
    );
  return { data: { ...data, externals } };
}

/** Only the reconciler may lead to the clusters of other namespaces. Those that it selects are recorded anew. */
function withOwnClusters(data: InventoryData, namespace: string | undefined): InventoryData {
  if (namespace === undefined || data.clusters === undefined) return data;
  const own = [...data.clusters].filter(([name]) => name.startsWith(`${namespace}/`));
  return { ...data, clusters: new Map(own) };
}

/** An owner in another namespace has moved only if the original has gone. Otherwise it is a copy. */
async function mayStillExist(
  identity: string,
  { ownerClient, kind }: OwnerOptions,
): Promise<boolean> {
  try {
    return (
      (await ownerClient.get(kind, parseIdentity(identity)!, { metadataOnly: true })) !== undefined
    );
  } catch (error) {
    if (!(error instanceof TypeError) && !isApiError(error, "Forbidden")) throw error;
    return true;
  }
}
