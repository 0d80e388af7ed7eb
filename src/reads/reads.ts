import {
  checkOptionNames,
  isTurnSpent,
  laterTurn,
  quote,
  type Cancellation,
} from "../base/index.ts";
import {
  compareEntries,
  type Entry,
  type Query,
  type Selection,
  type View,
} from "../cache/index.ts";
import type { Client } from "../client/index.ts";
import {
  checkKind,
  checkName,
  controllerOf,
  formatFieldSelector,
  formatKey,
  formatLabelSelector,
  hasFieldValues,
  parseFieldMatches,
  parseKey,
  parseLabelSelector,
  type FieldMatch,
  type Kind,
  type KubeObject,
  type ObjectKey,
} from "../resource/index.ts";
import { asCached, findIn } from "./cached.ts";
import type { RunObserver } from "./observer.ts";
import type { CachedListOptions } from "./options.ts";
import type { Target } from "./target.ts";

/** Some of a kind's objects, such as one owner's children. */
export interface Subset {
  /** Without a namespace of the caller's, they are looked for in all, and not in the default one. */
  readonly spansNamespaces: boolean;
  readonly query: Pick<Query, "labels" | "ownerUid">;
  /** Leaves out what the query finds and the subset does not have. */
  has(object: KubeObject): boolean;
}

interface Options {
  /** The kind and the namespace of the object that the reads are for. That namespace is their default. */
  readonly home: { readonly kind: string; readonly namespace: string | undefined };
  readonly aborting: Cancellation;
  readonly observer?: RunObserver;
  /** What `owned: true` selects. Without this, `list` has no such option. */
  readonly owned?: (kind: Kind) => Subset;
}

const listOptionNames = ["namespace", "allNamespaces", "labels", "fields"];

type LiveQuery = Query & { readonly name?: string; readonly metadataOnly: boolean };

/** The cached reads of one run, or of one call of a webhook. */
export class Reads {
  hasMetLoadingCache = false;
  readonly #target: Target;
  readonly #options: Options;

  constructor(target: Target, options: Options) {
    this.#target = target;
    this.#options = options;
  }

  async get(kind: Kind, given: ObjectKey): Promise<KubeObject | undefined> {
    if (isTurnSpent()) await this.#giveWay();
    const { onDemand } = this.#target.sources;
    checkKind(kind);
    const name = checkName(given?.name, `The name of the ${kind.kind}`);
    const key = { namespace: this.#namespaceFor(kind, given.namespace), name };
    if (kind.scope === "Namespaced" && key.namespace === undefined) {
      throw new TypeError(
        `ctx.get needs the namespace of ${kind.kind} ${name}: ${this.#options.home.kind} is cluster-scoped, so there is no default`,
      );
    }
    if (onDemand !== undefined) await onDemand.read(kind, key);
    const views = this.#readableViews(kind);
    const { cached, live } = this.#split(views, key.namespace);
    const { whole, partial } = byDepth(cached, views);
    const entry = findIn(whole, key);
    const asked = entry ? [] : [...live, ...partial.filter((view) => view.get(key))];
    const isAbsent = entry === undefined && asked.length === 0;
    this.#options.observer?.onRead({ kind, key: formatKey(key), isAbsent });
    if (entry !== undefined) return entry.share();
    return (await this.#listLive(asked, { ...key, metadataOnly: isMetadataOnly(views) }))[0];
  }

  async list(
    kind: Kind,
    options: CachedListOptions & { readonly owned?: boolean | undefined } = {},
  ): Promise<KubeObject[]> {
    const { owned } = this.#options;
    const known = owned ? [...listOptionNames, "owned"] : listOptionNames;
    checkOptionNames(options, { of: "ctx.list", known });
    if (options.allNamespaces && options.namespace) {
      throw new TypeError("ctx.list takes namespace or allNamespaces, not both");
    }
    if (isTurnSpent()) await this.#giveWay();
    const { onDemand } = this.#target.sources;
    if (onDemand !== undefined) await (options.owned ? onDemand.own(kind) : onDemand.read(kind));
    const views = this.#readableViews(kind);
    if (options.namespace === "" && kind.scope === "Namespaced" && !options.allNamespaces) {
      throw new TypeError(
        "ctx.list got an empty namespace. Pass { allNamespaces: true } for all of them, or leave it out for the object's own",
      );
    }
    const subset = options.owned ? owned?.(kind) : undefined;
    const isEverywhere = options.allNamespaces || (subset?.spansNamespaces && !options.namespace);
    const query = {
      namespace: isEverywhere ? undefined : this.#namespaceFor(kind, options.namespace),
      labels: parseLabelSelector(options.labels).concat(subset?.query.labels ?? []),
      fields: parseFieldMatches(options.fields),
      ownerUid: subset?.query.ownerUid,
    };
    if (query.fields.length > 0) {
      checkFieldsAreCached(query.fields, views);
      for (const view of views) await view.prepare(query);
    }
    const { cached, live } = this.#split(views, query.namespace);
    this.#options.observer?.onRead({ kind, query });
    const { whole, partial } = byDepth(cached, views);
    const entries = inOrder(
      whole.flatMap((view) => view.find(query)),
      (entry) => entry,
    );
    const isMissing = ({ key }: Entry): boolean => findIn(whole, parseKey(key)) === undefined;
    const asked = [...live, ...partial.filter((view) => view.find(query).some(isMissing))];
    const objects: KubeObject[] = [];
    for (const entry of entries) {
      objects.push(entry.share());
      if (objects.length % 16 === 0 && isTurnSpent()) await this.#giveWay();
    }
    const inSubset = (found: KubeObject[]): KubeObject[] =>
      subset ? found.filter((each) => subset.has(each)) : found;
    if (asked.length === 0) return inSubset(objects);
    const fetched = await this.#listLive(asked, { ...query, metadataOnly: isMetadataOnly(views) });
    return inOrder(inSubset([...fetched, ...objects]), ({ metadata }) => ({
      namespace: metadata.namespace,
      key: formatKey(metadata),
    }));
  }

  /** Reads never wait for I/O, so a run that only reads would not even let its own timeout fire. */
  async #giveWay(): Promise<void> {
    await laterTurn();
    this.#options.aborting.throwIfAborted();
  }

  #readableViews(kind: Kind): View[] {
    const views = this.#target.sources.ofKind(kind).map(({ view }) => view);
    if (views.length > 0) return views;
    throw new TypeError(
      `${kind.kind} is not declared, so it is not cached. ` +
        "Add it to the controller's reads or owns, or read it live through ctx.client",
    );
  }

  #namespaceFor(kind: Kind, given: string | undefined): string | undefined {
    if (given && (typeof given !== "string" || /[*,]/.test(given))) {
      throw new TypeError(
        `A namespace is one name, not ${quote(given)}. To read across namespaces, pass { allNamespaces: true } to ctx.list`,
      );
    }
    return kind.scope === "Cluster" ? undefined : given || this.#options.home.namespace;
  }

  /**
   * A cache that does not hold a namespace must not report its objects as absent. The server is asked
   * while a namespace is loading, and during the clean-up of an object whose namespace has left.
   */
  #split(views: View[], namespace: string | undefined): { cached: View[]; live: View[] } {
    const isOwn = namespace === this.#options.home.namespace;
    const covering = views.filter((view) => namespace === undefined || view.covers(namespace));
    if (covering.length > 0) {
      const live = covering.filter((view) => view.isLoading(namespace));
      this.hasMetLoadingCache ||= live.length > 0;
      return { cached: covering.filter((view) => !live.includes(view)), live };
    }
    const followed = views.filter((view) => view.selection.namespaceLabels !== undefined);
    if (isOwn && followed.length > 0) return { cached: [], live: followed };
    const { kind } = views[0]!.selection.kind;
    throw new TypeError(
      `${kind} is not cached in namespace ${namespace}. ` +
        `Declare it as { kind: ${kind}, namespaces: [...] }, or read it live through ctx.client`,
    );
  }

  async #listLive(views: View[], query: LiveQuery): Promise<KubeObject[]> {
    const found: KubeObject[] = [];
    for (const view of views) {
      const objects = await listSelection(view.selection, {
        ...query,
        client: this.#target.client,
      });
      found.push(
        ...objects.filter((object) => {
          const { metadata } = object;
          const isOwned =
            !query.ownerUid || controllerOf(metadata.ownerReferences)?.uid === query.ownerUid;
          const hasFields = hasFieldValues(object, query.fields ?? []);
          return (
            isOwned &&
            hasFields &&
            (query.namespace !== undefined || view.covers(metadata.namespace))
          );
        }),
      );
    }
    return found.map(asCached);
  }
}

function checkFieldsAreCached(fields: readonly FieldMatch[], views: readonly View[]): void {
  const partial = views.find((view) => view.selection.metadataOnly);
  const beyond = fields.find(({ steps }) => steps[0] !== "metadata");
  if (partial === undefined || beyond === undefined) return;
  throw new TypeError(
    `${partial.selection.kind.kind} is declared with metadataOnly, so its cache has no ${beyond.path}. Remove that option, or select by a label`,
  );
}

function isMetadataOnly(views: readonly View[]): boolean {
  return views.every((view) => view.selection.metadataOnly);
}

/**
 * Where a kind is declared both whole and as metadata, reads give whole objects. What only a
 * `partial` cache has must then be fetched.
 */
function byDepth(cached: View[], declared: readonly View[]): { whole: View[]; partial: View[] } {
  const partial = isMetadataOnly(declared)
    ? []
    : cached.filter((view) => view.selection.metadataOnly);
  return { whole: cached.filter((view) => !partial.includes(view)), partial };
}

function listSelection(
  { kind, labels, fields }: Selection,
  query: LiveQuery & { client: Client },
): Promise<KubeObject[]> {
  const named =
    query.name === undefined ? [] : [{ field: "metadata.name", isEqual: true, value: query.name }];
  return query.client.list(kind, {
    namespace: query.namespace,
    labels: formatLabelSelector([...labels, ...(query.labels ?? [])]),
    fields: formatFieldSelector([...fields, ...named]),
    ...(query.metadataOnly && { metadataOnly: true }),
  });
}

/** Sorts by namespace and name. Of several with one key, the first stays. */
function inOrder<T>(items: T[], keyOf: (item: T) => Pick<Entry, "namespace" | "key">): T[] {
  items.sort((first, second) => compareEntries(keyOf(first), keyOf(second)));
  return items.filter(
    (item, index) => index === 0 || keyOf(items[index - 1]!).key !== keyOf(item).key,
  );
}
