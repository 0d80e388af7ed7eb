import type { Entry } from "../cache/index.ts";
import { deleteChecked, isOutdatedRead, retryOnConflict } from "../client/index.ts";
import { findIn } from "../reads/index.ts";
import {
  createdMark,
  kindId,
  originAnnotation,
  parseKey,
  type Kind,
  type KubeObject,
  type ObjectKey,
} from "../resource/index.ts";
import { isOrphaning } from "./memory.ts";
import { claimantFor, linkTo, ownedViews, type ChildrenOptions } from "./options.ts";
import { isNotOursAs, isShared, likelyCopies, ownershipOf } from "./owning/ownership.ts";

type Outcome = "gone" | "not-ours" | "unproven" | "shared";

/** Deletes the children of a kind that this controller has made for the owner, and no longer wants. */
export async function prune(
  kind: Kind,
  options: ChildrenOptions & { readonly wanted: ReadonlySet<string> },
): Promise<void> {
  const { owner, memory, annotation, wanted } = options;
  const candidates = candidatesOf(kind, options);
  // The owner is being deleted with `--cascade=orphan`, so its children are to stay.
  if (isOrphaning(owner, memory)) return;
  const prefix = `${kindId(kind)} `;
  const claimant = claimantFor(kind, options);
  const foreign = new Set<string>();
  const kept = { unproven: [] as string[], shared: [] as string[] };
  let copies: Set<string> | undefined;

  for (const [key, entry] of candidates) {
    if (wanted.has(prefix + key) || entry?.isDeleting) continue;
    const cached = entry?.read();
    if (cached?.metadata.annotations?.[annotation] === createdMark) continue;
    // Without an origin, only the server's managedFields tell who made it. That costs a request, so the answer is kept.
    const isOld =
      cached !== undefined && cached.metadata.annotations?.[originAnnotation] === undefined;
    if (isOld && memory.foreignChildren?.get(prefix)?.has(cached.metadata.uid)) {
      foreign.add(cached.metadata.uid);
      continue;
    }
    if (isOld)
      copies ??= likelyCopies(
        [...candidates.values()].flatMap((each) => each?.read() ?? []),
        claimant,
      );
    const outcome =
      isOld && copies?.has(cached.metadata.uid)
        ? "unproven"
        : await deleteIfOurs(kind, {
            ...options,
            key: parseKey(key),
            known: isOld ? undefined : cached,
            sparesShared: true,
          });
    if (isOld && outcome !== "gone") foreign.add(cached.metadata.uid);
    if (outcome === "unproven" || outcome === "shared") kept[outcome].push(`${kind.kind} ${key}`);
  }
  if (foreign.size > 0) (memory.foreignChildren ??= new Map()).set(prefix, foreign);
  else memory.foreignChildren?.delete(prefix);
  reportKept(kept.unproven, { why: "they may be copies", options });
  reportKept(kept.shared, { why: "another controller has applied them too", options });
}

/** By key, the owner's children of the kind. */
function candidatesOf(kind: Kind, options: ChildrenOptions): Map<string, Entry | undefined> {
  const { memory } = options;
  const views = ownedViews(kind, options);
  const { query } = linkTo(kind, options);
  const prefix = `${kindId(kind)} `;
  const candidates = new Map<string, Entry | undefined>();
  // A child outside the cache's selectors is known only from having been applied.
  for (const id of memory.children?.keys() ?? []) {
    const key = id.slice(prefix.length);
    if (id.startsWith(prefix) && !findIn(views, parseKey(key))) candidates.set(key, undefined);
  }
  for (const entry of views.flatMap((view) => view.find(query))) candidates.set(entry.key, entry);
  return candidates;
}

/**
 * The delete demands the resourceVersion that was checked. A child that has been orphaned or handed
 * to another owner since then has the same UID, and must not be deleted.
 */
export async function deleteIfOurs(
  kind: Kind,
  options: ChildrenOptions & {
    readonly key: ObjectKey;
    readonly known: KubeObject | undefined;
    /** A child that another controller has too only loses our annotation. The last one to drop it deletes it. */
    readonly sparesShared?: boolean;
  },
): Promise<Outcome> {
  const { client, key, annotation, sparesShared } = options;
  const claimant = claimantFor(kind, options);
  let { known } = options;
  // Whose a child with a second controller is depends on its managedFields, which caches leave out.
  if (claimant.isByLabel && known?.metadata.ownerReferences && !known.metadata.managedFields)
    known = undefined;
  const attempt = async (): Promise<Outcome> => {
    const child = known ?? (await client.get(kind, key, { metadataOnly: true }));
    known = undefined;
    if (child === undefined) return "gone";
    const ownership = ownershipOf(child, claimant);
    if (ownership.verdict !== "ours")
      return isNotOursAs(ownership, "unproven") ? "unproven" : "not-ours";
    if (!sparesShared || !isShared(child, claimant)) {
      await deleteChecked(kind, { client, object: child });
      return "gone";
    }
    const { resourceVersion } = child.metadata;
    await client.patch(kind, key, {
      merge: { metadata: { resourceVersion, annotations: { [annotation]: null } } },
    });
    return "shared";
  };
  return retryOnConflict(attempt, { isConflict: isOutdatedRead });
}

export const tooLate = "they had no owner when this one was deleted";

/** Tells of children that would have been deleted, were it not for a doubt. */
export function reportKept(
  children: readonly string[],
  { why, options }: { why: string; options: ChildrenOptions },
): void {
  if (children.length === 0) return;
  const names =
    children.slice(0, 5).join(", ") +
    (children.length > 5 ? ` and ${children.length - 5} more` : "");
  options.report({
    reason: "ChildrenKept",
    message: `Some children were not deleted, as ${why}: ${names}. Delete them if nothing needs them`,
  });
}
