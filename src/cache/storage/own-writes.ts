import { compareResourceVersions } from "../../resource/index.ts";
import type { Entry } from "./entry.ts";
import { matchesQuery, type Query, type Store } from "./store.ts";

/** A write's result, as one informer sees it. */
export type OwnWrite =
  /** Without an entry, the object is now outside the informer's selectors. */
  | {
      readonly type: "stored";
      readonly key: string;
      readonly resourceVersion: string;
      readonly entry: Entry | undefined;
    }
  | { readonly type: "gone"; readonly key: string; readonly uid: string | undefined };

const maxUnseenDeletions = 20_000;

interface Stored {
  readonly resourceVersion: string;
  readonly entry: Entry | undefined;
  readonly tick: number;
}

/**
 * This process's writes that the watch has not shown yet, laid over a store. Reading through it
 * never waits and never gives anything older than those writes.
 */
export class OwnWrites {
  readonly #store: Store;
  readonly #stored = new Map<string, Stored>();
  /** By UID. A delete's response has no resourceVersion to compare. */
  readonly #gone = new Map<string, { key: string; tick: number }>();
  /** For each write in flight, the UIDs whose deletion the watch has shown meanwhile. */
  readonly #inFlight = new Set<Set<string>>();
  #resourceVersion = "";
  #tick = 0;

  constructor(store: Store) {
    this.#store = store;
  }

  get size(): number {
    return this.#stored.size + this.#gone.size;
  }

  /** The resourceVersion that the watch has reached. */
  get position(): string {
    return this.#resourceVersion;
  }

  /** Marks a moment, so that what was written before it can be told from what came after. */
  now(): number {
    return ++this.#tick;
  }

  get(key: string): Entry | undefined {
    const stored = this.#pending(key);
    const entry = stored === undefined ? this.#store.get(key) : stored.entry;
    return entry !== undefined && this.#gone.has(entry.uid) ? undefined : entry;
  }

  find(query: Query): Entry[] {
    const found = this.#store.find(query);
    if (this.size === 0) return found;
    const written = [...this.#stored.keys()].flatMap((key) => this.#pending(key)?.entry ?? []);
    return [
      ...found.filter(({ key }) => this.#pending(key) === undefined),
      ...written.filter((entry) => matchesQuery(entry, query)),
    ].filter(({ uid }) => !this.#gone.has(uid));
  }

  /** Call before a write, and what it returns afterwards. */
  begin(): (results: readonly OwnWrite[]) => void {
    const start = {
      tick: this.now(),
      resourceVersion: this.#resourceVersion,
      deleted: new Set<string>(),
    };
    this.#inFlight.add(start.deleted);
    return (results) => {
      this.#inFlight.delete(start.deleted);
      for (const result of results) {
        if (result.type === "stored") this.#noteStored(result);
        else this.#noteGone(result, start);
      }
    };
  }

  sawChange(key: string, resourceVersion: string): void {
    this.#resourceVersion = resourceVersion;
    const stored = this.#stored.get(key);
    // An aggregated server's resourceVersions may have no order. Then any event for the object counts.
    if (stored && (compareResourceVersions(resourceVersion, stored.resourceVersion) ?? 0) >= 0)
      this.#stored.delete(key);
  }

  sawDeletion(uid: string): void {
    this.#gone.delete(uid);
    for (const deleted of this.#inFlight) deleted.add(uid);
  }

  sawBookmark(resourceVersion: string): void {
    this.#resourceVersion = resourceVersion;
    for (const key of this.#stored.keys()) this.#pending(key);
  }

  /** A watch that began at `startTick` has ended normally, so it has shown all earlier deletions. */
  sawWatchThrough(startTick: number): void {
    for (const [uid, { key, tick }] of this.#gone) {
      if (tick < startTick && this.#store.get(key)?.uid !== uid) this.#gone.delete(uid);
    }
  }

  /**
   * A list is the truth about all that was written before it began, even when an etcd restore has
   * moved resourceVersions backwards. Returns the entries that it overrules.
   */
  sawList({ resourceVersion, startTick }: { resourceVersion: string; startTick: number }): Entry[] {
    this.#resourceVersion = resourceVersion;
    const overruled: Entry[] = [];
    for (const [key, stored] of this.#stored) {
      if (stored.tick > startTick && !this.#hasReached(stored.resourceVersion)) continue;
      this.#stored.delete(key);
      if (stored.entry !== undefined) overruled.push(stored.entry);
    }
    for (const [uid, { tick }] of this.#gone) if (tick < startTick) this.#gone.delete(uid);
    return overruled;
  }

  #pending(key: string): Stored | undefined {
    const stored = this.#stored.get(key);
    if (stored === undefined || !this.#hasReached(stored.resourceVersion)) return stored;
    this.#stored.delete(key);
    return undefined;
  }

  #hasReached(resourceVersion: string): boolean {
    return (compareResourceVersions(this.#resourceVersion, resourceVersion) ?? -1) >= 0;
  }

  #noteStored({ key, resourceVersion, entry }: OwnWrite & { type: "stored" }): void {
    if (
      this.#hasReached(resourceVersion) ||
      this.#store.get(key)?.resourceVersion === resourceVersion
    )
      return;
    // Responses can overtake each other.
    const other = this.#stored.get(key);
    if (
      other !== undefined &&
      (compareResourceVersions(other.resourceVersion, resourceVersion) ?? -1) > 0
    )
      return;
    this.#stored.set(key, { resourceVersion, entry, tick: this.now() });
  }

  #noteGone(
    { key, uid }: OwnWrite & { type: "gone" },
    start: { tick: number; resourceVersion: string; deleted: Set<string> },
  ): void {
    // Whatever had this name before the delete was sent is gone too, whichever UID it had.
    const cached = this.#store.get(key);
    const stored = this.#stored.get(key);
    const isOld =
      cached && (compareResourceVersions(cached.resourceVersion, start.resourceVersion) ?? 1) <= 0;
    const uids = [
      uid,
      isOld && cached.uid,
      stored && stored.tick < start.tick && stored.entry?.uid,
    ];
    for (const each of uids) {
      if (each && !start.deleted.has(each)) this.#gone.set(each, { key, tick: this.now() });
    }
    // The watch never shows the deletion of an object outside its selectors. Those UIDs are dropped
    // when a watch ends normally. If every watch is cut instead, the oldest are dropped here.
    if (this.#gone.size <= this.#store.size + maxUnseenDeletions) return;
    const oldest = [...this.#gone.values()][maxUnseenDeletions / 2];
    this.sawWatchThrough(oldest?.tick ?? 0);
  }
}
