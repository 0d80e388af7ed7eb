// The labels and annotations that Keelson puts on a child. All of them are stored in clusters.
import { hash } from "node:crypto";
import { groupOf } from "./kind.ts";
import { formatKey, parseKey, type ObjectKey } from "./object.ts";

/** The start of an annotation that says which controller made the child, and what it applied. */
export const appliedPrefix = "keelson.dev/applied-";

/** Each field manager has an annotation of its own, so that two controllers can share a child. */
export function appliedAnnotation(fieldManager: string): string {
  return appliedPrefix + hash("sha256", fieldManager).slice(0, 12);
}

/** In place of a digest, in that annotation on a child that `ctx.create` or `ctx.ensure` made. */
export const createdMark = "created";
export const ensuredMark = "ensured";

/** On a child that is owned by label: its owner's UID, and its owner's identity. */
export const ownerLabel = "keelson.dev/owner-uid";
export const ownerAnnotation = "keelson.dev/owner";

/** Holds an `Origin`. A backup keeps it, and a copy shows by it that it is one. */
export const originAnnotation = "keelson.dev/origin";

/** On a child of `ctx.applyAll`: the ServiceAccount as which it was applied, or nothing for the operator's own. */
export const listedAnnotation = "keelson.dev/listed-as";

/** A user sets this annotation or label to "true" on a child that is never to be deleted. */
const keepMark = "keelson.dev/keep";
/** Keelson's own reason never to delete a Namespace, a CRD or a claim: `adopted`, or `holds-others`. */
export const keptAnnotation = "keelson.dev/kept-because";

/** On a child that another owner lists too: that owner's UID, and a `Successor`. */
export const successorLabel = "keelson.dev/next-owner-uid";
export const successorAnnotation = "keelson.dev/next-owner";

/** The start of the annotation that holds an owner's inventory. The rest is as in `appliedAnnotation`. */
export const inventoryPrefix = "keelson.dev/inventory-";

type Marked = {
  readonly labels?: Readonly<Record<string, string | undefined>> | undefined;
  readonly annotations?: Readonly<Record<string, string | undefined>> | undefined;
};

export function isListed({ annotations }: Marked): boolean {
  return annotations?.[listedAnnotation] !== undefined;
}

export function isKept({ labels, annotations }: Marked): boolean {
  return (
    annotations?.[keepMark] === "true" ||
    labels?.[keepMark] === "true" ||
    annotations?.[keptAnnotation] !== undefined
  );
}

/** Which object, without what changes over its life or in a restore: its API version and its UID. */
export interface Identity extends ObjectKey {
  /** As `Database.example.com`. */
  readonly type: string;
}

/** For whom a child was made, and where it was put. */
export interface Origin {
  readonly owner: Identity;
  /** The owner's. */
  readonly uid: string;
  readonly child: Identity;
  /** For a child in another cluster than its owner: the ID of the owner's. */
  readonly hub?: string | undefined;
}

export function identityOf(
  kind: { readonly apiVersion: string; readonly kind: string },
  { namespace, name }: ObjectKey,
): Identity {
  const group = groupOf(kind);
  return { type: group ? `${kind.kind}.${group}` : kind.kind, namespace, name };
}

/** As `Database.example.com/shop/orders`. */
export function formatIdentity(identity: Identity): string {
  return `${identity.type}/${formatKey(identity)}`;
}

export function parseIdentity(text: unknown): Identity | undefined {
  const [, type, key] =
    (typeof text === "string" && /^([^/]+)\/((?:[^/]+\/)?[^/]+)$/.exec(text)) || [];
  return type && key ? { type, ...parseKey(key) } : undefined;
}

export function formatOrigin({ owner, uid, child, hub }: Origin): string {
  return JSON.stringify({ owner: formatIdentity(owner), uid, child: formatIdentity(child), hub });
}

/** Anybody who can write the child can write this text, so one that is garbled counts as none. */
export function parseOrigin(text: string | undefined): Origin | undefined {
  if (text === undefined) return undefined;
  try {
    const stored = JSON.parse(text) as Record<string, unknown>;
    const owner = parseIdentity(stored.owner);
    const child = parseIdentity(stored.child);
    const { uid } = stored;
    const hub = typeof stored.hub === "string" ? stored.hub : undefined;
    return owner && child && typeof uid === "string" ? { owner, uid, child, hub } : undefined;
  } catch {
    return undefined;
  }
}

/**
 * The identity of the owner that may have a claim on an object in this namespace. A child that was
 * put beside its owner is looked at by the owner of that name wherever it is now.
 */
export function claimantOf(
  annotations: Readonly<Record<string, string>>,
  namespace: string | undefined,
): string | undefined {
  const origin = parseOrigin(annotations[originAnnotation]);
  if (origin === undefined) return annotations[ownerAnnotation];
  const { owner, child } = origin;
  const wasBeside = owner.namespace !== undefined && owner.namespace === child.namespace;
  return formatIdentity(wasBeside ? { ...owner, namespace } : owner);
}

/** The start of the annotation that tells which scope of a controller holds an owner's finalizer. */
export const scopePrefix = "keelson.dev/scope-";
