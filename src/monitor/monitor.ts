import {
  backoffDelay,
  callAll,
  LogLimiter,
  messageOf,
  onAbort,
  retry,
  sharedAbortController,
  type Clock,
  type Logger,
  type Metrics,
} from "../base/index.ts";
import { selectionOf, type Entry, type Filter, type UsedView, type View } from "../cache/index.ts";
import { apiClientOf, isApiError, isTransient, type ApiClient } from "../client/index.ts";
import { clusterOf } from "../cluster/index.ts";
import type { FilterResult } from "../jq/index.ts";
import { isConfidential, resourceName, type Kind } from "../resource/index.ts";
import type { ValueFilter } from "./filter.ts";
import { monitorMetrics, type MonitorMetrics } from "./monitor-metrics.ts";
import { changeTypes } from "./options.ts";
import type { MonitorPlan } from "./plan.ts";
import { Projection } from "./projection.ts";
import type { Monitor, MonitorItem, MonitorOptions, MonitorStats, MonitorUpdate } from "./types.ts";

interface Host {
  readonly metrics: Metrics;
  /** The server has rejected the first list, as for a missing CRD or permission. The monitor goes on trying. */
  readonly onRejected?: (error: unknown) => void;
}

const requestBackoff = { initialMs: 200, maxMs: 10_000, jitter: 1 };

export class LiveMonitor implements Monitor {
  /** Set once the kind is known. */
  view: View | undefined;
  readonly #options: MonitorOptions;
  readonly #host: Host;
  readonly #client: ApiClient;
  readonly #clock: Clock;
  readonly #logger: Logger;
  readonly #limiter: LogLimiter;
  readonly #filter: ValueFilter | undefined;
  readonly #projection: Projection;
  readonly #metrics: MonitorMetrics;
  readonly #closing = sharedAbortController();
  #closed: Promise<void> | undefined;
  #filterErrors = 0;
  #requestErrors = 0;
  #hasSynced = false;
  #hasConsumer = false;

  constructor({ kind, options, filter, values, origins }: MonitorPlan, host: Host) {
    const { keepObjects = true, signal } = options;
    const { name = typeof kind === "string" ? kind : resourceName(kind) } = options;
    this.#options = options;
    this.#host = host;
    this.#client = apiClientOf(options.client);
    const { clock, logger, closed } = clusterOf(this.#client);
    this.#clock = clock;
    this.#logger = (options.logger ?? logger).child({ monitor: name });
    this.#limiter = new LogLimiter(this.#clock);
    this.#filter = values;
    this.#metrics = monitorMetrics(host.metrics, { monitor: name, stats: () => this.stats() });
    this.#projection = new Projection({
      entries: () => this.view?.watched() ?? [],
      evaluate: async (entries) =>
        keepObjects
          ? this.#evaluate(entries)
          : entries.map((entry) => entry.projected as FilterResult),
      stillExists: (entry, lookingUp) => this.#stillExists(entry, lookingUp),
      onSuppressed: ({ key }, why) =>
        this.#logger.debug({ key }, `The change is suppressed: ${why}`),
      clock,
      onProblem: (entry, problem) => this.#report(entry, problem),
      onFailure: (error) => this.#end(error),
      hasFilter: this.#filter !== undefined,
      origins,
      keepObjects,
      types: options.types ?? changeTypes,
      maxBacklog: options.maxBacklog ?? 10_000,
    });
    const stops = [
      onAbort(signal, () => this.#end()),
      onAbort(closed, () => this.#end(closed.reason)),
    ];
    onAbort(this.#closing.signal, callAll(stops));
    this.#start(kind, filter).catch((error: unknown) => this.#end(error));
  }

  get isReady(): boolean {
    return this.#projection.isReady;
  }

  /** Whether the consumer has yet to finish with a change that the cache has. */
  get isBusy(): boolean {
    return !this.#closing.signal.aborted && this.#projection.isBusy;
  }

  /** The size of the object that the last update keeps alive. */
  get lastUpdateBytes(): number {
    return this.#projection.outbox.takenBytes;
  }

  /** For a monitor whose kind was given as a value, which has its cache from the start. */
  cacheFor(user: string): UsedView {
    return { user, view: this.view!, isOptional: false, isBusy: () => this.isBusy };
  }

  snapshot(): MonitorItem[] {
    const items = this.#projection.snapshot();
    if (items !== undefined) return items;
    throw new Error("The monitor has not synced yet. Wait for its first update");
  }

  stats({ since }: { readonly since?: MonitorStats | undefined } = {}): MonitorStats {
    const { counts, size } = this.#projection;
    const totals = {
      ...counts,
      filterErrors: this.#filterErrors,
      watchErrors: (this.view?.errors ?? 0) + this.#requestErrors,
    };
    for (const name of Object.keys(totals) as (keyof typeof totals)[])
      totals[name] -= since?.[name] ?? 0;
    return { count: size, ...totals };
  }

  pause(): void {
    this.#projection.outbox.setPaused(true);
  }

  resume(): void {
    this.#projection.outbox.setPaused(false);
  }

  /** Ends it, and has the loop over its updates throw the error. */
  fail(error: unknown): void {
    this.#end(error);
  }

  async close(): Promise<void> {
    this.#end();
    await this.#closed;
  }

  [Symbol.asyncIterator](): AsyncIterator<MonitorUpdate> {
    if (this.#hasConsumer)
      throw new Error("A monitor has one consumer. Create another: they share the watch");
    this.#hasConsumer = true;
    const updates = this.#updates();
    return {
      next: () => updates.next(),
      // Closing first ends a `next` that is still waiting, behind which `return` would queue.
      return: () => this.close().then(() => updates.return(undefined)),
    };
  }

  async *#updates(): AsyncGenerator<MonitorUpdate> {
    for (;;) {
      const update = await this.#projection.outbox.take();
      if (update === undefined) return;
      const startedAt = this.#clock.now();
      yield update;
      this.#metrics.handled((this.#clock.now() - startedAt) / 1_000);
    }
  }

  async #start(named: Kind | string, filter: Filter): Promise<void> {
    const { keepObjects = true } = this.#options;
    const { signal } = this.#closing;
    const kind = typeof named === "string" ? await this.#resolve(named) : named;
    if (signal.aborted) return;
    const project = (entries: readonly Entry[]): Promise<unknown[]> =>
      this.#evaluate(entries).catch((error: unknown) => {
        this.#end(error);
        return [];
      });
    this.view = clusterOf(this.#client).view(selectionOf(kind, filter), {
      logger: this.#logger,
      project: keepObjects ? undefined : project,
      listener: {
        onChange: (change) => this.#projection.accept(change),
        onState: () => this.#onState(),
      },
    });
    this.view.start();
  }

  #onState(): void {
    if (this.#hasSynced || this.view === undefined) return;
    const error = this.view.problem?.error;
    const isRejected = isApiError(error) && !isTransient(error) && error.code !== 410;
    if (isRejected) this.#host.onRejected?.(error);
    if (this.#closing.signal.aborted) return;
    this.#hasSynced = this.view.isSynced;
    if (this.#hasSynced) this.#projection.rebuild();
  }

  async #evaluate(entries: readonly Entry[]): Promise<FilterResult[]> {
    if (this.#filter === undefined) return entries.map(() => ({ value: undefined }));
    const startedAt = this.#clock.now();
    const results = await this.#filter.evaluate(entries);
    const secondsEach = (this.#clock.now() - startedAt) / 1_000 / entries.length;
    for (let count = 0; count < entries.length; count++) this.#metrics.filtered(secondsEach);
    return results;
  }

  /** A watch calls an object deleted also when it has only left the selectors. */
  async #stillExists(
    { kind, namespace, name, uid, isDeleting }: Entry,
    signal: AbortSignal,
  ): Promise<boolean> {
    const { labels = [], fields = [] } = this.view?.selection ?? {};
    if (isDeleting || labels.length + fields.length === 0) return false;
    // A list, since that is the permission that a monitor is sure to have.
    const query = { namespace, fields: { "metadata.name": name }, metadataOnly: true };
    const lookUp = () => this.#client.list(kind, { ...query, signal });
    // Consumers clean up after a deletion, so a failed look-up must not be reported as one.
    const found = await this.#retrying(lookUp, {
      signal,
      isWorthIt: (error) => !isApiError(error, "KindNotServed"),
    }).catch(() => []);
    return found.some(({ metadata }) => metadata.uid === uid);
  }

  #resolve(name: string): Promise<Kind> {
    const options = { apiVersion: this.#options.apiVersion, signal: this.#closing.signal };
    return this.#retrying(() => this.#client.resolveKind(name, options), {
      signal: options.signal,
      isWorthIt: isTransient,
    });
  }

  #retrying<T>(
    request: () => Promise<T>,
    { signal, isWorthIt }: { signal: AbortSignal; isWorthIt: (error: unknown) => boolean },
  ): Promise<T> {
    const delayAfter = (error: unknown, failures: number): number | undefined => {
      if (!isWorthIt(error)) return undefined;
      this.#requestErrors += 1;
      const allowed = this.#limiter.allow("request");
      if (allowed) this.#logger.warn(allowed, `A request will be retried. ${messageOf(error)}`);
      return backoffDelay(failures, requestBackoff);
    };
    return retry(request, { clock: this.#clock, signal, delayAfter });
  }

  #report({ kind, key }: Entry, problem: string): void {
    this.#filterErrors += 1;
    // A filter that fails on everything must not flood the log.
    const allowed = this.#limiter.allow(String(this.#filterErrors % 20));
    if (allowed === undefined) return;
    const text = isConfidential(kind)
      ? "the error is withheld, as it may quote the Secret"
      : problem;
    this.#logger.error({ key, ...allowed }, `The filter failed on ${kind.kind} ${key}: ${text}`);
  }

  #end(error?: unknown): void {
    if (this.#closing.signal.aborted) return;
    this.#closing.abort();
    this.view?.stop();
    this.#metrics.stop();
    this.#projection.stop(error);
    this.#closed = this.#filter?.close();
  }
}
