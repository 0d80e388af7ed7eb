import { LogLimiter, messageOf, type Logger } from "../base/index.ts";
import { isApiError, type ApiClient } from "../client/index.ts";
import { Namespace } from "../kinds/index.ts";
import { formatKey, resourceName, type ObjectKey } from "../resource/index.ts";
import type { Entry } from "./entry.ts";
import type { Change, Informer, Listener, Problem } from "./informer.ts";
import type { Distill } from "./intake.ts";
import { poolOf, type Hold } from "./pool.ts";
import type { Selection } from "./selection.ts";
import type { Query } from "./store.ts";

export interface ViewOptions {
  readonly client: ApiClient;
  readonly logger: Logger;
  readonly listener: Listener;
  readonly distill?: Distill | undefined;
}

const allNamespaces = "";

/**
 * One user's selection, over as many shared informers as it takes: one for each namespace and
 * name. The listener hears of changes from the moment that the view is synced, and of none before.
 */
export class View {
  readonly selection: Selection;
  readonly #options: ViewOptions;
  readonly #members = new Map<string, Hold[]>();
  readonly #limiter: LogLimiter;
  #namespaces: Hold | undefined;
  #isSynced = false;
  #loggedProblem: "none" | "unserved" | "other" = "none";
  #errors = 0;

  constructor(selection: Selection, options: ViewOptions) {
    this.selection = selection;
    this.#options = options;
    this.#limiter = new LogLimiter(options.client.connection.settings.clock);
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
      const onChange = ({ previous, current }: Change): boolean => {
        if (previous === undefined && current !== undefined) this.#enter(current.name);
        if (previous !== undefined && current === undefined) this.#leave(previous);
        return true;
      };
      const listener = { onChange, onState: () => this.#onState(this.#namespaces?.informer) };
      this.#namespaces = poolOf(this.#options.client).acquire(target, { listener });
      for (const { name } of this.#namespaces.informer.store.values()) this.#enter(name);
    }
    this.#onState(undefined);
  }

  stop(): void {
    this.#namespaces?.release();
    this.#namespaces = undefined;
    for (const hold of [...this.#members.values()].flat()) hold.release();
    this.#members.clear();
  }

  /** Whether everything was listed once. It stays true from then on. */
  get isSynced(): boolean {
    return this.#isSynced;
  }

  /** A namespace that has just entered the view may still be loading. Default: any namespace. */
  isLoading(namespace?: string): boolean {
    return this.#holds(namespace).some(({ informer }) => !informer.isSynced);
  }

  /** The oldest trouble of any of the watches. */
  get problem(): Problem | undefined {
    const problems = this.informers().flatMap((informer) => informer.problem ?? []);
    return problems.toSorted((a, b) => a.since - b.since)[0];
  }

  get isServed(): boolean {
    return this.informers().every((informer) => informer.isServed);
  }

  /** How many lists and watches have failed. */
  get errors(): number {
    return this.#errors;
  }

  informers(): Informer[] {
    const holds = this.#holds(undefined);
    return [...holds, ...(this.#namespaces ? [this.#namespaces] : [])].map((hold) => hold.informer);
  }

  /** Whether objects of the namespace can be in this view at present. */
  covers(namespace: string | undefined): boolean {
    return this.#members.has(allNamespaces) || this.#members.has(namespace ?? allNamespaces);
  }

  /** What the watches have shown. */
  watched(): Entry[] {
    return this.#holds(undefined).flatMap(({ informer }) => [...informer.store.values()]);
  }

  /** Never older than this process's own writes, like `find`. */
  get(key: ObjectKey): Entry | undefined {
    const text = formatKey(key);
    for (const { informer } of this.#holds(key.namespace)) {
      const entry = informer.latest.get(text);
      if (entry !== undefined) return entry;
    }
    return undefined;
  }

  find(query: Query): Entry[] {
    return this.#holds(query.namespace).flatMap(({ informer }) => informer.latest.find(query));
  }

  #holds(namespace: string | undefined): readonly Hold[] {
    const everywhere = this.#members.get(allNamespaces);
    if (everywhere !== undefined) return everywhere;
    if (namespace !== undefined) return this.#members.get(namespace) ?? [];
    return [...this.#members.values()].flat();
  }

  #enter(namespace: string): void {
    const { names = [undefined], namespaces } = this.selection;
    if (namespaces?.includes(namespace) === false || this.#members.has(namespace)) return;
    const holds = names.map((name) => this.#acquire(namespace, name));
    this.#members.set(namespace, holds);
    // Somebody else's informer has its objects already. A new one announces them itself.
    for (const { informer } of this.#isSynced ? holds : []) {
      for (const current of informer.store.values()) {
        this.#forward({ previous: undefined, current, origin: "scope" });
      }
    }
  }

  #acquire(namespace: string, name: string | undefined): Hold {
    const { kind, labels, fields, metadataOnly } = this.selection;
    const named =
      name === undefined ? [] : [{ field: "metadata.name", isEqual: true, value: name }];
    const target = { kind, labels, metadataOnly, namespace: namespace || undefined };
    const hold: Hold = poolOf(this.#options.client).acquire(
      { ...target, fields: [...fields, ...named] },
      {
        distill: this.#options.distill,
        listener: {
          onChange: (change) => this.#forward(change),
          wantsChanges: () => this.#isSynced,
          onState: () => this.#onState(hold.informer),
        },
      },
    );
    return hold;
  }

  #leave(namespace: Entry): void {
    const holds = this.#members.get(namespace.name) ?? [];
    this.#members.delete(namespace.name);
    // A namespace goes only after its objects, although their watch may be slower to say so.
    const origin = namespace.isDeleting ? "watch" : "scope";
    for (const hold of holds) {
      hold.release();
      for (const previous of hold.informer.store.values()) {
        this.#forward({ previous, current: undefined, origin });
      }
    }
    this.#onState(undefined);
  }

  #forward(change: Change): boolean {
    return this.#isSynced && this.#options.listener.onChange(change);
  }

  #onState(changed: Informer | undefined): void {
    this.#isSynced ||= this.informers().every((informer) => informer.isSynced);
    if (changed?.problem !== undefined) this.#errors += 1;
    this.#options.listener.onState();
    this.#logProblem(changed?.problem ?? this.problem);
  }

  #logProblem(problem: Problem | undefined): void {
    const { logger, client } = this.#options;
    // A listener that gave up has told its user why.
    if (this.informers().length === 0 || client.connection.closed.aborted) return;
    const resource = resourceName(this.selection.kind);
    const before = this.#loggedProblem;
    if (problem === undefined) {
      this.#loggedProblem = "none";
      if (before !== "none") logger.info({ resource }, `Watching ${resource}`);
    } else if (problem.isDoubtful) {
      logger.debug({ resource }, `The watch of ${resource} was silent, and is opened anew`);
    } else if (!this.isServed && isApiError(problem.error, "KindNotServed")) {
      this.#loggedProblem = "unserved";
      if (before !== "unserved") logger.info({ resource }, `Waiting for the CRD of ${resource}`);
    } else {
      const admitted = this.#limiter.admit(isApiError(problem.error) ? problem.error.reason : "");
      if (admitted === undefined) return;
      this.#loggedProblem = "other";
      logger.warn(
        { resource, ...admitted },
        `The watch will be retried. ${messageOf(problem.error)}`,
      );
    }
  }
}
