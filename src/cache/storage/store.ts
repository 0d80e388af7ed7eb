import { SetMap } from "../../base/index.ts";
import {
  controllerOf,
  hasFieldValues,
  labelOf,
  matchesLabels,
  type FieldMatch,
  type LabelRequirement,
} from "../../resource/index.ts";
import type { Entry } from "./entry.ts";
import { FieldIndex } from "./field-index.ts";

export interface Query {
  readonly namespace?: string | undefined;
  readonly labels?: readonly LabelRequirement[] | undefined;
  readonly fields?: readonly FieldMatch[] | undefined;
  /** The UID of the controlling owner. */
  readonly ownerUid?: string | undefined;
  readonly claimant?: string | undefined;
}

export function matchesQuery(entry: Entry, query: Query): boolean {
  const { namespace, labels = [], fields = [], ownerUid, claimant } = query;
  return (
    (namespace === undefined || entry.namespace === namespace) &&
    (ownerUid === undefined || controllerOf(entry.owners)?.uid === ownerUid) &&
    (claimant === undefined || entry.claimant === claimant) &&
    matchesLabels(labels, entry.labels) &&
    (fields.length === 0 || hasFieldValues(entry.read(), fields))
  );
}

interface Index {
  readonly valueOf: (entry: Entry) => string | undefined;
  /** Keys and not entries, so that most updates leave an index as it is. */
  readonly keys: SetMap<string, string>;
}

const maxIndexes = 32;
const maxFieldIndexIdleMs = 3_600_000;

/** Entries by key. An index is built when a query first needs it, and kept current from then on. */
export class Store {
  #entries = new Map<string, Entry>();
  readonly #indexes = new Map<string, Index>();
  readonly #fieldIndexes = new Map<string, FieldIndex>();

  get size(): number {
    return this.#entries.size;
  }

  get(key: string): Entry | undefined {
    return this.#entries.get(key);
  }

  values(): IterableIterator<Entry> {
    return this.#entries.values();
  }

  /** Sets or removes a key's entry, and returns the one before. */
  put(key: string, entry: Entry | undefined): Entry | undefined {
    const previous = this.#entries.get(key);
    if (entry === undefined) this.#entries.delete(key);
    else this.#entries.set(key, entry);
    for (const index of this.#fieldIndexes.values()) index.noteChange(key);
    if (entry !== undefined && previous?.hasSameIndexFields(entry)) return previous;
    for (const { valueOf, keys } of this.#indexes.values()) {
      const before = previous && valueOf(previous);
      const after = entry && valueOf(entry);
      if (before === after) continue;
      if (before !== undefined) keys.delete(before, key);
      if (after !== undefined) keys.add(after, key);
    }
    return previous;
  }

  /** Takes over the map, and returns the one before. */
  replace(entries: Map<string, Entry>): ReadonlyMap<string, Entry> {
    const previous = this.#entries;
    this.#entries = entries;
    this.#indexes.clear();
    for (const index of this.#fieldIndexes.values()) {
      for (const key of previous.keys()) if (!entries.has(key)) index.noteChange(key);
      for (const [key, entry] of entries) if (previous.get(key) !== entry) index.noteChange(key);
    }
    return previous;
  }

  /** Call before a query with fields, which would otherwise parse every object. */
  indexField({ path, steps }: FieldMatch, now: number): Promise<void> {
    const index =
      this.#fieldIndexes.get(path) ??
      new FieldIndex(steps, { keys: this.#entries.keys(), entryAt: (key) => this.get(key) });
    index.usedAt = now;
    // The one that was used last is at the end.
    this.#fieldIndexes.delete(path);
    this.#fieldIndexes.set(path, index);
    this.dropIdleIndexes(now);
    return index.catchUp();
  }

  dropIdleIndexes(now: number): void {
    for (const [path, { usedAt }] of this.#fieldIndexes) {
      if (now - usedAt < maxFieldIndexIdleMs && this.#fieldIndexes.size <= maxIndexes) return;
      this.#fieldIndexes.delete(path);
    }
  }

  find(query: Query): Entry[] {
    const found: Entry[] = [];
    for (const candidates of this.#candidates(query)) {
      for (const key of candidates) {
        const entry = this.#entries.get(key)!;
        if (matchesQuery(entry, query)) found.push(entry);
      }
    }
    return found;
  }

  /** The fewest keys that an index can narrow the query to. */
  #candidates(query: Query): Iterable<string>[] {
    const { namespace, labels = [], fields = [], ownerUid, claimant } = query;
    if (claimant !== undefined)
      return this.#lookUp("claimant", [claimant], (entry) => entry.claimant);
    if (ownerUid !== undefined) {
      return this.#lookUp("owner", [ownerUid], (entry) => controllerOf(entry.owners)?.uid);
    }
    const choices = labels
      .filter(({ operator }) => operator === "In")
      .map(({ key, values }) =>
        this.#lookUp(`label ${key}`, values, (entry) => labelOf(entry.labels, key)),
      );
    for (const { path, value } of fields) {
      const index = this.#fieldIndexes.get(path);
      if (index !== undefined) choices.push([index.keysWith(value)]);
    }
    if (namespace !== undefined) {
      choices.push(this.#lookUp("namespace", [namespace], (entry) => entry.namespace));
    }
    const count = (sets: ReadonlySet<string>[]): number => sets.reduce((n, set) => n + set.size, 0);
    return choices.toSorted((a, b) => count(a) - count(b))[0] ?? [this.#entries.keys()];
  }

  #lookUp(
    name: string,
    values: readonly string[],
    valueOf: Index["valueOf"],
  ): ReadonlySet<string>[] {
    let index = this.#indexes.get(name);
    if (index === undefined) {
      // Label keys can come from users' objects, and each index costs time on every change.
      if (this.#indexes.size >= maxIndexes) this.#indexes.clear();
      index = { valueOf, keys: new SetMap() };
      for (const entry of this.#entries.values()) {
        const value = valueOf(entry);
        if (value !== undefined) index.keys.add(value, entry.key);
      }
      this.#indexes.set(name, index);
    }
    const { keys } = index;
    return values.map((value) => keys.get(value)).filter((set) => set !== undefined);
  }
}
