import { SetMap, type Clock } from "../base/index.ts";
import { matchesQuery, type Entry, type Query } from "../cache/index.ts";
import { formatLabelSelector, kindId, type Kind } from "../resource/index.ts";

/** Something that a run has read: one object, present or not, or the result of a query. */
export type Read =
  { readonly kind: Kind; readonly key: string } | { readonly kind: Kind; readonly query: Query };

/** One read and all the keys that made it. */
interface Interest {
  readonly id: string;
  /** Any object that can match has one of these, so a change looks at few interests. */
  readonly hooks: readonly string[];
  readonly query: Query | undefined;
  /** When each reader's registration expires. */
  readonly readers: Map<string, number>;
}

/** Knows which keys have read what. A change costs time in proportion to its own readers. */
export class Tracker {
  readonly #clock: Clock;
  readonly #leaseMs: number;
  readonly #interests = new Map<string, Interest>();
  readonly #byHook = new SetMap<string, Interest>();
  readonly #byReader = new SetMap<string, Interest>();
  /** How many interests have been looked at, which shows what changes cost. */
  visits = 0;

  constructor({ clock, leaseMs }: { clock: Clock; leaseMs: number }) {
    this.#clock = clock;
    this.#leaseMs = leaseMs;
  }

  get size(): number {
    return this.#interests.size + this.#byHook.size + this.#byReader.size;
  }

  /** Call at the moment of the read, so that no change can fall between the two. Returns its id. */
  track(reader: string, read: Read): string {
    const id = "key" in read ? keyHook(read.kind, read.key) : queryId(read.kind, read.query);
    let interest = this.#interests.get(id);
    if (interest === undefined) {
      const query = "query" in read ? read.query : undefined;
      const hooks = query === undefined ? [id] : this.#hooksFor(read.kind, query);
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
    for (const entry of entries) {
      for (const interest of hooksOf(entry).flatMap((hook) => [
        ...(this.#byHook.get(hook) ?? []),
      ])) {
        this.visits += 1;
        if (interest.query !== undefined && !matchesQuery(entry, interest.query)) continue;
        for (const [reader, expiresAt] of interest.readers) {
          if (now < expiresAt) readers.add(reader);
          else this.#drop(reader, interest);
        }
      }
    }
    return readers;
  }

  #drop(reader: string, interest: Interest): void {
    this.#byReader.delete(reader, interest);
    interest.readers.delete(reader);
    if (interest.readers.size > 0) return;
    this.#interests.delete(interest.id);
    for (const hook of interest.hooks) this.#byHook.delete(hook, interest);
  }

  /** Of the labels that a query demands, the one that the fewest other queries hang on. */
  #hooksFor(kind: Kind, { namespace, labels = [], ownerUid }: Query): string[] {
    const place = placeOf(kind, namespace);
    if (ownerUid !== undefined) return [`${place} @${ownerUid}`];
    const choices = labels.flatMap(({ key, operator, values }) => {
      if (operator === "In") return [values.map((value) => `${place} ${key}=${value}`)];
      return operator === "NotIn" || operator === "DoesNotExist" ? [] : [[`${place} ${key}`]];
    });
    const load = (hooks: string[]): number =>
      hooks.reduce((sum, hook) => sum + (this.#byHook.get(hook)?.size ?? 0), 0);
    return choices.toSorted((a, b) => load(a) - load(b))[0] ?? [place];
  }
}

function placeOf(kind: Kind, namespace: string | undefined): string {
  return `${kindId(kind)} ${namespace ?? "*"}`;
}

function keyHook(kind: Kind, key: string): string {
  return `${kindId(kind)} :${key}`;
}

function queryId(kind: Kind, { namespace, labels = [], ownerUid = "" }: Query): string {
  return `${placeOf(kind, namespace)} @${ownerUid} ${formatLabelSelector(labels)}`;
}

function hooksOf({ kind, key, namespace, labels = {}, owners = [] }: Entry): string[] {
  const hooks = [keyHook(kind, key)];
  for (const each of new Set([undefined, namespace])) {
    const place = placeOf(kind, each);
    hooks.push(place, ...owners.map(({ uid }) => `${place} @${uid}`));
    for (const [name, value] of Object.entries(labels))
      hooks.push(`${place} ${name}`, `${place} ${name}=${value}`);
  }
  return hooks;
}
