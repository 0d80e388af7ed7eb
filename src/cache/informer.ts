import {
  deferred,
  logError,
  LogLimiter,
  messageOf,
  onAbort,
  sharedAbortController,
  unlessAborted,
  type Clock,
  type Logger,
  type Random,
} from "../base/index.ts";
import { isApiError, type Collection, type Written } from "../client/index.ts";
import type { RawObject, RoundedIntegers } from "../json/index.ts";
import {
  compareResourceVersions,
  formatKey,
  matchesFields,
  matchesLabels,
  resourceName,
  type FieldRequirement,
  type Kind,
  type LabelRequirement,
} from "../resource/index.ts";
import { awaitServerState } from "./catch-up.ts";
import { EntryFactory } from "./storage/entry-factory.ts";
import type { Entry } from "./storage/entry.ts";
import { ListWatch, type Listing } from "./list-watch.ts";
import { NamespaceFilter } from "./namespace-filter.ts";
import { OwnWrites, type OwnWrite } from "./storage/own-writes.ts";
import type { Project } from "./projection-buffer.ts";
import { SizeLimit } from "./size-limit.ts";
import { Store } from "./storage/store.ts";

/** What one watch covers. */
export interface InformerTarget {
  readonly kind: Kind;
  readonly namespace: string | undefined;
  /** Without `namespace`: keeps only the objects of the namespaces that have these labels. */
  readonly namespaceLabels?: readonly LabelRequirement[] | undefined;
  readonly labels: readonly LabelRequirement[];
  readonly fields: readonly FieldRequirement[];
  readonly metadataOnly: boolean;
  readonly keepsManagedFields?: boolean | undefined;
}

/** An addition, a modification or a deletion. Both entries, if given, have the same UID. */
export interface Change {
  readonly previous: Entry | undefined;
  readonly current: Entry | undefined;
  /** `scope`: the object did not change, but came into view or went out of it. */
  readonly origin: "watch" | "relist" | "scope";
}

/** Called in the same turn of the event loop in which the store changes. */
export interface Listener {
  onChange(change: Change): void;
  /** While this is false for all listeners, a first list need not be announced object by object. */
  wantsChanges?(): boolean;
  /** Whether it is synced, or what its problem is, may have changed. */
  onState(): void;
}

export interface Problem {
  readonly error: unknown;
  /** When the trouble began, on the monotonic clock. */
  readonly since: number;
  /** One watch was silent, which may only mean that no object changed. It is not yet worth a warning. */
  readonly mayBeIdle?: boolean;
}

interface Options {
  readonly collection: Collection;
  /** The same objects as metadata. */
  readonly metadata: Collection;
  readonly clock: Clock;
  readonly random?: Random | undefined;
  readonly logger: Logger;
  readonly watchIdleMs: number;
  readonly rounded?: RoundedIntegers | undefined;
  readonly project?: Project | undefined;
  readonly maxCacheBytes?: number | undefined;
}

/** A live copy of some objects of one kind. */
export class Informer {
  readonly target: InformerTarget;
  readonly store = new Store();
  /** The store, as this process's own writes have left it. */
  readonly latest = new OwnWrites(this.store);
  readonly filter: NamespaceFilter | undefined;
  readonly listeners = new Set<Listener>();
  readonly counts = { lists: 0, watches: 0, errors: 0 };
  /** Whether a list has been completed. A kind that is not served has an empty one. */
  isSynced = false;
  /** Whether a watch has been opened. After a paged list, that may have to wait for a connection. */
  hasWatched = false;
  /** False from when the kind's CRD is found to be missing until a list succeeds. */
  isServed = true;
  problem: Problem | undefined;

  readonly #options: Options;
  readonly #factory: EntryFactory;
  readonly #limiter: LogLimiter;
  readonly #stopping = sharedAbortController();
  readonly #observers = new Set<(key: string) => void>();
  /** Callers of `catchUp` that wait for the next list to begin, and then to be committed. */
  readonly #awaitingList = new Set<() => void>();
  #listWatch: ListWatch | undefined;
  #sizeLimit: SizeLimit | undefined;
  /** The store already shows the outcome of the watch events up to this resourceVersion. */
  #skipThrough: string | undefined;

  constructor(target: InformerTarget, options: Options) {
    this.target = target;
    this.filter = target.namespaceLabels && new NamespaceFilter();
    this.#options = options;
    this.#factory = new EntryFactory(target.kind, { ...target, rounded: options.rounded });
    this.#limiter = new LogLimiter(options.clock);
  }

  start(): void {
    this.#listWatch = new ListWatch({
      ...this.#options,
      signal: this.#stopping.signal,
      filter: this.filter,
      sink: {
        addNamespace: (namespace, entries) => this.#addNamespace(namespace, entries),
        toEntry: (raw) => this.#toEntry(raw),
        beginList: () => this.#beginList(),
        change: (key, entry, resourceVersion) => {
          if (this.#isSkipped(resourceVersion)) return;
          this.#sizeLimit?.count(this.store.get(key), entry);
          this.latest.sawChange(key, resourceVersion);
          if (entry !== undefined && !this.#holds(entry)) return;
          const previous = this.store.put(key, entry);
          this.#announce({ previous, current: entry, origin: "watch" });
          this.#keep(this.store.size);
          for (const observer of this.#observers) observer(key);
        },
        bookmark: (resourceVersion) => {
          if (!this.#isSkipped(resourceVersion)) this.latest.sawBookmark(resourceVersion);
          this.store.dropIdleIndexes(this.#options.clock.now());
        },
        beginWatch: () => {
          this.counts.watches += 1;
          const startTick = this.latest.now();
          return () => this.latest.sawWatchThrough(startTick);
        },
        watchOpened: () => void (this.hasWatched = true),
        unserved: (error) => {
          this.problem = { error, since: this.problem?.since ?? this.#options.clock.now() };
          this.#beginList().commit(undefined);
        },
        health: (error, options) => this.setProblem(error, options),
      },
    });
    void this.#listWatch.run();
  }

  stop(): void {
    this.#stopping.abort();
  }

  /** Resolves when the store is at least as new as the server was at the call, or on a stop. */
  async catchUp(signal: AbortSignal): Promise<void> {
    // A filter's store holds only part of what a list gives, and that part changes.
    const canCompare = this.isSynced && this.filter === undefined;
    if ((canCompare && (await this.#compareWithServer(signal))) || signal.aborted) return;

    const listed = deferred();
    const stopListening = onAbort(this.#stopping.signal, listed.resolve);
    this.#awaitingList.add(listed.resolve);
    this.#listWatch?.relist();
    await unlessAborted(listed.promise, signal);
    this.#awaitingList.delete(listed.resolve);
    stopListening();
  }

  async #compareWithServer(signal: AbortSignal): Promise<boolean> {
    const { metadata: collection, clock } = this.#options;
    const startTick = this.latest.now();
    const lists = this.counts.lists;
    // The watch may still bring an object that has come and gone, which must not be reconciled.
    const skipTo = (resourceVersion: string): void => {
      this.#skipThrough = resourceVersion;
      for (const previous of this.latest.sawList({ resourceVersion, startTick })) {
        const current = this.store.get(previous.key);
        if (current?.uid !== previous.uid) this.#announce({ previous, current, origin: "relist" });
      }
    };
    const position = (): string => (this.counts.lists === lists ? this.latest.position : "");
    try {
      const observers = this.#observers;
      return await awaitServerState({
        collection,
        store: this.store,
        clock,
        signal,
        position,
        observers,
        skipTo,
      });
    } catch (error) {
      // After any other error comes a relist, which is retried and reports its own errors.
      return isApiError(error, "KindNotServed") && !this.isServed;
    }
  }

  #isSkipped(resourceVersion: string): boolean {
    if (this.#skipThrough === undefined) return false;
    if ((compareResourceVersions(resourceVersion, this.#skipThrough) ?? 1) <= 0) return true;
    this.#skipThrough = undefined;
    return false;
  }

  setProblem(error: unknown, { mayBeIdle = false } = {}): void {
    if (error === undefined && this.problem === undefined) return;
    if (error !== undefined) this.counts.errors += 1;
    const since = this.problem?.since ?? this.#options.clock.now();
    this.problem = error === undefined ? undefined : { error, since, mayBeIdle };
    this.#tell((listener) => listener.onState());
  }

  /** Follows a change among the namespaces that `namespaceLabels` selects. */
  followNamespace({ previous: left, current }: Change): void {
    if (left === undefined) this.filter?.select(current!.name);
    if (left === undefined || current !== undefined) return;
    this.filter?.unselect(left.name);
    for (const previous of this.store.find({ namespace: left.name })) {
      this.store.put(previous.key, undefined);
      this.#announce({ previous, current: undefined, origin: originOfLeaving(left) });
    }
  }

  #addNamespace(namespace: string, entries: readonly Entry[]): void {
    if (!this.filter?.selects(namespace)) return;
    this.filter.noteComplete(namespace);
    for (const current of entries) {
      this.#announce({ previous: this.store.put(current.key, current), current, origin: "scope" });
    }
    this.#keep(this.store.size);
  }

  #holds({ namespace = "" }: Entry): boolean {
    return this.filter?.holds(namespace) ?? true;
  }

  /** Call before a write of this kind, and what it returns afterwards. */
  beginWrite(): (results: readonly Written[]) => void {
    const end = this.latest.begin();
    return (results) => end(results.flatMap((result) => this.#asOwnWrite(result) ?? []));
  }

  #asOwnWrite(written: Written): OwnWrite | undefined {
    const { kind, namespace: watched, labels, fields } = this.target;
    const { name, namespace } = written.type === "gone" ? written.key : written.object.metadata;
    if (watched !== undefined && namespace !== watched) return undefined;
    if (this.filter?.selects(namespace ?? "") === false) return undefined;
    const key = kind.scope === "Cluster" ? name : formatKey({ namespace, name });
    if (written.type === "gone") return { type: "gone", key, uid: written.uid };

    const { object, raw } = written;
    const isSelected =
      matchesLabels(labels, object.metadata.labels) && matchesFields(fields, object);
    let entry: Entry | undefined;
    if (isSelected)
      entry = raw?.name ? this.#factory.fromWire(raw) : this.#factory.fromObject(object);
    return { type: "stored", key, resourceVersion: object.metadata.resourceVersion, entry };
  }

  #toEntry(raw: RawObject): Entry | undefined {
    try {
      return this.#factory.fromWire(raw);
    } catch (error) {
      this.#report(
        { key: formatKey(raw) },
        `An object is left out of the cache: ${messageOf(error)}`,
      );
      return undefined;
    }
  }

  #keep(objects: number): void {
    if (this.#options.project === undefined) this.#factory.expectObjects(objects);
  }

  #beginList(): Listing {
    const startTick = this.latest.now();
    const listed = new Map<string, Entry>();
    const waiting = [...this.#awaitingList];
    const { maxCacheBytes } = this.#options;
    const sizeLimit =
      maxCacheBytes === undefined ? undefined : new SizeLimit(this.target.kind, maxCacheBytes);
    this.filter?.beginFullList();
    return {
      add: (entry) => {
        sizeLimit?.count(undefined, entry);
        // An unchanged object keeps its entry, so a relist does not need room for two copies.
        const known = this.store.get(entry.key);
        const kept = known?.isSameAs(entry) ? known : entry;
        listed.set(kept.key, kept);
        this.#keep(listed.size);
      },
      commit: (resourceVersion) => {
        this.#sizeLimit = sizeLimit;
        this.filter?.endFullList();
        this.#skipThrough = undefined;
        for (const resume of waiting) resume();
        // A namespace may have left the filter while the list was being read.
        for (const [key, entry] of this.filter ? listed : [])
          if (!this.#holds(entry)) listed.delete(key);
        const before = this.store.replace(listed);
        const overruled = this.latest.sawList({
          resourceVersion: resourceVersion ?? "",
          startTick,
        });
        const origin = this.isSynced ? "relist" : "scope";
        this.isSynced = true;
        this.isServed = resourceVersion !== undefined;
        if (resourceVersion !== undefined) {
          this.counts.lists += 1;
          this.problem = undefined;
        }
        for (const [key, previous] of before) {
          if (!listed.has(key)) this.#announce({ previous, current: undefined, origin });
        }
        const isWanted =
          before.size > 0 || [...this.listeners].some((each) => each.wantsChanges?.() ?? true);
        for (const [key, current] of isWanted ? listed : [])
          this.#announce({ previous: before.get(key), current, origin });
        // The list has overruled own writes that a run may have read. The store never had those, so
        // the comparison above found no change, and their readers must be told here.
        for (const written of overruled) {
          const current = listed.get(written.key);
          if (current === before.get(written.key))
            this.#announce({ previous: written, current, origin });
        }
        this.#tell((listener) => listener.onState());
      },
    };
  }

  /** Identity is the UID: a name that was used again is a deletion and an addition. */
  #announce(change: Change): void {
    const { previous, current, origin } = change;
    if (previous === current) return;
    if (previous === undefined || previous.uid === current?.uid) {
      return this.#tell((listener) => listener.onChange(change));
    }
    this.latest.sawDeletion(previous.uid);
    this.#tell((listener) => listener.onChange({ previous, current: undefined, origin }));
    this.#announce({ previous: undefined, current, origin });
  }

  #tell(call: (listener: Listener) => void): void {
    for (const listener of this.listeners) {
      try {
        call(listener);
      } catch (error) {
        this.#report({ err: error }, "A listener of the cache failed");
      }
    }
  }

  #report(fields: Record<string, unknown>, message: string): void {
    const allowed = this.#limiter.allow(message);
    const resource = resourceName(this.target.kind);
    if (allowed)
      logError(this.#options.logger, { err: undefined, ...fields, ...allowed, resource }, message);
  }
}

/** A namespace goes only after its objects, although their watch may be slower to say so. */
export function originOfLeaving(namespace: Entry): Change["origin"] {
  return namespace.isDeleting ? "watch" : "scope";
}
