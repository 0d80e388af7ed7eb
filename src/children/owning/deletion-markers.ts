// The garbage collector takes the finalizers `orphan` and `foregroundDeletion` off an owner within
// moments. After that, nothing on the owner shows whether its children by label are to go. So each
// such owner gets two empty ControllerRevisions, a kind that has no effect of its own and no expiry:
//
// - The dependent is an ordinary child. An orphaning delete takes its owner reference off, and a
//   foreground delete removes it.
// - The anchor has no owner, so no delete of the owner touches it. If it has gone too, the
//   dependent's absence proves nothing. It also holds a copy of the inventory.
import { hash } from "node:crypto";
import { isApiError, mayBeDenial } from "../../client/index.ts";
import { ControllerRevision } from "../../kinds/index.ts";
import type {
  Draft,
  Kind,
  KubeObject,
  ManagedFieldsEntry,
  ObjectKey,
  ObjectMeta,
} from "../../resource/index.ts";
import type { KnownInventory } from "../inventory/access.ts";
import { isOrphaning } from "../memory.ts";
import { inventoryAnnotation, type OwnerOptions } from "../options.ts";

export const deletionMarkerKind: Kind = ControllerRevision;

/** How the owner was deleted. */
export type Propagation = "cascade" | "orphan" | "unknown";

/** Holds an owner until its children by label are deleted. It is stored in clusters, so it must never change. */
export function childrenFinalizer(fieldManager: string): string {
  return `keelson.dev/children-${hash("sha256", fieldManager).slice(0, 12)}`;
}

function keysOf(
  { owner, fieldManager }: OwnerOptions,
  uid = owner.metadata.uid,
): { dependent: ObjectKey; anchor: ObjectKey } {
  const name = `${childrenFinalizer(fieldManager).replace(".dev/", "-")}-${uid}`;
  const namespace = owner.metadata.namespace ?? "default";
  return { dependent: { namespace, name }, anchor: { namespace, name: `${name}-anchor` } };
}

/**
 * It gets the install's labels only if a policy refuses it without them, as a StatefulSet or a
 * DaemonSet adopts any ControllerRevision that its selector matches.
 */
function createMarker(
  { ownerClient: client, labels }: OwnerOptions,
  metadata: ObjectKey & Draft<Pick<ObjectMeta, "annotations" | "ownerReferences">>,
  dryRun = false,
): Promise<KubeObject> {
  const create = (more: object): Promise<KubeObject> =>
    client.create(
      ControllerRevision,
      { metadata: { ...metadata, ...more }, data: {}, revision: 1 },
      { dryRun },
    );
  return create({}).catch((error: unknown) => {
    if (!mayBeDenial(error)) throw error;
    return create({ labels });
  });
}

function unlessItExists(error: unknown): void {
  if (!isApiError(error, "AlreadyExists")) throw error;
}

/**
 * Comes before the finalizer, so that any deletion which the finalizer holds leaves its trace. The
 * finalizer does not show that it exists: an owner can be created with that of a saved copy.
 */
export async function ensureDependent(options: OwnerOptions): Promise<void> {
  const { apiVersion, kind, metadata } = options.owner;
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }];
  const { dependent } = keysOf(options);
  const mayExist = metadata.finalizers?.includes(childrenFinalizer(options.fieldManager));
  if (mayExist && (await options.ownerClient.get(ControllerRevision, dependent))) return;
  await createMarker(options, { ...dependent, ownerReferences }).catch(unlessItExists);
}

export function anchorKey(options: OwnerOptions): ObjectKey {
  return keysOf(options).anchor;
}

/** With the copy of the inventory that it holds. */
export async function readAnchor(
  options: OwnerOptions,
  uid?: string,
): Promise<KnownInventory["anchor"]> {
  const anchor = await options.ownerClient.get(ControllerRevision, keysOf(options, uid).anchor);
  const text = anchor?.metadata.annotations?.[inventoryAnnotation(options)];
  return anchor && { text, resourceVersion: anchor.metadata.resourceVersion };
}

/**
 * Without a resourceVersion it is created. That comes after the dependent, for which it stands, and
 * after the finalizer, without which nobody would delete it. Resolves to its new resourceVersion.
 */
export async function writeAnchor(
  options: OwnerOptions,
  { text, resourceVersion }: { text: string; resourceVersion?: string },
): Promise<string> {
  const { anchor } = keysOf(options);
  const annotations = { [inventoryAnnotation(options)]: text };
  const stored = await (resourceVersion === undefined
    ? createMarker(options, { ...anchor, annotations })
    : options.ownerClient.patch(ControllerRevision, anchor, {
        merge: { metadata: { resourceVersion, annotations } },
      }));
  return stored.metadata.resourceVersion;
}

/** The anchor goes first, so that a clean-up which is cut short is not taken for a foreground delete. */
export async function deleteMarkers(options: OwnerOptions, uid?: string): Promise<void> {
  const { dependent, anchor } = keysOf(options, uid);
  await options.ownerClient.delete(ControllerRevision, anchor);
  await options.ownerClient.delete(ControllerRevision, dependent);
}

/** For an owner that leaves the scope. Its dependent goes with it, and its anchor would stay for ever. */
export async function deleteAnchor(options: OwnerOptions): Promise<void> {
  await options.ownerClient.delete(ControllerRevision, keysOf(options).anchor);
}

/** `hasOrigins` tells whether a release that makes anchors has written any of the children. */
export async function propagationOf(
  options: OwnerOptions,
  { hasOrigins }: { hasOrigins: boolean },
): Promise<Propagation> {
  const { ownerClient: client, owner, memory } = options;
  const { uid, finalizers = [] } = owner.metadata;
  if (isOrphaning(owner, memory)) return "orphan";
  const keys = keysOf(options);
  const dependent = await client.get(ControllerRevision, keys.dependent);
  if (dependent !== undefined)
    return dependent.metadata.ownerReferences?.length ? "cascade" : "orphan";

  const isCascade =
    memory.deletion?.uid === uid ||
    finalizers.includes("foregroundDeletion") ||
    (await client.get(ControllerRevision, keys.anchor)) !== undefined ||
    (await isNamespaceDeleted(options)) ||
    (!hasOrigins && (await hasAddedFinalizer(options)));
  return isCascade ? "cascade" : "unknown";
}

/** That removes both markers. A dry run tells it without a right to read namespaces. */
export function isNamespaceDeleted(options: OwnerOptions): Promise<boolean> {
  return createMarker(options, keysOf(options).anchor, true)
    .catch(unlessItExists)
    .then(
      () => false,
      (error: unknown) => {
        if (!isApiError(error, "Forbidden", "NotFound")) throw error;
        return (
          error.reason === "NotFound" ||
          error.causes.some(({ reason }) => reason === "NamespaceTerminating")
        );
      },
    );
}

/** Release 0.2 made no anchor, and made the dependent only if it added the finalizer itself. */
async function hasAddedFinalizer({
  ownerClient: client,
  kind,
  owner,
  fieldManager,
}: OwnerOptions): Promise<boolean> {
  const live: KubeObject | undefined = await client.get(kind, owner.metadata, {
    metadataOnly: true,
  });
  const step = `v:${JSON.stringify(childrenFinalizer(fieldManager))}`;
  return ((live?.metadata.managedFields ?? []) as ManagedFieldsEntry[]).some(
    ({ manager, time = "", fieldsV1 }) =>
      manager === fieldManager &&
      time >= owner.metadata.creationTimestamp &&
      fieldsV1?.["f:metadata"]?.["f:finalizers"]?.[step] !== undefined,
  );
}
