/** An item of `metadata.ownerReferences`. */
export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

/** The metadata of a stored object. */
export interface ObjectMeta {
  name: string;
  namespace?: string;
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
  generateName?: string;
  generation?: number;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  /** Only in live reads. Caches leave it out. */
  managedFields?: Record<string, unknown>[];
}

/** The metadata of a stored object of a namespaced kind. */
export interface NamespacedMeta extends ObjectMeta {
  namespace: string;
}

/** What every stored object has. It is also all that a metadata-only read gives. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
}

/** An object of a kind whose fields are not known at compile time. */
export interface UnknownObject extends KubeObject {
  [field: string]: unknown;
}

/** Which object of a kind. */
export interface ObjectKey {
  readonly namespace?: string | undefined;
  readonly name: string;
}

/** Which object of any kind. */
export interface ObjectReference extends ObjectKey {
  readonly apiVersion: string;
  readonly kind: string;
  readonly uid?: string | undefined;
  /** A part of the object, such as `spec.containers{web}`. */
  readonly fieldPath?: string | undefined;
}

/** Readonly at every level, as cached objects are. */
export type Frozen<T> = T extends object ? { readonly [K in keyof T]: Frozen<T[K]> } : T;

/** An object to be written: any field may be left out, and frozen parts may be used. */
export type Draft<T> = T extends readonly (infer Item)[]
  ? readonly Draft<Item>[]
  : T extends object
    ? { readonly [K in keyof T]?: Draft<T[K]> | undefined }
    : T;

/** `namespace/name`, or the name alone for a cluster-scoped object. */
export function formatKey({ namespace, name }: ObjectKey): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function parseKey(key: string): ObjectKey {
  const slash = key.indexOf("/");
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** The one owner that manages the object, if there is one. */
export function controllerOf(
  owners: readonly Readonly<OwnerReference>[] | undefined,
): Readonly<OwnerReference> | undefined {
  return owners?.find((owner) => owner.controller === true);
}

/**
 * Orders two resourceVersions of one resource: negative if `a` is older. Kubernetes' own servers issue
 * integers. An aggregated server need not, and then different ones give `undefined`.
 */
export function compareResourceVersions(a: string, b: string): number | undefined {
  if (a === b) return 0;
  if (!/^[1-9]\d*$/.test(a) || !/^[1-9]\d*$/.test(b)) return undefined;
  return a.length - b.length || (a < b ? -1 : 1);
}

/**
 * A tree of paths. A step is `f:<name>` for a field, `k:<JSON>` for the item of a list that has
 * those keys, `v:<JSON>` for a value in a set, or `.` for the node itself. A leaf is `{}`.
 */
export interface FieldSet {
  [step: string]: FieldSet;
}

export interface ManagedFieldsEntry {
  readonly manager?: string;
  readonly operation?: string;
  readonly apiVersion?: string;
  readonly time?: string;
  readonly subresource?: string;
  readonly fieldsType?: string;
  readonly fieldsV1?: FieldSet;
}
