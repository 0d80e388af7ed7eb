import {
  LogLimiter,
  messageOf,
  SetMap,
  sharedAbortController,
  withJitter,
  type Clock,
  type Logger,
  type Metrics,
  type Timer,
} from "../base/index.ts";
import { poolOf, View, type Change } from "../cache/index.ts";
import type { ApiClient } from "../client/index.ts";
import type { EventRecorder } from "../events/index.ts";
import type { Attempt, Priority, WorkOutcome } from "../queue/index.ts";
import { parseKey, type KubeObject } from "../resource/index.ts";
import type { Trigger } from "./context.ts";
import { selectionFor, type Declaration, type DeclaredSource } from "./declaration.ts";
import { finalizerFor } from "./finalizer.ts";
import type { KeyState } from "./key-state.ts";
import type { LiveSource } from "./reads.ts";
import { Router } from "./router.ts";
import { Runner, type Failure, type RunTracer } from "./runner.ts";
import { Scheduler } from "./scheduler.ts";
import { ControllerMetrics, type Stat, type StatsReporter } from "./stats.ts";
import { Strays } from "./strays.ts";
import { Tracker } from "./tracker.ts";

/** What the operator provides. */
export interface ControllerHost {
  readonly client: ApiClient;
  readonly fieldManager: string;
  readonly namespaces: readonly string[] | undefined;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly recorder: EventRecorder;
  readonly metrics: Metrics;
  readonly stats: StatsReporter | undefined;
  readonly tracer: RunTracer;
  /** Fires on lost leadership and at the shutdown deadline. */
  readonly signal: AbortSignal;
  readonly beforeWrite: () => void;
  /** Another replica may have been working until this one began. */
  readonly isElected: boolean;
  /** The state of one of the caches has changed. */
  readonly onState: () => void;
}

export interface ControllerInspection {
  readonly name: string;
  /** `waiting` for a cache or a CRD; on `standby` until this replica leads. */
  readonly state: "waiting" | "standby" | "running" | "stopped";
  /** Keys that wait for a worker. */
  readonly queueDepth: number;
  readonly running: readonly { readonly key: string; readonly forMs: number }[];
  /** Keys whose last run failed. `error` is its class, never its text. */
  readonly failing: readonly (Failure & { readonly key: string })[];
  readonly lastError: string | undefined;
  /** Entries in its bookkeeping: keys, delays and tracked reads. It is 0 when no object is left. */
  readonly stateSize: number;
}

/** A controller at work: its caches, its queue and its runs. */
export class Controller {
  readonly declaration: Declaration;
  readonly sources: readonly LiveSource[];
  readonly #host: ControllerHost;
  readonly #primary: View;
  readonly #scheduler: Scheduler;
  readonly #tracker: Tracker;
  readonly #router: Router;
  readonly #runner: Runner;
  readonly #metrics: ControllerMetrics;
  readonly #strays: Strays | undefined;
  readonly #limiter: LogLimiter;
  readonly #stopping = sharedAbortController();
  readonly #settingsReaders = new SetMap<object, string>();
  readonly #usedSettings = new Set<object>();
  #phase: "standby" | "starting" | "started" = "standby";
  #resyncTimer: Timer | undefined;

  constructor(declaration: Declaration, host: ControllerHost) {
    const { name: controller, concurrency, backoff, resyncMs } = declaration;
    const { clock, logger, fieldManager, signal, beforeWrite } = host;
    this.declaration = declaration;
    this.#host = host;
    this.#limiter = new LogLimiter(clock);
    this.sources = declaration.sources.map((source) => ({ ...source, view: this.#viewOf(source) }));
    this.#primary = this.sources[0]!.view;
    const { finalizer: given } = declaration.options;
    const finalizer = given && finalizerFor(given.name, this.#primary.selection);
    this.#strays =
      finalizer?.stamp &&
      new Strays(this.#primary, { ...host, finalizer, signal: this.#stopping.signal });
    const tracker = (this.#tracker = new Tracker({ clock, leaseMs: 3 * resyncMs || Infinity }));
    const scheduler = (this.#scheduler = new Scheduler({
      clock,
      concurrency,
      backoff,
      work: (key, run) => this.#work(key, run),
      onAdd: () => this.#metrics.added(1),
    }));
    this.#metrics = new ControllerMetrics(host.metrics, {
      controller,
      concurrency,
      queue: scheduler.queue,
    });
    this.#runner = new Runner({
      ...host,
      declaration,
      finalizer,
      tracker,
      onStatusError: (error) => this.#warn("The status of a failed run was not written", error),
      sources: this.sources,
      client: host.client.with({ fieldManager, signal, beforeWrite, writes: poolOf(host.client) }),
      metrics: this.#metrics,
      report: (stat) => this.#report(stat),
      queueDepth: () => this.#queueDepth,
      useSettings: (settings, key) => {
        this.#usedSettings.add(settings);
        this.#settingsReaders.add(settings, key);
      },
    });
    const supersede = (key: string): void => this.#runner.supersede(key);
    this.#router = new Router({ declaration, scheduler, tracker, logger, clock, supersede });
  }

  startCaches(): void {
    for (const { view } of this.sources) view.start();
  }

  /** Reconciles everything as soon as the caches allow, and follows changes from then on. */
  startWork(): void {
    this.#phase = "starting";
    this.#onState();
  }

  /** Takes no new keys. Resolves when the runs in progress have ended. */
  stopWork(): Promise<void> {
    this.#stopping.abort();
    this.#resyncTimer?.cancel();
    return this.#scheduler.queue.stop();
  }

  stopCaches(): void {
    for (const { view } of this.sources) view.stop();
    this.#metrics.stop();
  }

  /** Before the start there is nothing to do: every object is reconciled then. */
  enqueue(key: string, type: Trigger["type"], priority: Priority = "high"): void {
    if (this.#isFollowing) this.#scheduler.request(key, { trigger: { type }, priority });
  }

  settingsChanged(settings: object): void {
    for (const key of this.#settingsReaders.get(settings) ?? [])
      this.enqueue(key, "settings", "low");
  }

  inspect(): ControllerInspection {
    const working = this.#phase === "standby" ? "standby" : "running";
    return {
      name: this.declaration.name,
      state: this.#stopping.signal.aborted ? "stopped" : this.#hasCaches ? working : "waiting",
      queueDepth: this.#queueDepth,
      running: this.#scheduler.queue.running(),
      failing: [...this.#runner.failing].map(([key, failure]) => ({ key, ...failure })),
      lastError: this.#runner.lastError,
      stateSize: this.#scheduler.size + this.#tracker.size + this.#settingsReaders.size,
    };
  }

  get #queueDepth(): number {
    const { high, low } = this.#scheduler.queue.depth;
    return high + low;
  }

  get #isFollowing(): boolean {
    return this.#phase === "started" && !this.#stopping.signal.aborted;
  }

  get #hasCaches(): boolean {
    return this.sources.every(
      ({ view, isOptional }) => view.isSynced && (isOptional || view.isServed),
    );
  }

  #viewOf(source: DeclaredSource): View {
    const { client, logger, namespaces } = this.#host;
    const onChange = (change: Change): boolean =>
      this.#isFollowing && this.#router.route(source, change);
    const listener = { onChange, onState: () => this.#onState() };
    return new View(selectionFor(source, namespaces), { client, logger, listener });
  }

  #onState(): void {
    this.#scheduler.queue.setPaused(!this.#hasCaches);
    if (this.#phase === "starting" && this.#hasCaches && !this.#stopping.signal.aborted) {
      this.#phase = "started";
      this.#runAll("start");
    }
    this.#host.onState();
  }

  #runAll(type: "start" | "resync"): void {
    const { resyncMs } = this.declaration;
    for (const { key } of this.#primary.watched()) this.enqueue(key, type, "low");
    void this.#strays?.search((key) => this.enqueue(key, type, "low"));
    if (resyncMs === 0) return;
    this.#resyncTimer = this.#host.clock.after(withJitter(0.9 * resyncMs, 2 / 9), () =>
      this.#runAll("resync"),
    );
  }

  async #work(key: string, run: Attempt & { state: KeyState }): Promise<WorkOutcome | "gone"> {
    const { state } = run;
    let object: KubeObject | "returning" | undefined;
    let isInScope: boolean;
    try {
      object = this.#primary.get(parseKey(key))?.read();
      isInScope = object !== undefined;
      if (!state.hasReleasedFinalizer) object ??= await this.#strays?.at(key, state.uid);
    } catch (error) {
      if (!this.#stopping.signal.aborted) this.#warn("Reading an object will be retried", error);
      return { type: "retry" };
    }
    // It may leave again before the cache has seen it, and then nothing would say so.
    if (object === "returning") return { type: "retry" };
    if (object !== undefined) {
      state.focusOn(object.metadata.uid);
      const outcome = await this.#runner.run(
        { key, object, isInScope, state, triggers: state.takeTriggers() },
        run,
      );
      if (isInScope || outcome.type === "retry" || outcome.againAfterMs !== undefined)
        return outcome;
    }
    this.#tracker.keepOnly(key);
    this.#runner.failing.delete(key);
    for (const settings of this.#usedSettings) this.#settingsReaders.delete(settings, key);
    return "gone";
  }

  #report(stat: Stat): void {
    this.#metrics.report(stat);
    try {
      this.#host.stats?.report(stat);
    } catch (error) {
      this.#warn("The stats reporter failed", error);
    }
  }

  #warn(message: string, error: unknown): void {
    const admitted = this.#limiter.admit(message);
    if (admitted) this.#host.logger.warn(admitted, `${message}. ${messageOf(error)}`);
  }
}
