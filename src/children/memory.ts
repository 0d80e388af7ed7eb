import type { Kind, KubeObject, ObjectKey } from "../resource/index.ts";
import type { KnownInventory } from "./inventory/access.ts";

/** The last server-side apply of one child. */
export interface AppliedChild {
  /** The digest of the body that was sent. */
  readonly bodyDigest: string;
  /** The UID and resourceVersion in the response. */
  readonly uid: string;
  readonly resourceVersion: string;
  /** Our entry's fields in the response's `managedFields`, as JSON, if it had one. */
  readonly fields: string | undefined;
  /** The digest of the values that the response had in those fields. */
  readonly valuesDigest: string;
}

/** A request that may yet create a child, although it has failed. */
export interface UnsureCreate {
  readonly kind: Kind;
  readonly key: ObjectKey;
  readonly generateName: string | undefined;
  /** The garbage collector would not delete it, were it to land after its owner has gone. */
  readonly isByLabel: boolean;
  /** Until this time on the monotonic clock, the request may still land. */
  readonly until: number;
}

/** The step of one object from one resourceVersion to the very next. */
export interface Transition {
  readonly uid: string;
  /** Empty for its creation. */
  readonly from: string;
  readonly to: string;
}

/** What is remembered of one owner's children from one run to the next. */
export interface ChildMemory {
  /** The children that the last run applied, by kind and key, so that an equal apply is not sent. */
  children: Map<string, AppliedChild> | undefined;
  /** By kind, the UIDs of the owner's children that `prune` has found not to be ours. */
  foreignChildren: Map<string, Set<string>> | undefined;
  /** Requests that may or may not have created their child. */
  unsureCreates: UnsureCreate[] | undefined;
  /** It is forgotten while a write of it is under way. */
  inventory: KnownInventory | undefined;
  /** How the watch showed the owner to be deleted. The garbage collector soon takes the sign of that off it. */
  readonly deletion: { readonly uid: string; readonly isOrphaning: boolean } | undefined;
  /** Notes a write of ours, so that its watch event does not run the owner again. */
  noteOwnWrite(transition: Transition): void;
}

/** Whether the owner is being deleted with `--cascade=orphan`, as far as it or its watch shows. */
export function isOrphaning({ metadata }: KubeObject, { deletion }: ChildMemory): boolean {
  const wasSeen = deletion?.uid === metadata.uid && deletion.isOrphaning;
  return wasSeen || (metadata.finalizers?.includes("orphan") ?? false);
}
