import {
  checkOptionNames,
  deepFreeze,
  isTurnSpent,
  laterTurn,
  quote,
  type Cancellation,
} from "../../base/index.ts";
import {
  compareEntries,
  type Entry,
  type Query,
  type Selection,
  type View,
} from "../../cache/index.ts";
import type { Client } from "../../client/index.ts";
import {
  checkKind,
  checkName,
  controllerOf,
  formatFieldSelector,
  formatKey,
  formatLabelSelector,
  hasFieldValues,
  kindId,
  parseFieldMatches,
  parseKey,
  parseLabelSelector,
  type FieldMatch,
  type Kind,
  type KubeObject,
  type LabelSelector,
  type ObjectKey,
} from "../../resource/index.ts";
import { Link } from "../children/link.ts";
import { isCopy } from "../children/ownership.ts";
import type { DeclaredSource } from "../declaration.ts";
import type { Read } from "../keys/tracker.ts";

export interface LiveSource extends DeclaredSource {
  readonly view: View;
}

/** Whether a read of the source gives a true result. */
export function isUsable({ view, isOptional }: LiveSource): boolean {
  return view.isSynced && !view.isHandingOver && (isOptional || view.isServed);
}

interface Options {
  readonly sources: readonly LiveSource[];
  /** The object that the reads are for. Its namespace is their default. */
  readonly owner: KubeObject;
  readonly client: Client;
  readonly aborting: Cancellation;
  readonly track: (read: Read) => void;
}

type LiveQuery = Query & { readonly name?: string; readonly metadataOnly: boolean };

/** The cached reads of one run. */
export class Reads {
  hasMetLoadingCache = false;
  readonly #options: Options;

  constructor(options: Options) {
    this.#options = options;
  }

  async get(kind: Kind, given: ObjectKey): Promise<KubeObject | undefined> {
    if (isTurnSpent()) await this.#giveWay();
    const views = this.#readableViews(kind);
    const name = checkName(given?.name, `The name of the ${kind.kind}`);
    const key = { namespace: this.#namespaceFor(kind, given.namespace), name };
    if (kind.scope === "Namespaced" && key.namespace === undefined) {
      throw new TypeError(
        `ctx.get needs the namespace of ${kind.kind} ${name}: ${this.#options.owner.kind} is cluster-scoped, so there is no default`,
      );
    }
    const { cached, live } = this.#split(views, key.namespace);
    this.#options.track({ kind, key: formatKey(key) });
    const { whole, partial } = byDepth(cached, views);
    const entry = findIn(whole, key);
    if (entry !== undefined) return entry.share();
    const asked = [...live, ...partial.filter((view) => view.get(key))];
    return (await this.#listLive(asked, { ...key, metadataOnly: isMetadataOnly(views) }))[0];
  }

  async list(
    kind: Kind,
    options: {
      namespace?: string | undefined;
      allNamespaces?: boolean | undefined;
      labels?: LabelSelector | undefined;
      fields?: Readonly<Record<string, string>> | undefined;
      owned?: boolean | undefined;
    } = {},
  ): Promise<KubeObject[]> {
    checkOptionNames(options, {
      of: "ctx.list",
      known: ["namespace", "allNamespaces", "labels", "fields", "owned"],
    });
    if (options.allNamespaces && options.namespace) {
      throw new TypeError("ctx.list takes namespace or allNamespaces, not both");
    }
    if (isTurnSpent()) await this.#giveWay();
    const views = this.#readableViews(kind);
    if (options.namespace === "" && kind.scope === "Namespaced" && !options.allNamespaces) {
      throw new TypeError(
        "ctx.list got an empty namespace. Pass { allNamespaces: true } for all of them, or leave it out for the object's own",
      );
    }
    const ofOwner = options.owned ? this.linkTo(kind) : undefined;
    const isEverywhere = options.allNamespaces || (ofOwner?.isByLabel && !options.namespace);
    const query = {
      namespace: isEverywhere ? undefined : this.#namespaceFor(kind, options.namespace),
      labels: parseLabelSelector(options.labels).concat(ofOwner?.query.labels ?? []),
      fields: parseFieldMatches(options.fields),
      ownerUid: ofOwner?.query.ownerUid,
    };
    if (query.fields.length > 0) {
      checkFieldsAreCached(query.fields, views);
      for (const view of views) await view.prepare(query);
    }
    const { cached, live } = this.#split(views, query.namespace);
    this.#options.track({ kind, query });
    const { whole, partial } = byDepth(cached, views);
    const entries = inOrder(
      whole.flatMap((view) => view.find(query)),
      (entry) => entry,
    );
    const isMissing = ({ key }: Entry): boolean => findIn(whole, parseKey(key)) === undefined;
    const asked = [...live, ...partial.filter((view) => view.find(query).some(isMissing))];
    const objects: KubeObject[] = [];
    for (const entry of entries) {
      if (objects.push(entry.share()) % 16 === 0 && isTurnSpent()) await this.#giveWay();
    }
    const withoutCopies = (found: KubeObject[]): KubeObject[] =>
      options.owned ? found.filter((each) => !isCopy(each, this.#options.owner)) : found;
    if (asked.length === 0) return withoutCopies(objects);
    const fetched = await this.#listLive(asked, { ...query, metadataOnly: isMetadataOnly(views) });
    return inOrder(withoutCopies([...fetched, ...objects]), ({ metadata }) => ({
      namespace: metadata.namespace,
      key: formatKey(metadata),
    }));
  }

  /** The caches of an owned kind. */
  ownedViews(kind: Kind): View[] {
    const views = this.#views(kind, (source) => source.role === "owns");
    if (views.length > 0) return views;
    throw new TypeError(`${kind.kind} is not a declared child. Add it to the controller's owns`);
  }

  linkTo(kind: Kind): Link {
    const labelled = this.#views(kind, (source) => source.isOwnedByLabel === true);
    const byLabel = labelled.length > 0 ? { namespaces: namespacesOf(labelled) } : undefined;
    const owned = this.#views(kind, (source) => source.role === "owns");
    const selectors = owned.map(({ selection }) => selection.labels);
    return new Link({ owner: this.#options.owner, kind, byLabel, selectors });
  }

  /** Reads never wait for I/O, so a run that only reads would not even let its own timeout fire. */
  async #giveWay(): Promise<void> {
    await laterTurn();
    this.#options.aborting.throwIfAborted();
  }

  #views(kind: Kind, isWanted: (source: LiveSource) => boolean): View[] {
    checkKind(kind);
    const id = kindId(kind);
    return this.#options.sources
      .filter((source) => kindId(source.kind) === id && isWanted(source))
      .map((source) => source.view);
  }

  #readableViews(kind: Kind): View[] {
    const views = this.#views(kind, () => true);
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
    return kind.scope === "Cluster" ? undefined : given || this.#options.owner.metadata.namespace;
  }

  /**
   * A cache that does not hold a namespace must not report its objects as absent. The server is asked
   * while a namespace is loading, and during the clean-up of an object whose namespace has left.
   */
  #split(views: View[], namespace: string | undefined): { cached: View[]; live: View[] } {
    const isOwn = namespace === this.#options.owner.metadata.namespace;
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
        client: this.#options.client,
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

/** `undefined` if any of the views may reach all namespaces. */
function namespacesOf(views: readonly View[]): string[] | undefined {
  const lists = views.map(({ selection }) => selection.namespaces);
  return lists.includes(undefined) ? undefined : [...new Set(lists.flatMap((list) => list ?? []))];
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

export function findIn(views: readonly View[], key: ObjectKey): Entry | undefined {
  for (const view of views) {
    const entry = view.get(key);
    if (entry !== undefined) return entry;
  }
  return undefined;
}

/** An object from the server, in the form in which the cache would give it. */
export function asCached(object: KubeObject): KubeObject {
  if (object.metadata.managedFields === undefined) return deepFreeze(object);
  const { managedFields: _dropped, ...metadata } = object.metadata;
  return deepFreeze({ ...object, metadata });
}

/** Sorts by namespace and name. Of several with one key, the first stays. */
function inOrder<T>(items: T[], placeOf: (item: T) => Pick<Entry, "namespace" | "key">): T[] {
  items.sort((first, second) => compareEntries(placeOf(first), placeOf(second)));
  return items.filter(
    (item, index) => index === 0 || placeOf(items[index - 1]!).key !== placeOf(item).key,
  );
}
