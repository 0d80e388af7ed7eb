import { SetMap, type Clock } from "../base/index.ts";
import { matchesQuery, type Entry, type Query } from "../cache/index.ts";
import { formatLabelSelector, kindId, type Kind } from "../resource/index.ts";
import { HookTree } from "./hook-tree.ts";

/** Something that a run has read: one object, present or not, or the result of a query. */
export type Read =
  { readonly kind: Kind; readonly key: string } | { readonly kind: Kind; readonly query: Query };

/** A kind, and then a key, or a namespace that an owner, a label and its value may follow. */
type Hook = readonly string[];

// No namespace or label has one of these names.
const [byKey, everywhere, byOwner] = [":key", ":all", ":owner"];

/** One read and all the keys that made it. */
interface Interest {
  readonly id: string;
  /** Any object that can match has one of these, so a change looks at few interests. */
  readonly hooks: readonly Hook[];
  readonly query: Query | undefined;
  /** When each reader's registration expires. */
  readonly readers: Map<string, number>;
}

/** Knows which keys have read what. A change costs time in proportion to its own readers. */
export class Tracker {
  readonly #clock: Clock;
  readonly #leaseMs: number;
  readonly #interests = new Map<string, Interest>();
  readonly #byHook = new HookTree<Interest>();
  readonly #byReader = new SetMap<string, Interest>();

  constructor({ clock, leaseMs }: { clock: Clock; leaseMs: number }) {
    this.#clock = clock;
    this.#leaseMs = leaseMs;
  }

  get size(): number {
    return this.#interests.size + this.#byHook.width + this.#byReader.size;
  }

  /** Call at the moment of the read, so that no change can fall between the two. Returns its id. */
  track(reader: string, read: Read): string {
    const id = "key" in read ? `${kindId(read.kind)} :${read.key}` : queryId(read.kind, read.query);
    let interest = this.#interests.get(id);
    if (interest === undefined) {
      const query = "query" in read ? read.query : undefined;
      const hooks = this.#hooksFor(read);
      interest = { id, hooks, query, readers: new Map() };
      this.#interests.set(id, interest);
      for (const hook of hooks) this.#byHook.add(hook, interest);
    }
    interest.readers.set(reader, this.#clock.now() + this.#leaseMs);
    this.#byReader.add(reader, interest);
    return id;
  }

  /** Drops the reader's other registrations. Without ids, all of them. */
  keepOnly(reader: string, ids?: ReadonlySet<string>): void {
    for (const interest of this.#byReader.get(reader) ?? []) {
      if (!ids?.has(interest.id)) this.#drop(reader, interest);
    }
  }

  /** The keys that have read any of these versions of an object, or would have. */
  readersOf(entries: readonly Entry[]): Set<string> {
    const readers = new Set<string>();
    if (this.#interests.size === 0) return readers;
    const now = this.#clock.now();
    let last: Entry | undefined;
    for (const entry of entries) {
      if (last?.looksLike(entry)) continue;
      last = entry;
      for (const interest of this.#interestsNear(entry)) {
        if (interest.query !== undefined && !matchesQuery(entry, interest.query)) continue;
        for (const [reader, expiresAt] of interest.readers) {
          if (now < expiresAt) readers.add(reader);
          else this.#drop(reader, interest);
        }
      }
    }
    return readers;
  }

  /** The interests on all the hooks that the object has. */
  #interestsNear({ kind, key, namespace, labels, owners }: Entry): Interest[] {
    const found: Interest[] = [];
    const take = (tree: HookTree<Interest> | undefined): void => {
      if (tree?.values !== undefined) for (const interest of tree.values) found.push(interest);
    };
    const ofKind = this.#byHook.branch(kind.apiVersion)?.branch(kind.plural);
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

  #drop(reader: string, interest: Interest): void {
    this.#byReader.delete(reader, interest);
    interest.readers.delete(reader);
    if (interest.readers.size > 0) return;
    this.#interests.delete(interest.id);
    for (const hook of interest.hooks) this.#byHook.delete(hook, interest);
  }

  /** Of the labels that a query demands, the one that the fewest other queries hang on. */
  #hooksFor(read: Read): Hook[] {
    const { apiVersion, plural } = read.kind;
    if ("key" in read) return [[apiVersion, plural, byKey, read.key]];
    const { namespace = everywhere, labels = [], ownerUid } = read.query;
    const place = [apiVersion, plural, namespace];
    if (ownerUid !== undefined) return [[...place, byOwner, ownerUid]];
    const choices = labels.flatMap(({ key, operator, values }) => {
      if (operator === "In") return [values.map((value) => [...place, key, value])];
      return operator === "NotIn" || operator === "DoesNotExist" ? [] : [[[...place, key]]];
    });
    const load = (hooks: Hook[]): number =>
      hooks.reduce((sum, hook) => sum + this.#byHook.count(hook), 0);
    return choices.toSorted((a, b) => load(a) - load(b))[0] ?? [place];
  }
}

function queryId(kind: Kind, { namespace = "*", labels = [], ownerUid = "" }: Query): string {
  return `${kindId(kind)} ${namespace} @${ownerUid} ${formatLabelSelector(labels)}`;
}
