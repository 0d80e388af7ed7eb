import type { Clock } from "../../base/index.ts";
import { matchesQuery, type Entry, type Query } from "../../cache/index.ts";
import { formatLabelSelector, kindId, type Kind } from "../../resource/index.ts";
import type { KeyRecord } from "./key-record.ts";
import { PathIndex } from "./path-index.ts";

/** Something that a run has read: one object, present or not, or the result of a query. */
export type Read =
  { readonly kind: Kind; readonly key: string } | { readonly kind: Kind; readonly query: Query };

/**
 * Where a read stands in the index: the kind's apiVersion and plural, and then either the object's
 * key, or a namespace followed by nothing, an owner's UID, a label, or a label and its value.
 */
type IndexPath = readonly string[];

// Steps of a path that cannot be mistaken for a namespace or a label, as those have no colon.
const [byKey, everywhere, byOwner] = [":key", ":all", ":owner"];

/** One read, and all the keys whose runs made it. */
export interface Dependency {
  readonly id: string;
  /** Every object that can match the read lies on one of these paths. */
  readonly paths: readonly IndexPath[];
  readonly query: Query | undefined;
  /** Each reader, and when its registration expires. */
  readonly readers: Map<Reader, number>;
}

type Reader = Pick<KeyRecord, "key" | "reads">;

/** Finds the keys that have read a changed object, in time proportional to their number. */
export class Tracker {
  readonly #clock: Clock;
  readonly #leaseMs: number;
  readonly #dependencies = new Map<string, Dependency>();
  readonly #index = new PathIndex<Dependency>();

  constructor({ clock, leaseMs }: { clock: Clock; leaseMs: number }) {
    this.#clock = clock;
    this.#leaseMs = leaseMs;
  }

  get size(): number {
    return this.#dependencies.size + this.#index.width;
  }

  /** Call at the moment of the read, so that no change can fall between the two. */
  track(reader: Reader, read: Read): Dependency {
    const id = "key" in read ? `${kindId(read.kind)} :${read.key}` : queryId(read.kind, read.query);
    let dependency = this.#dependencies.get(id);
    if (dependency === undefined) {
      const query = "query" in read ? read.query : undefined;
      const paths = this.#pathsFor(read);
      dependency = { id, paths, query, readers: new Map() };
      this.#dependencies.set(id, dependency);
      for (const path of paths) this.#index.add(path, dependency);
    }
    dependency.readers.set(reader, this.#clock.now() + this.#leaseMs);
    (reader.reads ??= new Set()).add(dependency);
    return dependency;
  }

  /** Drops the reader's registrations, except the given ones. */
  forgetReads(reader: Reader, kept?: ReadonlySet<Dependency>): void {
    for (const dependency of reader.reads ?? []) {
      if (!kept?.has(dependency)) this.#drop(reader, dependency);
    }
  }

  /** The keys that have read an object, before or after its change, or would have. */
  readersOf(entries: readonly Entry[]): Set<string> {
    const readers = new Set<string>();
    if (this.#dependencies.size === 0) return readers;
    const now = this.#clock.now();
    let last: Entry | undefined;
    for (const entry of entries) {
      if (last?.hasSameIndexFields(entry)) continue;
      last = entry;
      for (const dependency of this.#dependenciesNear(entry)) {
        if (dependency.query !== undefined && !matchesQuery(entry, dependency.query)) continue;
        for (const [reader, expiresAt] of dependency.readers) {
          if (now < expiresAt) readers.add(reader.key);
          else this.#drop(reader, dependency);
        }
      }
    }
    return readers;
  }

  /** The reads that may match the object, found by its key, namespace, owners and labels. */
  #dependenciesNear({ kind, key, namespace, labels, owners }: Entry): Dependency[] {
    const found: Dependency[] = [];
    const take = (tree: PathIndex<Dependency> | undefined): void => {
      if (tree?.values !== undefined) for (const dependency of tree.values) found.push(dependency);
    };
    const ofKind = this.#index.branch(kind.apiVersion)?.branch(kind.plural);
    take(ofKind?.branch(byKey)?.branch(key));
    for (const name of namespace === undefined ? [everywhere] : [everywhere, namespace]) {
      const place = ofKind?.branch(name);
      if (place === undefined) continue;
      take(place);
      for (const { uid } of owners ?? []) take(place.branch(byOwner)?.branch(uid));
      for (const label in labels) {
        const labelled = place.branch(label);
        take(labelled);
        take(labelled?.branch(labels[label]!));
      }
    }
    return found;
  }

  #drop(reader: Reader, dependency: Dependency): void {
    reader.reads?.delete(dependency);
    dependency.readers.delete(reader);
    if (dependency.readers.size > 0) return;
    this.#dependencies.delete(dependency.id);
    for (const path of dependency.paths) this.#index.delete(path, dependency);
  }

  /** A query is indexed under one of the labels that it requires: the one with the fewest others. */
  #pathsFor(read: Read): IndexPath[] {
    const { apiVersion, plural } = read.kind;
    if ("key" in read) return [[apiVersion, plural, byKey, read.key]];
    const { namespace = everywhere, labels = [], ownerUid } = read.query;
    const place = [apiVersion, plural, namespace];
    if (ownerUid !== undefined) return [[...place, byOwner, ownerUid]];
    const choices = labels.flatMap(({ key, operator, values }) => {
      if (operator === "In") return [values.map((value) => [...place, key, value])];
      return operator === "NotIn" || operator === "DoesNotExist" ? [] : [[[...place, key]]];
    });
    const load = (paths: IndexPath[]): number =>
      paths.reduce((sum, path) => sum + this.#index.count(path), 0);
    return choices.toSorted((a, b) => load(a) - load(b))[0] ?? [place];
  }
}

function queryId(kind: Kind, { namespace = "*", labels = [], ownerUid = "" }: Query): string {
  return `${kindId(kind)} ${namespace} @${ownerUid} ${formatLabelSelector(labels)}`;
}
