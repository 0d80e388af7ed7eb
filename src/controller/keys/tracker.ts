import type { Clock } from "../../base/index.ts";
import { matchesQuery, type Entry, type Query } from "../../cache/index.ts";
import type { Read } from "../../reads/index.ts";
import {
  formatLabelSelector,
  kindId,
  parseFieldPath,
  valuesAt,
  type Kind,
} from "../../resource/index.ts";
import { inCluster } from "../notes.ts";
import { PathIndex } from "./path-index.ts";

/**
 * Where a read stands in the index: the kind's apiVersion and plural, and then either the object's
 * key, or a namespace followed by nothing, an owner's UID, a label, a label and its value, or a
 * field's path and its value.
 */
type IndexPath = readonly string[];

// Steps of a path that cannot be mistaken for a namespace or a label, as those have no colon.
const byKey = ":key";
const everywhere = ":all";
const byOwner = ":owner";
const byField = ":field";

/** One read, and all the keys whose runs made it. */
export interface Dependency {
  readonly id: string;
  /** Every object that can match the read lies on one of these paths. */
  readonly paths: readonly IndexPath[];
  readonly query: Query | undefined;
  /** Each reader, and when its registration expires. */
  readonly readers: Map<Reader, number>;
}

/** A key, with the reads whose change runs it again. */
interface Reader {
  readonly key: string;
  reads: Set<Dependency> | undefined;
}

/** Finds the keys that have read a changed object, in time proportional to their number. */
export class Tracker {
  readonly #clock: Clock;
  readonly #leaseMs: number;
  readonly #dependencies = new Map<string, Dependency>();
  readonly #index = new PathIndex<Dependency>();
  /** How many of the reads select by a field, which any change of an object may alter. */
  #fieldQueries = 0;

  constructor({ clock, leaseMs }: { clock: Clock; leaseMs: number }) {
    this.#clock = clock;
    this.#leaseMs = leaseMs;
  }

  get size(): number {
    return this.#dependencies.size + this.#index.width;
  }

  /** Call at the moment of the read, so that no change can fall between the two. */
  track(reader: Reader, read: Read): Dependency {
    const what =
      "key" in read ? `${kindId(read.kind)} :${read.key}` : queryId(read.kind, read.query);
    const id = inCluster(what, read.cluster);
    let dependency = this.#dependencies.get(id);
    if (dependency === undefined) {
      const query = "query" in read ? read.query : undefined;
      const paths = this.#pathsFor(read);
      dependency = { id, paths, query, readers: new Map() };
      this.#dependencies.set(id, dependency);
      if (query?.fields?.length) this.#fieldQueries += 1;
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
  readersOf(entries: readonly Entry[], cluster?: string): Set<string> {
    const readers = new Set<string>();
    if (this.#dependencies.size === 0) return readers;
    const now = this.#clock.now();
    let last: Entry | undefined;
    for (const entry of entries) {
      if (this.#fieldQueries === 0 && last?.hasSameIndexFields(entry)) continue;
      last = entry;
      for (const dependency of this.#dependenciesNear(entry, cluster)) {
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
  #dependenciesNear(entry: Entry, cluster: string | undefined): Dependency[] {
    const { kind, key, namespace, labels, owners } = entry;
    const found: Dependency[] = [];
    const take = (tree: PathIndex<Dependency> | undefined): void => {
      if (tree?.values !== undefined) for (const dependency of tree.values) found.push(dependency);
    };
    const ofKind = this.#index.branch(inCluster(kind.apiVersion, cluster))?.branch(kind.plural);
    take(ofKind?.branch(byKey)?.branch(key));
    for (const name of namespace === undefined ? [everywhere] : [everywhere, namespace]) {
      const place = ofKind?.branch(name);
      if (place === undefined) continue;
      take(place);
      for (const { uid } of owners ?? []) take(place.branch(byOwner)?.branch(uid));
      for (const [path, byValue] of place.branch(byField)?.branches ?? []) {
        for (const value of valuesAt(entry.read(), parseFieldPath(path)))
          take(byValue.branch(value));
      }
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
    const wasKnown = this.#dependencies.delete(dependency.id);
    if (wasKnown && dependency.query?.fields?.length) this.#fieldQueries -= 1;
    for (const path of dependency.paths) this.#index.delete(path, dependency);
  }

  /** A query is indexed under one of the labels that it requires: the one with the fewest others. */
  #pathsFor(read: Read): IndexPath[] {
    const { plural } = read.kind;
    const apiVersion = inCluster(read.kind.apiVersion, read.cluster);
    if ("key" in read) return [[apiVersion, plural, byKey, read.key]];
    const { namespace = everywhere, labels = [], fields = [], ownerUid } = read.query;
    const place = [apiVersion, plural, namespace];
    if (ownerUid !== undefined) return [[...place, byOwner, ownerUid]];
    const choices = labels.flatMap(({ key, operator, values }) => {
      if (operator === "In") return [values.map((value) => [...place, key, value])];
      return operator === "NotIn" || operator === "DoesNotExist" ? [] : [[[...place, key]]];
    });
    for (const { path, value } of fields) choices.push([[...place, byField, path, value]]);
    const load = (paths: IndexPath[]): number =>
      paths.reduce((sum, path) => sum + this.#index.count(path), 0);
    return choices.toSorted((a, b) => load(a) - load(b))[0] ?? [place];
  }
}

function queryId(
  kind: Kind,
  { namespace = "*", labels = [], fields = [], ownerUid = "" }: Query,
): string {
  const matches = fields.length > 0 ? JSON.stringify(fields) : "";
  return `${kindId(kind)} ${namespace} @${ownerUid} ${formatLabelSelector(labels)} ${matches}`;
}
