// How an object that exists becomes an owner's child, without a change to anything but its marks.
import { isApiError, isOutdatedRead, retryOnConflict } from "../../client/index.ts";
import {
  formatKey,
  originAnnotation,
  ownerLabel,
  parseOrigin,
  type Kind,
  type KubeObject,
  type ObjectKey,
} from "../../resource/index.ts";
import { OwnerDeletedError } from "../errors.ts";
import { actingFor, claimantFor, linkTo, type ChildrenOptions } from "../options.ts";
import { deleteMarkers } from "./deletion-markers.ts";
import { isLoose } from "./link.ts";
import { ownershipOf } from "./ownership.ts";

/**
 * Takes back the children that a restore or an orphaning delete has left without an owner. It comes
 * before the reconciler, which would not find them among the owner's and could make them again.
 */
export async function takeBackChildren(options: ChildrenOptions): Promise<void> {
  const { owner } = options;
  const earlierUids = new Set<string>();
  for (const { role, kind, view, isOwnedByLabel } of options.sources.all) {
    if (role !== "owns") continue;
    const strays = view.find({ claimant: linkTo(kind, options).identity });
    // An earlier release of the operator may have owned the kind by reference.
    const referenced = isOwnedByLabel ? view.find({ ownerUid: owner.metadata.uid }) : [];
    for (const entry of strays.concat(referenced)) {
      if (entry.isDeleting || (isOwnedByLabel && entry.labels?.[ownerLabel] === owner.metadata.uid))
        continue;
      const child = entry.read();
      // A child that is tied as it should be can have the label as well as a reference, or in place of one.
      if (linkTo(kind, options).isMarked(child)) continue;
      if (!(await takeBackIfCertain(kind, { ...options, child }))) continue;
      const origin = parseOrigin(child.metadata.annotations?.[originAnnotation]);
      if (isOwnedByLabel && origin && owner.metadata.namespace === origin.owner.namespace)
        earlierUids.add(origin.uid);
    }
  }
  earlierUids.delete(owner.metadata.uid);
  // A restore brings the earlier owner's markers back too, and nothing else would delete them.
  for (const uid of earlierUids) await deleteMarkers(options, uid);
}

export async function takeBackIfCertain(
  kind: Kind,
  given: ChildrenOptions & { readonly child: KubeObject },
): Promise<boolean> {
  const options = actingFor({ kind, object: given.child }, given);
  const { client } = options;
  const claimant = claimantFor(kind, options, options.child);
  const key = options.child.metadata;
  let latest: KubeObject | undefined = options.child;
  const attempt = async (): Promise<boolean> => {
    const child = latest;
    if (child === undefined) return false;
    const ownership = ownershipOf(child, claimant);
    if (
      ownership.verdict === "not-ours" ||
      (ownership.verdict === "take-back" && ownership.needsAsking)
    )
      return false;
    const mark = (): Promise<KubeObject> => markChild(kind, { ...options, child });
    await whileOwnerLives(mark, { ...options, child: { kind, key } });
    return true;
  };
  const beforeRetry = async (): Promise<void> => {
    latest = await client.refresh(kind, key);
  };
  try {
    return await retryOnConflict(attempt, { isConflict: isOutdatedRead, beforeRetry });
  } catch (error) {
    // Admission may refuse any update of an older child, which the reconciler may no longer want.
    const isForbidden = options.serviceAccount !== undefined && isApiError(error, "Forbidden");
    if (!isApiError(error, "Invalid") && !isForbidden) throw error;
    const why = isForbidden
      ? `the ServiceAccount ${options.serviceAccount} may not patch it. Give it that right`
      : "the server refuses any update of it. Delete it, or exempt it from admission";
    const message = `${kind.kind} ${formatKey(key)} cannot be taken back, as ${why}`;
    options.report({ reason: "ChildNotMarked", message });
    return false;
  }
}

/**
 * Puts the owner's marks on exactly this child, and `made` into this controller's annotation. It is a
 * patch, as an apply of the marks alone would remove all else that we have applied.
 */
export async function markChild(
  kind: Kind,
  options: ChildrenOptions & { readonly child: KubeObject; readonly made?: string | undefined },
): Promise<KubeObject> {
  const { client, memory, annotation, made } = options;
  const { metadata } = options.child;
  const { uid, resourceVersion, ownerReferences } = metadata;
  const marks = linkTo(kind, options).marks({ ownerReferences }, metadata, isLoose(metadata));
  const annotations = { ...marks.annotations, [annotation]: made };
  const merge = { metadata: { resourceVersion, ...marks, annotations } };
  const stored = await client.patch(kind, metadata, { merge });
  memory.noteOwnWrite({ uid, from: resourceVersion, to: stored.metadata.resourceVersion });
  return stored;
}

/**
 * An orphaning delete of the owner takes the owner reference off its children. If we then put it
 * back, the garbage collector would delete what the user meant to keep. Our cache may not show
 * that delete yet, so the server is asked before the write, and again after it.
 */
export async function whileOwnerLives(
  write: () => Promise<KubeObject>,
  options: Pick<ChildrenOptions, "client" | "ownerClient" | "kind" | "owner"> & {
    child: { kind: Kind; key: ObjectKey };
  },
): Promise<KubeObject> {
  const { client, ownerClient, kind, owner, child } = options;
  const { uid } = owner.metadata;
  const lives = async (): Promise<boolean> => {
    const live = await ownerClient.refresh(kind, owner.metadata);
    return live?.metadata.uid === uid && live.metadata.deletionTimestamp === undefined;
  };
  if (await lives()) {
    const stored = await write();
    const index = stored.metadata.ownerReferences?.findIndex((each) => each.uid === uid) ?? -1;
    // Our finalizer holds an owner by label until we have seen how it was deleted.
    if (index < 0 || (await lives())) return stored;
    const path = `/metadata/ownerReferences/${index}`;
    const json = [
      { op: "test", path: `${path}/uid`, value: uid },
      { op: "remove", path },
    ] as const;
    // Invalid: the garbage collector has taken the reference off already.
    await client.patch(child.kind, child.key, { json }).catch((error: unknown) => {
      if (!isApiError(error, "Invalid", "NotFound")) throw error;
    });
  }
  throw new OwnerDeletedError(
    `${owner.kind} ${formatKey(owner.metadata)} is being deleted, so it cannot adopt ${child.kind.kind} ${formatKey(child.key)}`,
  );
}
