import type { Clock, Logger } from "../base/index.ts";
import { isApiError } from "../client/index.ts";
import { formatKey, type ObjectKey } from "../resource/index.ts";
import type { Entry } from "./storage/entry.ts";
import {
  originOfLeaving,
  type Change,
  type Informer,
  type Listener,
  type Problem,
} from "./informer.ts";
import type { InformerHandle, InformerPool } from "./pool.ts";
import { ProblemLog } from "./problem-log.ts";
import type { Project } from "./projection-buffer.ts";
import type { Selection } from "./selection.ts";
import type { Query } from "./storage/store.ts";

export interface ViewOptions {
  readonly informers: InformerPool;
  readonly clock: Clock;
  /** Fires when the client is closed. */
  readonly closed: AbortSignal;
  readonly logger: Logger;
  readonly listener: Listener;
  readonly project?: Project | undefined;
}

const allNamespaces = "";
/**
 * Each watch is a connection. So when a label selects more namespaces than this, one cluster-wide
 * watch replaces theirs, at the price of receiving and skipping the objects of all the others.
 */
const maxWatchedNamespaces = 16;

/**
 * One user's selection, over as many shared informers as it takes: one for each namespace and
 * name. The listener hears of changes from the moment that the view is synced, and of none before.
 */
export class View {
  readonly selection: Selection;
  readonly #options: ViewOptions;
  readonly #members = new Map<string, InformerHandle[]>();
  readonly #log: ProblemLog;
  /** With thousands of watches, each state change must not walk them all. */
  readonly #loading = new Set<Informer>();
  readonly #troubled = new Set<Informer>();
  #namespaces: InformerHandle | undefined;
  #isSynced = false;
  #hasOpenedWatches = false;
  /** A cluster-wide watch was refused, so each namespace has its own however many there are. */
  #mustWatchEach = false;
  /** What the listener was last shown, while new watches take the place of the old ones. */
  #shown: Map<string, Entry> | undefined;
  #errors = 0;

  constructor(selection: Selection, options: ViewOptions) {
    this.selection = selection;
    this.#options = options;
    this.#log = new ProblemLog(selection.kind, options);
  }

  start(): void {
    const { namespaces = [allNamespaces], namespaceLabels: labels } = this.selection;
    if (labels === undefined) for (const namespace of namespaces) this.#enter(namespace);
    else {
      const onChange = ({ previous, current }: Change): void => {
        if (previous === undefined && current !== undefined) this.#enterLabelled(current.name);
        if (previous !== undefined && current === undefined) this.#leave(previous);
      };
      const listener = { onChange, onState: () => this.#onState(this.#namespaces?.informer) };
      this.#namespaces = this.#options.informers.acquireNamespaces(labels, listener);
      this.#noteState(this.#namespaces.informer);
      for (const { name } of this.#namespaces.informer.store.values()) this.#enterLabelled(name);
    }
    this.#onState(undefined);
  }

  stop(): void {
    this.#namespaces?.release();
    this.#namespaces = undefined;
    this.#shown = undefined;
    for (const namespace of this.#members.keys()) this.#release(namespace);
    this.#loading.clear();
    this.#troubled.clear();
  }

  /** Whether everything was listed once. It stays true from then on. */
  get isSynced(): boolean {
    return this.#isSynced;
  }

  /** Whether every watch has been open. It stays true, so a namespace that enters costs no readiness. */
  get hasOpenedWatches(): boolean {
    return (this.#hasOpenedWatches ||=
      this.#isSynced && this.informers().every(({ hasWatched }) => hasWatched));
  }

  /** A namespace that has just entered the view may still be loading. Default: any namespace. */
  isLoading(namespace?: string): boolean {
    return this.#handlesIn(namespace).some(
      ({ informer }) => !informer.isSynced || informer.filter?.isLoading(namespace),
    );
  }

  /** While new watches are taking the place of the old ones, `get` and `find` lack objects. */
  get isHandingOver(): boolean {
    return this.#shown !== undefined;
  }

  /** The oldest problem of any of the watches. */
  get problem(): Problem | undefined {
    for (const informer of this.#troubled) if (informer.problem) return informer.problem;
    return undefined;
  }

  get isServed(): boolean {
    for (const informer of this.#troubled) if (!informer.isServed) return false;
    return true;
  }

  /** How many lists and watches have failed. */
  get errors(): number {
    return this.#errors;
  }

  informers(): Informer[] {
    const handles = this.#handlesIn(undefined);
    return [...handles, ...(this.#namespaces ? [this.#namespaces] : [])].map(
      (handle) => handle.informer,
    );
  }

  /** Resolves when the view is at least as new as the server was at the call. */
  async catchUp(signal: AbortSignal): Promise<void> {
    await this.#namespaces?.informer.catchUp(signal);
    await Promise.all(this.#handlesIn(undefined).map(({ informer }) => informer.catchUp(signal)));
  }

  /** Whether objects of the namespace can be in this view at present. */
  covers(namespace: string | undefined): boolean {
    const [everywhere] = this.#members.get(allNamespaces) ?? [];
    if (everywhere === undefined) return this.#members.has(namespace ?? allNamespaces);
    return everywhere.informer.filter?.selects(namespace ?? allNamespaces) ?? true;
  }

  /** What the watches have shown. */
  watched(): Entry[] {
    if (this.#shown !== undefined) return [...this.#shown.values()];
    return this.#handlesIn(undefined).flatMap(({ informer }) => [...informer.store.values()]);
  }

  /** Never older than this process's own writes, like `find`. */
  get(key: ObjectKey): Entry | undefined {
    const text = formatKey(key);
    for (const { informer } of this.#handlesIn(key.namespace)) {
      const entry = informer.latest.get(text);
      if (entry !== undefined) return entry;
    }
    return undefined;
  }

  /** Builds or updates the indexes that `find` needs for the query's fields. */
  async prepare({ namespace, fields = [] }: Query): Promise<void> {
    for (const { informer } of this.#handlesIn(namespace)) {
      for (const field of fields) await informer.store.indexField(field, this.#options.clock.now());
    }
  }

  find(query: Query): Entry[] {
    return this.#handlesIn(query.namespace).flatMap(({ informer }) => informer.latest.find(query));
  }

  #handlesIn(namespace: string | undefined): readonly InformerHandle[] {
    const everywhere = this.#members.get(allNamespaces);
    if (everywhere !== undefined)
      return namespace === undefined || this.covers(namespace) ? everywhere : [];
    if (namespace !== undefined) return this.#members.get(namespace) ?? [];
    return [...this.#members.values()].flat();
  }

  #enterLabelled(namespace: string): void {
    if (this.#members.has(allNamespaces)) return;
    const mayWatchAll = this.selection.namespaces === undefined && !this.#mustWatchEach;
    const count = this.#namespaces?.informer.store.size ?? 0;
    if (mayWatchAll && count > maxWatchedNamespaces) this.#handOverTo([allNamespaces]);
    else this.#enter(namespace);
  }

  /** Replaces all watches. The listener hears of the difference once the new ones have synced. */
  #handOverTo(namespaces: readonly string[]): void {
    if (this.#isSynced) this.#shown ??= new Map(this.watched().map((entry) => [entry.key, entry]));
    for (const namespace of this.#members.keys()) this.#release(namespace);
    for (const namespace of namespaces) this.#enter(namespace);
    this.#onState(undefined);
  }

  #finishHandOver(shown: Map<string, Entry>): void {
    this.#shown = undefined;
    const now = new Map(this.watched().map((entry) => [entry.key, entry]));
    for (const previous of shown.values()) {
      if (now.get(previous.key)?.uid === previous.uid) continue;
      shown.delete(previous.key);
      this.#forward({
        previous,
        current: undefined,
        origin: this.covers(previous.namespace) ? "relist" : "scope",
      });
    }
    for (const current of now.values()) {
      const previous = shown.get(current.key);
      if (!previous?.isSameAs(current)) this.#forward({ previous, current, origin: "relist" });
    }
  }

  #enter(namespace: string): void {
    const { names = [undefined], namespaces } = this.selection;
    if (namespaces?.includes(namespace) === false || this.#members.has(namespace)) return;
    const handles = names.map((name) => this.#acquire(namespace, name));
    this.#members.set(namespace, handles);
    // A shared informer may have its objects already, and will not announce them again.
    for (const { informer } of this.#isSynced ? handles : []) {
      for (const current of informer.store.values()) {
        this.#forward({ previous: undefined, current, origin: "scope" });
      }
    }
  }

  #acquire(namespace: string, name: string | undefined): InformerHandle {
    const { kind, labels, fields, metadataOnly, keepsManagedFields } = this.selection;
    const named =
      name === undefined ? [] : [{ field: "metadata.name", isEqual: true, value: name }];
    const namespaceLabels =
      namespace === allNamespaces ? this.selection.namespaceLabels : undefined;
    const target = {
      kind,
      labels,
      metadataOnly,
      keepsManagedFields,
      namespaceLabels,
      namespace: namespace || undefined,
    };
    const handle: InformerHandle = this.#options.informers.acquire(
      { ...target, fields: [...fields, ...named] },
      {
        project: this.#options.project,
        listener: {
          onChange: (change) => this.#forward(change),
          wantsChanges: () => this.#isSynced,
          onState: () => this.#onState(handle.informer),
        },
      },
    );
    this.#noteState(handle.informer);
    return handle;
  }

  #leave(namespace: Entry): void {
    const origin = originOfLeaving(namespace);
    for (const { informer } of this.#release(namespace.name)) {
      for (const previous of informer.store.values())
        this.#forward({ previous, current: undefined, origin });
    }
    this.#onState(undefined);
  }

  #release(namespace: string): InformerHandle[] {
    const handles = this.#members.get(namespace) ?? [];
    this.#members.delete(namespace);
    for (const handle of handles) {
      handle.release();
      this.#loading.delete(handle.informer);
      this.#troubled.delete(handle.informer);
    }
    return handles;
  }

  #forward(change: Change): void {
    if (this.#isSynced && !this.isHandingOver) this.#options.listener.onChange(change);
  }

  #noteState(informer: Informer): void {
    if (informer.isSynced) this.#loading.delete(informer);
    else this.#loading.add(informer);
    if (informer.problem === undefined && informer.isServed) this.#troubled.delete(informer);
    else this.#troubled.add(informer);
  }

  #onState(changed: Informer | undefined): void {
    if (changed?.filter && !changed.isSynced && isApiError(changed.problem?.error, "Forbidden")) {
      this.#mustWatchEach = true;
      return this.#handOverTo(
        [...this.#namespaces!.informer.store.values()].map(({ name }) => name),
      );
    }
    if (changed !== undefined) this.#noteState(changed);
    if (this.#shown !== undefined && this.#loading.size === 0) this.#finishHandOver(this.#shown);
    this.#isSynced ||= this.#loading.size === 0;
    if (changed?.problem !== undefined) this.#errors += 1;
    this.#options.listener.onState();
    // A listener may have stopped this view because of the problem, and then it has reported it.
    const isStopped = this.#members.size === 0 && this.#namespaces === undefined;
    if (!isStopped && !this.#options.closed.aborted)
      this.#log.report(changed?.problem ?? this.problem, this);
  }
}

/** A cache, and who it is for. Announcing it puts it into readiness, metrics and `inspect()`. */
export interface UsedView {
  readonly user: string;
  readonly view: View;
  readonly isOptional: boolean;
  /** It was started while the operator ran, for some keys or one controller, and does not count for readiness. */
  readonly isOnDemand?: boolean;
  /** Unless it is the operator's own. */
  readonly cluster?: string;
  /** Whether its user has yet to act on a change that the cache has. */
  readonly isBusy?: () => boolean;
}
