// The checks of a whole list, all of which come before the first write. They do no I/O.
import { isRecord, messageOf } from "../base/index.ts";
import { CustomResourceDefinition } from "../kinds/index.ts";
import {
  checkDnsLabel,
  checkName,
  formatIdentity,
  formatKey,
  groupOf,
  identityOf,
  isKindName,
  isSameType,
  keptAnnotation,
  listedAnnotation,
  ownerAnnotation,
  ownerLabel,
  successorAnnotation,
  successorLabel,
  TerminalError,
  type Draft,
  type Kind,
  type KindName,
  type KubeObject,
  type ObjectKey,
  type Scope,
} from "../resource/index.ts";

const maxManifests = 10_000;

/** One item of the list. */
export interface Manifest extends KindName {
  readonly index: number;
  readonly draft: Draft<KubeObject> & { readonly metadata: ObjectKey };
}

/** An item whose scope is known, and so its place. */
export interface Placed extends Manifest {
  readonly key: ObjectKey;
  /** The same in each API version. */
  readonly id: string;
}

export function invalidItem(index: number, problem: string): TerminalError {
  return new TerminalError(`Manifest ${index} ${problem}`, { reason: "InvalidManifest" });
}

export function nameOf({ kind, key }: Pick<Placed, "kind" | "key">): string {
  return `${kind} ${formatKey(key)}`;
}

export function checkManifests(list: readonly unknown[], listedAs: string): Manifest[] {
  if (!Array.isArray(list))
    throw new TerminalError(
      "The manifests must be a list of objects. To have no children, give an empty list",
      { reason: "InvalidManifest" },
    );
  if (list.length > maxManifests)
    throw new TerminalError(
      `There are ${list.length} manifests, and an owner may have 10,000. Divide them among several owners`,
      { reason: "TooManyManifests" },
    );
  return Array.from(list, (item: unknown, index) => {
    try {
      return manifestOf(item, { index, listedAs });
    } catch (error) {
      throw invalidItem(index, `is not valid. ${messageOf(error)}`);
    }
  });
}

function manifestOf(
  item: unknown,
  { index, listedAs }: { index: number; listedAs: string },
): Manifest {
  if (!isRecord(item)) throw new TypeError("It must be an object");
  const { apiVersion, kind, metadata = {}, status: _status, ...content } = item;
  if (!kind || !apiVersion) throw new TypeError(`Its ${kind ? "apiVersion" : "kind"} is required`);
  if (!isKindName({ apiVersion, kind }))
    throw new TypeError("Its apiVersion and kind must look like apps/v1 and Deployment");
  if (kind === "List") throw new TypeError("It is a List. Give its items instead");
  const { name, namespace, labels, annotations, finalizers, ownerReferences } = isRecord(metadata)
    ? metadata
    : ({} as Record<string, unknown>);
  checkName(name ?? undefined, "Its metadata.name");
  if (namespace) checkDnsLabel(namespace, "Its metadata.namespace");
  // Manifests are often saved from a cluster, or written by a Go program, and then have the server's own fields.
  const own = {
    name,
    namespace: namespace || undefined,
    labels: withoutMarks(labels, "labels"),
    annotations: { ...withoutMarks(annotations, "annotations"), [listedAnnotation]: listedAs },
    finalizers: finalizers ?? undefined,
    ownerReferences: ownerReferences ?? undefined,
  };
  const draft = { apiVersion, kind, metadata: own, ...content } as unknown as Manifest["draft"];
  return { index, apiVersion: apiVersion as string, kind: kind as string, draft };
}

const marks = new Set([
  ownerLabel,
  ownerAnnotation,
  successorLabel,
  successorAnnotation,
  keptAnnotation,
]);

function withoutMarks(map: unknown, field: string): Record<string, string> | undefined {
  if (map === undefined || map === null) return undefined;
  const entries = isRecord(map)
    ? Object.entries(map).filter(([key, value]) => value !== undefined && !marks.has(key))
    : undefined;
  if (entries?.every(([, value]) => typeof value === "string"))
    return Object.fromEntries(entries) as Record<string, string>;
  throw new TypeError(
    `Its metadata.${field} must map names to text. In YAML, put quotes round "true" and numbers`,
  );
}

/** The kinds that the list's own CRDs will serve, by `<apiVersion> <kind>`. */
export function kindsDefinedIn(manifests: readonly Manifest[]): Map<string, Kind> {
  const kinds = new Map<string, Kind>();
  for (const { draft } of manifests.filter((each) => isSameType(each, CustomResourceDefinition))) {
    const { group, names, scope, versions } = (draft as Draft<CustomResourceDefinition>).spec ?? {};
    for (const version of Array.isArray(versions) ? versions : []) {
      const kind = {
        apiVersion: `${group}/${version?.name}`,
        kind: names?.kind,
        plural: names?.plural,
        scope,
      } as Kind;
      const isWhole = isKindName(kind) && draft.metadata.name === `${kind.plural}.${group}`;
      if (isWhole && version?.served) kinds.set(`${kind.apiVersion} ${kind.kind}`, kind);
    }
  }
  return kinds;
}

interface Placing {
  /** `undefined` for a kind that the server does not serve. Such an item is not applied. */
  readonly scopeOf: (kind: KindName) => Scope | undefined;
  /** The owner's namespace. */
  readonly home: string | undefined;
  readonly isConfined: boolean;
}

export function placeManifests(manifests: readonly Manifest[], placing: Placing): Placed[] {
  const { scopeOf, home, isConfined } = placing;
  const firstAt = new Map<string, number>();
  return manifests.map((manifest) => {
    const { index, apiVersion, kind, draft } = manifest;
    const scope = scopeOf(manifest);
    const { name, namespace = home } = draft.metadata;
    const key = { namespace: scope === "Cluster" ? undefined : namespace, name };
    const placed = {
      index,
      apiVersion,
      kind,
      draft,
      key,
      id: formatIdentity(identityOf(manifest, key)),
    };
    const first = firstAt.get(placed.id);
    if (first !== undefined)
      throw invalidItem(
        index,
        `is a duplicate of manifest ${first}: ${nameOf(placed)}. Remove one of them`,
      );
    firstAt.set(placed.id, index);
    if (scope === "Namespaced" && namespace === undefined)
      throw invalidItem(
        index,
        `(${nameOf(placed)}) needs metadata.namespace, as its owner is cluster-scoped`,
      );
    const beyond = isConfined && beyondNamespace(placed, home);
    if (beyond)
      throw invalidItem(
        index,
        `(${nameOf(placed)}) is ${beyond}. The operator applies that only with the option serviceAccount, or anywhere: true`,
      );
    return placed;
  });
}

function beyondNamespace(placed: Placed, home: string | undefined): string | undefined {
  const { namespace } = placed.key;
  if (namespace !== home)
    return namespace === undefined ? "cluster-scoped" : "in another namespace";
  return groupOf(placed) === "rbac.authorization.k8s.io" ? "a role or a binding" : undefined;
}
