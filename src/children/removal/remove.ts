// The ways in which one child stops being its owner's.
import { isOutdatedRead, mayBeDenial, retryOnConflict } from "../../client/index.ts";
import {
  isKept,
  isListed,
  keptAnnotation,
  ownerAnnotation,
  ownerLabel,
  type Kind,
  type KubeObject,
  type ObjectKey,
} from "../../resource/index.ts";
import { actingFor, claimantFor, type ChildrenOptions } from "../options.ts";
import { isNotOursAs, isShared, ownershipOf } from "../owning/ownership.ts";
import { handOver, successorOf } from "../owning/successor.ts";
import { isContainer } from "./order.ts";

/** `held`: it is being deleted. `let-go`: it is marked to be kept, or has gone to another owner. */
export type Outcome = "gone" | "held" | "let-go" | "not-ours" | "unproven" | "shared";

/**
 * The write demands the resourceVersion that was checked. A child that has been orphaned or handed
 * to another owner since then has the same UID, and must not be deleted.
 */
export async function removeIfOurs(
  kind: Kind,
  options: ChildrenOptions & {
    readonly key: ObjectKey;
    readonly known: KubeObject | undefined;
    /** A child that another controller has too only loses our annotation. The last one to drop it deletes it. */
    readonly sparesShared?: boolean;
    /** It was meant to be let go. If it no longer can be, it stays ours. */
    readonly neverDeletes?: boolean;
  },
): Promise<Outcome> {
  const { client, key, annotation, sparesShared } = options;
  let { known } = options;
  // Whose a child with a second controller is depends on its managedFields, which caches leave out.
  if (
    claimantFor(kind, options).isByLabel &&
    known?.metadata.ownerReferences &&
    !known.metadata.managedFields
  )
    known = undefined;
  const attempt = async (): Promise<Outcome> => {
    const child = known ?? (await client.get(kind, key, { metadataOnly: true }));
    known = undefined;
    if (child === undefined) return "gone";
    const claimant = claimantFor(kind, options, child);
    const ownership = ownershipOf(child, claimant);
    if (ownership.verdict !== "ours")
      return isNotOursAs(ownership, "unproven") ? "unproven" : "not-ours";
    const { uid, resourceVersion } = child.metadata;
    if (outlivesOwner(child)) {
      if (successorOf(child)) await handOver({ kind, object: child }, options);
      else await letGo(kind, { ...options, child });
      return "let-go";
    }
    if (options.neverDeletes) return "not-ours";
    if (!sparesShared || !isShared(child, claimant))
      return (await client.remove(kind, key, { preconditions: { uid, resourceVersion } })) ===
        "held"
        ? "held"
        : "gone";
    await client.patch(kind, key, {
      merge: { metadata: { resourceVersion, annotations: { [annotation]: null } } },
    });
    return "shared";
  };
  return retryOnConflict(attempt, { isConflict: isOutdatedRead });
}

/** Whether it is let go in place of being deleted. */
export function outlivesOwner(child: KubeObject): boolean {
  return isKept(child.metadata) || successorOf(child) !== undefined;
}

/** Its origin stays, by which an owner of the name takes it back. That owner has then not created it. */
async function letGo(
  kind: Kind,
  { client, child, owner }: ChildrenOptions & { readonly child: KubeObject },
): Promise<void> {
  const { resourceVersion, ownerReferences, annotations } = child.metadata;
  const because =
    isContainer(kind) && isListed(child.metadata)
      ? (annotations?.[keptAnnotation] ?? "adopted")
      : undefined;
  const metadata = {
    resourceVersion,
    labels: { [ownerLabel]: null },
    annotations: { [ownerAnnotation]: null, [keptAnnotation]: because },
    ownerReferences: ownerReferences?.filter(({ uid }) => uid !== owner.metadata.uid),
  };
  await client.patch(kind, child.metadata, { merge: { metadata } });
}

export async function orphanChild(
  kind: Kind,
  options: ChildrenOptions & { readonly child: KubeObject },
): Promise<void> {
  const { child } = options;
  await letGo(kind, { ...actingFor({ kind, object: child }, options), child }).catch(
    (error: unknown) => {
      // Admission may refuse any update of an older child. The label of an owner that has gone does no harm.
      if (!mayBeDenial(error)) throw error;
    },
  );
}

export const inherited =
  "they were made from another cluster, of which this object is a restored copy";
export const tooLate = "they had no owner when this one was deleted";

/** Tells of children that would have been deleted, were it not for a doubt. */
export function reportKept(
  children: readonly string[],
  { why, options }: { why: string; options: Pick<ChildrenOptions, "report"> },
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
