import { deferred, ignore, onAbort, settlesWithin, type Signal } from "../base/index.ts";
import { classOf, isApiError, isTransient } from "../client/index.ts";
import type { Cluster } from "../cluster/index.ts";
import {
  isAnyKind,
  PostponedError,
  resourceName,
  RetryableError,
  type Kind,
  type KindName,
} from "../resource/index.ts";
import type { LiveSource, SourceSet } from "./source-set.ts";
import type { DeclaredSource } from "./source.ts";

interface Options {
  /** The item of `owns` or `reads` whose filter applies. */
  readonly declared: DeclaredSource;
  readonly sources: SourceSet;
  readonly cluster: Cluster;
  /** Runs the keys again. */
  readonly onUsable: (keys: readonly string[]) => void;
  readonly onUnresolved: () => void;
}

/** Counted from the start of the watch, so that a slow kind holds each worker once and not for each key. */
const waitInRunMs = 1_000;
/** A cache that takes longer than this to sync fails the keys that need it. */
const slowAfterMs = 10_000;

/** The cache of one kind that runs have asked for, from the search for the kind until the last key lets go. */
export class KindWatch {
  readonly holders = new Set<string>();
  source: LiveSource | undefined;
  readonly name: KindName;
  readonly #options: Options;
  /** The keys that have found it unusable. */
  readonly #waiters = new Set<string>();
  #startedAt: number;
  #changed = deferred();
  #release: () => void = ignore;
  /** Why there is no source: discovery has failed, or the server does not serve the kind. */
  #unresolved: unknown;
  #isClosed = false;

  constructor({ apiVersion, kind }: KindName, options: Options) {
    this.name = { apiVersion, kind };
    this.#options = options;
    this.#startedAt = options.cluster.clock.now();
  }

  get isOfChildren(): boolean {
    return this.#options.declared.role === "owns";
  }

  get isUsable(): boolean {
    const view = this.source?.view;
    const isRefused = isApiError(view?.problem?.error, "Forbidden", "BadResponse");
    const isServed = view?.isServed || this.#options.declared.isOptional;
    return view !== undefined && view.isSynced && !view.isHandingOver && !isRefused && isServed;
  }

  get isUnresolved(): boolean {
    return this.source === undefined && this.#unresolved !== undefined;
  }

  /** It is neither usable nor failing yet. */
  get isLoading(): boolean {
    return !this.isUsable && this.#failure() === undefined;
  }

  /** Looks for the kind through discovery. It never rejects. */
  async resolve(): Promise<void> {
    const { kind: name, apiVersion } = this.name;
    try {
      const kind = await this.#options.cluster.discovery.resolve(name, apiVersion);
      // Discovery also takes plurals and short names, and a manifest does not.
      if (kind.kind === name) return this.open(kind);
      this.#setUnresolved(new TypeError(`Its name is ${kind.kind}`));
    } catch (error) {
      this.#setUnresolved(error);
    }
  }

  open(kind: Kind): void {
    if (this.source !== undefined || this.#isClosed) return;
    const { declared, sources, cluster } = this.#options;
    const { source, release } = sources.acquire({ ...declared, kind });
    this.source = source;
    this.#release = release;
    this.#startedAt = cluster.clock.now();
    this.update();
  }

  /** Call when the state of its cache may have changed. */
  update(): void {
    const { view } = this.source ?? {};
    if (view === undefined) return;
    // A CRD can come back with another plural or scope, so the kind is looked for anew.
    if (!view.isServed && isAnyKind(this.#options.declared.kind))
      return this.#lose(view.problem?.error);
    if (!this.isLoading) this.#tell();
    if (!this.isUsable) return;
    this.#unresolved = undefined;
    const keys = [...this.#waiters];
    this.#waiters.clear();
    this.#options.onUsable(keys);
  }

  /** Waits a moment at most. After a rejection, the key runs again when the cache is usable. */
  async ready(key: string, signal: Signal): Promise<LiveSource> {
    const { clock } = this.#options.cluster;
    // A run that waits for another cluster gives its worker back, so it can wait longer.
    const waitMs = this.#options.declared.fleet ? slowAfterMs : waitInRunMs;
    const timeoutMs = this.#startedAt + waitMs - clock.now();
    if (this.isLoading && timeoutMs > 0) {
      const waiting = deferred();
      const stopListening = onAbort(signal, waiting.resolve);
      await settlesWithin(Promise.race([this.#changed.promise, waiting.promise]), {
        timeoutMs,
        clock,
      });
      stopListening();
      signal.throwIfAborted();
    }
    if (this.isUsable) return this.source!;
    if (this.holders.has(key)) this.#waiters.add(key);
    const loading = { reason: "KindLoading", retryAfterMs: waitInRunMs };
    throw this.#failure() ?? new PostponedError(`The cache of ${this.#text} is loading`, loading);
  }

  forget(key: string): void {
    this.holders.delete(key);
    this.#waiters.delete(key);
  }

  close(): void {
    this.#isClosed = true;
    this.source = undefined;
    this.#release();
    this.#tell();
  }

  get #text(): string {
    return `${this.name.kind} of ${this.name.apiVersion}`;
  }

  #failure(): RetryableError | undefined {
    const { source } = this;
    const cause = source ? source.view.problem?.error : this.#unresolved;
    const fail = (reason: string, message: string): RetryableError =>
      new RetryableError(message, { reason, cause });
    if (
      cause instanceof TypeError ||
      (!source?.view.isServed && isApiError(cause, "KindNotServed"))
    )
      return fail(
        "KindNotServed",
        `The server does not serve ${this.#text}. Check its apiVersion and kind, or install its CRD`,
      );
    if (source && isApiError(cause, "Forbidden"))
      return fail(
        "KindForbidden",
        `The operator may not list and watch ${resourceName(source.kind)}. Declare that in its permissions`,
      );
    const isPassing =
      cause === undefined ||
      (isTransient(cause) && !isApiError(cause, "BadResponse")) ||
      isApiError(cause, "KindNotServed");
    const ageMs = this.#options.cluster.clock.now() - this.#startedAt;
    if (isPassing && ageMs < slowAfterMs) return undefined;
    const why = cause === undefined ? `it takes over ${slowAfterMs / 1_000} s` : classOf(cause);
    return fail("KindUnavailable", `${this.#text} cannot be listed (${why})`);
  }

  #lose(error: unknown): void {
    this.source = undefined;
    this.#release();
    this.#setUnresolved(error);
  }

  #setUnresolved(error: unknown): void {
    if (this.source !== undefined || this.#isClosed) return;
    this.#unresolved = error;
    this.#tell();
    this.#options.onUnresolved();
  }

  #tell(): void {
    this.#changed.resolve();
    this.#changed = deferred();
  }
}
