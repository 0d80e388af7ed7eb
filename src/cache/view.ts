import { LogLimiter, messageOf, type Clock, type Logger } from "../base/index.ts";
import { isApiError } from "../client/index.ts";
import { Namespace } from "../kinds/index.ts";
import { formatKey, resourceName, type ObjectKey } from "../resource/index.ts";
import type { Entry } from "./entry.ts";
import type { Change, Informer, Listener, Problem } from "./informer.ts";
import type { InformerHandle, InformerPool } from "./pool.ts";
import type { Project } from "./projection-buffer.ts";
import type { Selection } from "./selection.ts";
import type { Query } from "./store.ts";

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
 * One user's selection, over as many shared informers as it takes: one for each namespace and
 * name. The listener hears of changes from the moment that the view is synced, and of none before.
 */
export class View {
  readonly selection: Selection;
  readonly #options: ViewOptions;
  readonly #members = new Map<string, InformerHandle[]>();
  readonly #limiter: LogLimiter;
  /** With thousands of watches, each state change must not walk them all. */
  readonly #loading = new Set<Informer>();
  readonly #troubled = new Set<Informer>();
  #namespaces: InformerHandle | undefined;
  #isSynced = false;
  #loggedProblem: "none" | "unserved" | "other" = "none";
  #errors = 0;

  constructor(selection: Selection, options: ViewOptions) {
    this.selection = selection;
    this.#options = options;
    this.#limiter = new LogLimiter(options.clock);
  }

  start(): void {
    const { namespaces = [allNamespaces], namespaceLabels: labels } = this.selection;
    if (labels === undefined) for (const namespace of namespaces) this.#enter(namespace);
    else {
      const target = {
        kind: Namespace,
        namespace: undefined,
        labels,
        fields: [],
        metadataOnly: true,
      };
      const onChange = ({ previous, current }: Change): void => {
        if (previous === undefined && current !== undefined) this.#enter(current.name);
        if (previous !== undefined && current === undefined) this.#leave(previous);
      };
      const listener = { onChange, onState: () => this.#onState(this.#namespaces?.informer) };
      this.#namespaces = this.#options.informers.acquire(target, { listener });
      this.#noteState(this.#namespaces.informer);
      for (const { name } of this.#namespaces.informer.store.values()) this.#enter(name);
    }
    this.#onState(undefined);
  }

  stop(): void {
    this.#namespaces?.release();
    this.#namespaces = undefined;
    for (const handle of [...this.#members.values()].flat()) handle.release();
    this.#members.clear();
    this.#loading.clear();
    this.#troubled.clear();
  }

  /** Whether everything was listed once. It stays true from then on. */
  get isSynced(): boolean {
    return this.#isSynced;
  }

  /** A namespace that has just entered the view may still be loading. Default: any namespace. */
  isLoading(namespace?: string): boolean {
    return this.#handlesIn(namespace).some(({ informer }) => !informer.isSynced);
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

  /** Whether objects of the namespace can be in this view at present. */
  covers(namespace: string | undefined): boolean {
    return this.#members.has(allNamespaces) || this.#members.has(namespace ?? allNamespaces);
  }

  /** What the watches have shown. */
  watched(): Entry[] {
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

  find(query: Query): Entry[] {
    return this.#handlesIn(query.namespace).flatMap(({ informer }) => informer.latest.find(query));
  }

  #handlesIn(namespace: string | undefined): readonly InformerHandle[] {
    const everywhere = this.#members.get(allNamespaces);
    if (everywhere !== undefined) return everywhere;
    if (namespace !== undefined) return this.#members.get(namespace) ?? [];
    return [...this.#members.values()].flat();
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
    const { kind, labels, fields, metadataOnly } = this.selection;
    const named =
      name === undefined ? [] : [{ field: "metadata.name", isEqual: true, value: name }];
    const target = { kind, labels, metadataOnly, namespace: namespace || undefined };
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
    const handles = this.#members.get(namespace.name) ?? [];
    this.#members.delete(namespace.name);
    // A namespace goes only after its objects, although their watch may be slower to say so.
    const origin = namespace.isDeleting ? "watch" : "scope";
    for (const handle of handles) {
      handle.release();
      this.#loading.delete(handle.informer);
      this.#troubled.delete(handle.informer);
      for (const previous of handle.informer.store.values()) {
        this.#forward({ previous, current: undefined, origin });
      }
    }
    this.#onState(undefined);
  }

  #forward(change: Change): void {
    if (this.#isSynced) this.#options.listener.onChange(change);
  }

  #noteState(informer: Informer): void {
    if (informer.isSynced) this.#loading.delete(informer);
    else this.#loading.add(informer);
    if (informer.problem === undefined && informer.isServed) this.#troubled.delete(informer);
    else this.#troubled.add(informer);
  }

  #onState(changed: Informer | undefined): void {
    if (changed !== undefined) this.#noteState(changed);
    this.#isSynced ||= this.#loading.size === 0;
    if (changed?.problem !== undefined) this.#errors += 1;
    this.#options.listener.onState();
    this.#logProblem(changed?.problem ?? this.problem);
  }

  #logProblem(problem: Problem | undefined): void {
    const { logger, closed } = this.#options;
    // A listener may have stopped this view because of the problem, and then it has reported it.
    if ((this.#members.size === 0 && !this.#namespaces) || closed.aborted) return;
    const resource = resourceName(this.selection.kind);
    const before = this.#loggedProblem;
    if (problem === undefined) {
      this.#loggedProblem = "none";
      if (before !== "none") logger.info({ resource }, `Watching ${resource}`);
    } else if (problem.mayBeIdle) {
      logger.debug({ resource }, `The watch of ${resource} was silent, and is opened anew`);
    } else if (!this.isServed && isApiError(problem.error, "KindNotServed")) {
      this.#loggedProblem = "unserved";
      if (before !== "unserved") logger.info({ resource }, `Waiting for the CRD of ${resource}`);
    } else {
      const allowed = this.#limiter.allow(isApiError(problem.error) ? problem.error.reason : "");
      if (allowed === undefined) return;
      this.#loggedProblem = "other";
      logger.warn(
        { resource, ...allowed },
        `The watch will be retried. ${messageOf(problem.error)}`,
      );
    }
  }
}
