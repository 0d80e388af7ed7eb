// How a user declares the kinds to cache, and what a read of them gives.
import type { SelectionOptions } from "../cache/index.ts";
import type { MetadataOf } from "../client/index.ts";
import type { Frozen, Kind, LabelSelector, ObjectKey, ObjectOf } from "../resource/index.ts";

/** A part of an object whose change can cause a run. */
export type ChangeAspect = "generation" | "labels" | "annotations";

/** Which modifications count. Additions and deletions always do. */
export type TriggerOn<T> =
  readonly ChangeAspect[] | ((previous: Frozen<T>, current: Frozen<T>) => boolean);

/** Other clusters, as `operator.clusters` gives them. */
export interface Fleet {
  readonly "~fleet": object;
}

/** A kind with the part of it to cache. Namespaces default to the controller's. */
export interface KindSelection<K extends Kind = Kind> extends SelectionOptions {
  readonly kind: K;
  /** Caches only `metadata`, which is all that reads then give. */
  readonly metadataOnly?: boolean | undefined;
  /** Which modifications cause a run. Default: all. */
  readonly triggerOn?:
    | readonly ChangeAspect[]
    | { test(previous: Frozen<ObjectOf<K>>, current: Frozen<ObjectOf<K>>): boolean }["test"]
    | undefined;
  /** Runs without the kind's CRD, as if there were no such objects. */
  readonly optional?: boolean | undefined;
  /**
   * In `owns` only. `label` is for children that an owner reference cannot reach: cluster-scoped, or
   * in another namespace. A finalizer that Keelson adds deletes them. Default: `reference`.
   */
  readonly ownedBy?: "reference" | "label" | undefined;
  /** In a controller's `owns` or `reads`: the kind is in these clusters, and not in the operator's. Its namespaces default to all. */
  readonly in?: Fleet | undefined;
}

/** An item of `owns` or `reads`. */
export type KindSource = Kind | KindSelection;

/** The kind of an item of `owns` or `reads`. */
export type KindOf<S> = S extends { readonly kind: infer K extends Kind }
  ? K
  : S extends Kind
    ? S
    : never;

/** Nothing is of this type. It puts the remedy into the compiler's message about an undeclared kind. */
export interface Undeclared<Remedy> extends Kind<never> {
  readonly remedy: Remedy;
}
/** A kind that is among the declared sources `S`. */
export type Declared<Remedy, S> = Undeclared<Remedy> | KindOf<S>;

/** What a read gives: the whole object, unless the kind is declared only as metadata. */
export type Cached<S, K> = Frozen<
  K extends KindOf<Exclude<S, { readonly metadataOnly: true }>>
    ? ObjectOf<K>
    : MetadataOf<ObjectOf<K>>
>;

/** The options of `ctx.list`. */
export interface CachedListOptions {
  readonly namespace?: string | undefined;
  /** Every namespace that the declared selection covers. */
  readonly allNamespaces?: boolean | undefined;
  readonly labels?: LabelSelector | undefined;
  /** Paths such as `spec.plan`, each with the value that it must have. The cache indexes them. */
  readonly fields?: Readonly<Record<string, string>> | undefined;
}

/** A kind whose changes run the keys that it is mapped to. */
export interface WatchedKind<K extends Kind = Kind> extends KindSelection<K> {
  /** Asked about the object both before and after a change. */
  keys(object: Frozen<ObjectOf<K>>): readonly ObjectKey[];
}
