// Whose a child is. Every write and every delete of a child goes by what this file decides.
import {
  appliedPrefix,
  controllerOf,
  createdMark,
  ensuredMark,
  formatIdentity,
  identityOf,
  originAnnotation,
  ownerAnnotation,
  ownerLabel,
  parseOrigin,
  type Identity,
  type KubeObject,
  type ManagedFieldsEntry,
  type Origin,
} from "../../resource/index.ts";
import { stepTo } from "../apply/field-set.ts";

/** Who asks: one controller, for one owner and one kind of child. */
export interface Claimant {
  readonly owner: KubeObject;
  readonly isByLabel: boolean;
  readonly fieldManager: string;
  /** The key of this field manager's annotation on a child. */
  readonly annotation: string;
  /** For children in another cluster: the ID of the owner's cluster, and the owner's UIDs before a restore. */
  readonly hub?: string | undefined;
  readonly earlierUids?: readonly string[] | undefined;
}

type Reason =
  /** It is this owner's child, and somebody else made it or controls it too. */
  | "sibling"
  /** It has our marks, from before origins were recorded, and may be a copy. */
  | "unproven"
  /** It would be ours to take back, but the owner is being deleted. */
  | "too-late"
  /** It is not where we put it. */
  | "copy"
  /** It was made for this owner in another cluster, of which ours is a restored copy. That one may still need it. */
  | "inherited"
  /** Another owner has it. */
  | "rival"
  | "stranger";

export type Ownership =
  /** This controller made it for this owner, so it may also delete it. */
  | { readonly verdict: "ours" }
  /** This controller made it for an owner of this name, and nobody controls it. */
  | {
      readonly verdict: "take-back";
      /** It could also be a copy, or detached on purpose, so the reconciler must ask for it by name. */
      readonly needsAsking: boolean;
    }
  | {
      readonly verdict: "not-ours";
      readonly why: Reason;
      readonly rival?: string;
    };

/** A restore creates an owner and its children within this time. An earlier or a later copy did not come with the owner. */
const restoreMs = 86_400_000;
/** The server dates `managedFields` before admission, and `creationTimestamp` after it. */
const admissionMs = 120_000;

/** `child` needs its `managedFields` only to tell "ours" from "unproven" when it has no origin. */
export function ownershipOf(child: KubeObject, claimant: Claimant): Ownership {
  const origin = parseOrigin(child.metadata.annotations?.[originAnnotation]);
  const isPointing = pointsAtOwner(child, claimant);
  if (origin?.hub !== claimant.hub && (origin !== undefined || !isPointing))
    return ofOtherHub(child, { claimant, origin });
  if (!isPointing) return withoutOwner(child, { claimant, origin });
  if (origin === undefined) return withoutOrigin(child, claimant);

  const place = placeOf(child, { owner: claimant.owner, origin });
  if (place === "copied") return { verdict: "not-ours", why: "copy" };
  const isOurs =
    place !== "for-another" &&
    hasAnnotationOf(child, claimant) &&
    !hasForeignController(child, claimant);
  return isOurs ? { verdict: "ours" } : { verdict: "not-ours", why: "sibling" };
}

/** Whether it is the owner's child at present, whoever made it. A reconciler may then write it by name. */
export function isChild(ownership: Ownership): boolean {
  if (ownership.verdict !== "not-ours") return ownership.verdict === "ours";
  return ["sibling", "unproven", "inherited"].includes(ownership.why);
}

export function isNotOursAs(ownership: Ownership, why: Reason): boolean {
  return ownership.verdict === "not-ours" && ownership.why === why;
}

/** For an object that has the owner's reference or label: whether it has them only because it was copied. */
export function isCopy(child: KubeObject, owner: KubeObject): boolean {
  const origin = parseOrigin(child.metadata.annotations?.[originAnnotation]);
  return origin !== undefined && placeOf(child, { owner, origin }) === "copied";
}

/** Whether another controller has applied or ensured it too, and so may still want it. */
export function isShared({ metadata }: KubeObject, { annotation }: Claimant): boolean {
  const keys = Object.keys(metadata.annotations ?? {});
  return keys.some((key) => key.startsWith(appliedPrefix) && key !== annotation);
}

/**
 * A copy of a child without an origin can have all that the original has. It then shows only beside
 * the original. This gives the UIDs of such children that are not the oldest of their kind and mark.
 */
export function likelyCopies(children: readonly KubeObject[], claimant: Claimant): Set<string> {
  const hasOrigin = ({ metadata }: KubeObject): boolean =>
    metadata.annotations?.[originAnnotation] !== undefined;
  const ageOf = ({ metadata }: KubeObject): number => Date.parse(metadata.creationTimestamp);
  const seen = new Set<string>();
  const copies = new Set<string>();
  const originalsFirst = children.toSorted(
    (a, b) =>
      Number(hasOrigin(b)) - Number(hasOrigin(a)) ||
      ageOf(a) - ageOf(b) ||
      Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion),
  );
  for (const child of originalsFirst) {
    const { name, uid, annotations } = child.metadata;
    const mark = annotations?.[claimant.annotation];
    if (mark === undefined) continue;
    // A digest covers the namespace and the name, so no two children that we applied have the same.
    const id = mark === ensuredMark || mark === createdMark ? `${mark} ${name}` : mark;
    if (seen.has(id) && !hasOrigin(child)) copies.add(uid);
    seen.add(id);
  }
  return copies;
}

function pointsAtOwner({ metadata }: KubeObject, { owner, isByLabel }: Claimant): boolean {
  const { uid } = owner.metadata;
  if (controllerOf(metadata.ownerReferences)?.uid === uid) return true;
  if (!isByLabel || metadata.labels?.[ownerLabel] !== uid) return false;
  const named = metadata.annotations?.[ownerAnnotation];
  return named === undefined || named === formatIdentity(identityOf(owner, owner.metadata));
}

/** Owners in two clusters can have the same name, and the same operator. */
function ofOtherHub(
  child: KubeObject,
  { claimant, origin }: { claimant: Claimant; origin: Origin | undefined },
): Ownership {
  const { owner, hub, earlierUids } = claimant;
  const { labels, ownerReferences } = child.metadata;
  const isInherited =
    hub !== undefined &&
    origin?.hub !== undefined &&
    labels?.[ownerLabel] === origin.uid &&
    earlierUids?.includes(origin.uid) &&
    placeOf(child, { owner, origin }) === "in-place";
  if (isInherited) return { verdict: "not-ours", why: "inherited" };
  return labels?.[ownerLabel] || controllerOf(ownerReferences)
    ? { verdict: "not-ours", why: "rival", rival: "an owner in another cluster" }
    : { verdict: "not-ours", why: "stranger" };
}

function withoutOwner(
  child: KubeObject,
  { claimant, origin }: { claimant: Claimant; origin: Origin | undefined },
): Ownership {
  const { owner, isByLabel, annotation } = claimant;
  const { ownerReferences, labels, annotations } = child.metadata;
  const controller = controllerOf(ownerReferences);
  if (controller !== undefined) {
    const rival = `${controller.kind} ${controller.name} (UID ${controller.uid})`;
    return { verdict: "not-ours", why: "rival", rival };
  }

  const label = labels?.[ownerLabel];
  const named = label && annotations?.[ownerAnnotation];
  const isNamed = named === formatIdentity(identityOf(owner, owner.metadata));
  const place = origin && placeOf(child, { owner, origin });
  const isMadeForName = place === "in-place" || place === "moved";
  // Somebody who hands a child to another owner changes its label, and leaves its origin.
  const isRelabelled = isByLabel && origin && label !== undefined && label !== origin.uid;
  if (isRelabelled) {
    return { verdict: "not-ours", why: "rival", rival: `the owner with the UID ${label}` };
  }
  if (place === "copied") return { verdict: "not-ours", why: "copy" };
  if (named && !isNamed && !isMadeForName) {
    return { verdict: "not-ours", why: "rival", rival: named };
  }

  const isMadeHere = (origin ? isMadeForName : isNamed) && hasAnnotationOf(child, claimant);
  if (!isMadeHere) return { verdict: "not-ours", why: "stranger" };
  if (owner.metadata.deletionTimestamp !== undefined)
    return { verdict: "not-ours", why: "too-late" };
  // With this owner's own UID in its origin, it was detached, unless its kind was owned by label until now.
  const { uid } = owner.metadata;
  const isRestored = place === "in-place" && (origin?.uid !== uid || label === uid);
  // A reconciler does not know the name of a child that it created, and `prune` never deletes one.
  const isNameless = place === "moved" && annotations?.[annotation] === createdMark;
  return { verdict: "take-back", needsAsking: !isRestored && !isNameless };
}

/** Releases 0.1 and 0.2 recorded no origin, so the server's record of who wrote the child stands in. */
function withoutOrigin(child: KubeObject, claimant: Claimant): Ownership {
  const { owner, fieldManager } = claimant;
  const { ownerReferences, creationTimestamp } = child.metadata;
  const entries = entriesOf(child);
  const isMarked = hasAnnotationOf(child, claimant);
  const isReferenced = controllerOf(ownerReferences)?.uid === owner.metadata.uid;
  // A backup tool puts the original's managedFields on a copy, which is then younger than they are.
  const isProof = ({ manager, operation, subresource, time = "" }: ManagedFieldsEntry): boolean =>
    manager === fieldManager &&
    !subresource &&
    (isMarked || operation === "Apply") &&
    !(Date.parse(time) < Date.parse(creationTimestamp) - admissionMs);
  const isProven = entries.length === 0 ? isMarked && isReferenced : entries.some(isProof);
  if (!isProven) return { verdict: "not-ours", why: isMarked ? "unproven" : "sibling" };

  // Release 0.1 wrote no annotation. An apply through `ctx.client` to another's child must not count as one.
  const isOurs =
    (isMarked || hasWrittenReference(child, { fieldManager, uid: owner.metadata.uid })) &&
    !hasForeignController(child, claimant);
  return isOurs ? { verdict: "ours" } : { verdict: "not-ours", why: "sibling" };
}

/** Where the child is now, compared with where it was put and for whom. */
function placeOf(
  child: KubeObject,
  { owner, origin }: { owner: KubeObject; origin: Origin },
): "in-place" | "moved" | "copied" | "for-another" {
  const now = {
    owner: identityOf(owner, owner.metadata),
    child: identityOf(child, child.metadata),
  };
  if (!hasSameName(now.child, origin.child)) return "copied";
  const isForName = hasSameName(now.owner, origin.owner);
  const hasOwnerMoved = now.owner.namespace !== origin.owner.namespace;
  if (now.child.namespace === origin.child.namespace)
    return isForName && !hasOwnerMoved ? "in-place" : "for-another";

  const wasBeside = origin.child.namespace === origin.owner.namespace;
  const isBeside = now.child.namespace === now.owner.namespace;
  const apartMs = Math.abs(
    Date.parse(child.metadata.creationTimestamp) - Date.parse(owner.metadata.creationTimestamp),
  );
  const cameTogether = isForName && hasOwnerMoved && wasBeside === isBeside && apartMs < restoreMs;
  return cameTogether ? "moved" : "copied";
}

function hasSameName(a: Identity, b: Identity): boolean {
  return a.type === b.type && a.name === b.name;
}

function hasAnnotationOf({ metadata }: KubeObject, { annotation }: Claimant): boolean {
  return metadata.annotations?.[annotation] !== undefined;
}

/** A child that is owned by label can get a controller as well. Unless we gave it that one, it needs the child. */
function hasForeignController(child: KubeObject, { owner, fieldManager }: Claimant): boolean {
  const { uid } = controllerOf(child.metadata.ownerReferences) ?? owner.metadata;
  return uid !== owner.metadata.uid && !hasWrittenReference(child, { fieldManager, uid });
}

function hasWrittenReference(
  child: KubeObject,
  { fieldManager, uid }: { fieldManager: string; uid: string },
): boolean {
  return entriesOf(child).some(({ manager, fieldsV1 }) => {
    const references = fieldsV1?.["f:metadata"]?.["f:ownerReferences"] ?? {};
    return manager === fieldManager && stepTo({ uid }, references) !== undefined;
  });
}

function entriesOf({ metadata }: KubeObject): readonly ManagedFieldsEntry[] {
  return metadata.managedFields ?? [];
}
