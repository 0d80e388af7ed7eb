import {
  deferred,
  ignore,
  LogLimiter,
  messageOf,
  onAbort,
  RecentMap,
  retryAfterOf,
  unlessAborted,
  type Timer,
} from "../base/index.ts";
import type { Change, View } from "../cache/index.ts";
import { UnlistedChildren, type ExternalEntry } from "../children/index.ts";
import type { Sites } from "../fleet/index.ts";
import { Workers, type KeySet, type Priority } from "../queue/index.ts";
import { KindWatches, SourceSet, type DeclaredSource, type Sources } from "../reads/index.ts";
import { appliedAnnotation, kindId } from "../resource/index.ts";
import { Flow } from "../transport/index.ts";
import { callMetrics } from "./call-metrics.ts";
import type { Trigger } from "./context.ts";
import type { Declaration } from "./declaration.ts";
import { finalizersOf } from "./finalizing/finalizer.ts";
import { Subjects, type Subject } from "./finalizing/subjects.ts";
import type { ControllerHost, ControllerInspection } from "./host.ts";
import type { KeyFailure, KeyRecord } from "./keys/key-record.ts";
import { KeyStates } from "./keys/key-states.ts";
import { Router } from "./keys/router.ts";
import { Scheduler, type Attempt, type RunOutcome } from "./keys/scheduler.ts";
import { startDelayOf } from "./keys/spread.ts";
import { Sweeps } from "./keys/sweeps.ts";
import { Takeovers } from "./keys/takeover.ts";
import { Tracker } from "./keys/tracker.ts";
import { inCluster } from "./notes.ts";
import { Runner } from "./run/runner.ts";
import { sitesFor } from "./sites.ts";
import { ControllerMetrics, type Stat } from "./stats.ts";

/** Runs that wait for a slow cluster without a worker, beyond those that have one. */
const maxUnattended = 256;

/**
 * A controller at work. A change in one of its caches goes to the `Router`, which names the keys
 * that it concerns. The `Scheduler` queues those that this replica owns, and the `Runner` runs them.
 */
export class Controller {
  readonly declaration: Declaration;
  /** Its name, and for one with `in` also its cluster's. */
  readonly id: string;
  readonly sources: SourceSet;
  readonly sites: Sites;
  readonly keys: KeyStates;
  readonly #host: ControllerHost;
  readonly #primary: View;
  readonly #kindWatches: KindWatches | undefined;
  readonly #scheduler: Scheduler;
  readonly #takeovers: Takeovers;
  readonly #sweeps: Sweeps;
  readonly #tracker: Tracker;
  readonly #router: Router;
  readonly #runner: Runner;
  readonly #metrics: ControllerMetrics;
  readonly #subjects: Subjects;
  readonly #limiter: LogLimiter;
  readonly #warned = new Set<string>();
  readonly #cachesTried = deferred();
  /** Changes are followed from when all caches have synced and every object has been queued once. */
  #isFollowing = false;
  #resyncTimer: Timer | undefined;
  #unsubscribe: () => void = ignore;

  constructor(declaration: Declaration, host: ControllerHost) {
    const { name: controller, concurrency, backoff, resyncMs } = declaration;
    const { cluster, ownership, clock, logger, fieldManager, instance } = host;
    this.declaration = declaration;
    this.id = inCluster(controller, instance?.member.name);
    this.#host = host;
    this.#limiter = new LogLimiter(clock);
    this.#sweeps = new Sweeps(host.stopping);
    const onChange = (source: DeclaredSource, change: Change): void => {
      if (this.#isFollowing && ownership.ownsAny) this.#router.route(source, change);
    };
    const caching = { ...host, user: controller, onChange };
    this.sources = new SourceSet(cluster, { ...caching, onState: () => this.#onState() });
    const onUsable = (keys: readonly string[]): void => {
      for (const key of keys) this.enqueue(key, "requeue");
    };
    const kindWatches =
      declaration.anyKinds.length > 0
        ? new KindWatches(cluster, { ...caching, onUsable })
        : undefined;
    this.#kindWatches = kindWatches;
    const [primary] = declaration.sources.map((source) => this.sources.acquire(source));
    this.#primary = primary!.source.view;
    const finalizers = finalizersOf(declaration, {
      fieldManager,
      selection: this.#primary.selection,
    });
    const finalizer = finalizers.wanted;
    this.#subjects = new Subjects(this.#primary, { ...host, finalizers, signal: host.stopping });
    const tracker = new Tracker({ clock, leaseMs: 3 * resyncMs || Infinity });
    this.#tracker = tracker;
    this.#takeovers = new Takeovers(ownership, () => {
      this.sites.catchUp(host.stopping);
      return Promise.all([
        kindWatches?.catchUp(host.stopping),
        ...this.sources.all.map(({ view }) => view.catchUp(host.stopping)),
      ]);
    });
    const reachesOut = instance === undefined && host.fleets.all().length > 0;
    const scheduler = new Scheduler({
      clock,
      concurrency: concurrency + (reachesOut ? maxUnattended : 0),
      workers: reachesOut ? new Workers(concurrency) : instance?.workers,
      backoff: { ...backoff, random: cluster.random },
      ownership: this.#takeovers,
      tracker,
      work: (record, attempt) => this.#work(record, attempt),
      onError: (error) => this.#warn("A run could not be completed, and will be retried", error),
      onAdd: () => this.#metrics.added(1),
      onDrop: (key) => {
        host.history.forget(key);
        kindWatches?.release(key);
        this.sites.release(key);
      },
    });
    this.#scheduler = scheduler;
    const { queue } = scheduler;
    this.keys = new KeyStates(scheduler, { id: this.id, ownership, clock, history: host.history });
    this.#metrics =
      instance?.metrics ?? new ControllerMetrics(host.metrics, { controller, concurrency, queue });
    this.#router = new Router({ declaration, finalizer, scheduler, tracker, logger, clock });
    const isFollowing = (): boolean => this.#isFollowing && ownership.ownsAny;
    this.sites = sitesFor(host, { declaration, router: this.#router, scheduler, isFollowing });
    const annotation = appliedAnnotation(fieldManager);
    const client = host.client.with({
      fieldManager,
      signal: host.halted,
      writes: cluster.informers,
    });
    this.#runner = new Runner({
      ...host,
      declaration,
      finalizers,
      kindWatches,
      sites: this.sites,
      member: instance?.member,
      releaseWorker: (key) => queue.releaseWorker(key),
      tracker,
      annotation,
      unlisted: new UnlistedChildren({ cluster, client, sources: this.sources, annotation }),
      measureCall: callMetrics(host.metrics, { controller, clock }),
      hasUnseenChange: (since) => this.#sweeps.isStarting || scheduler.hasUnseenChange(since),
      fieldSets: new RecentMap(64),
      flow: new Flow(),
      warn: (message, error) => this.#warn(message, error),
      warnOnce: (message) => this.#warnOnce(message),
      sources: this.sources,
      client,
      metrics: this.#metrics,
      report: (stat) => this.#report(stat),
      queueDepth: () => this.#queueDepth,
    });
  }

  /**
   * Starts the caches. Keys run once the caches have synced and this replica owns them. Resolves
   * when each cache has synced or failed once, so that one which cannot sync holds back only this
   * controller.
   */
  start(): Promise<void> {
    const { ownership, stopping, halted } = this.#host;
    this.#unsubscribe = ownership.subscribe({
      onWon: (keys) =>
        this.#takeovers.begin(keys, () =>
          this.#isFollowing ? this.#runAll("start", keys) : this.#onState(),
        ),
      onLost: (keys, reason) => this.#scheduler.release(keys, reason),
    });
    onAbort(stopping, () => {
      this.#resyncTimer?.cancel();
      void this.#scheduler.queue.stop();
      this.#cachesTried.resolve();
    });
    onAbort(halted, () => void this.#scheduler.release(() => true, halted.reason));
    this.sources.start();
    return this.#cachesTried.promise;
  }

  /** Call once `stopping` has fired. It waits for the runs in progress, unless they have been aborted. */
  async stop(): Promise<void> {
    await unlessAborted(this.#scheduler.queue.stop(), this.#host.halted);
    this.#unsubscribe();
    this.sources.stop();
    this.#kindWatches?.stop();
    this.sites.stop();
    if (this.#host.instance === undefined) this.#metrics.stop();
  }

  /** Once `stopping` has fired, it resolves when all runs have ended, however long that takes. */
  drained(): Promise<void> {
    return this.#scheduler.queue.stop();
  }

  get queue(): Pick<Scheduler["queue"], "depth" | "running"> {
    return this.#scheduler.queue;
  }

  /** For a change that any key may depend on. */
  runAll(): void {
    if (this.#isFollowing) this.#runAll("resync");
  }

  /** Before the start there is nothing to do: every object is reconciled then. */
  enqueue(key: string, type: Trigger["type"], priority: Priority = "high"): void {
    if (this.#isFollowing) this.#scheduler.request(key, { trigger: { type }, priority });
  }

  /** The declared caches, and with `anyKind` those that the key holds. */
  sourcesOf(key: string): Sources {
    const all = [...this.sources.all, ...(this.#kindWatches?.sourcesOf(key) ?? [])];
    return { all, ofKind: (kind) => all.filter((source) => kindId(source.kind) === kindId(kind)) };
  }

  /** The key's children in other systems, as its last run has left them. */
  externalsOf(key: string): readonly ExternalEntry[] {
    return this.#scheduler.find(key)?.inventory?.data.externals ?? [];
  }

  settingsChanged(changed: object): void {
    for (const { key, settings } of this.#scheduler.records()) {
      if (settings?.has(changed)) this.enqueue(key, "settings", "low");
    }
  }

  inspect(): ControllerInspection {
    const { ownership, stopping } = this.#host;
    const working = ownership.ownsAny ? "running" : "standby";
    const isWaiting = !this.sources.isUsable || this.#takeovers.isPending;
    const failing: (KeyFailure & { key: string })[] = [];
    for (const { key, failure } of this.#scheduler.records()) {
      if (failure === undefined) continue;
      const { error, failures, isTerminal } = failure;
      failing.push({ key, error, failures, isTerminal });
    }
    return {
      name: this.declaration.name,
      state: stopping.aborted ? "stopped" : isWaiting ? "waiting" : working,
      queueDepth: this.#queueDepth + this.#router.backlog,
      running: this.#scheduler.queue.running(),
      failing,
      lastError: this.#runner.lastError,
      stateSize:
        this.#scheduler.size +
        this.#tracker.size +
        this.sites.size +
        (this.#kindWatches?.size ?? 0),
    };
  }

  /** Whether it has yet to queue keys, because its caches are not ready or changes wait to be routed. */
  get isPreparing(): boolean {
    const { ownsAny } = this.#host.ownership;
    const isSearching = this.#subjects.outOfScope?.isSearching ?? false;
    // Such a cluster may lack the CRD or the rights for good.
    if (this.#host.instance && this.sources.all.some(({ view }) => view.problem)) return false;
    return (
      !this.sources.isUsable ||
      this.#takeovers.isPending ||
      this.#router.backlog + this.#sweeps.backlog > 0 ||
      isSearching ||
      this.sites.isLoading ||
      (this.#kindWatches?.isLoading ?? false) ||
      (ownsAny && !this.#isFollowing)
    );
  }

  get #queueDepth(): number {
    const { high, low } = this.#scheduler.queue.depth;
    return high + low + this.#sweeps.backlog;
  }

  #onState(): void {
    const { ownership, stopping } = this.#host;
    const hasCaches = this.sources.isUsable;
    this.#scheduler.queue.setPaused(!hasCaches);
    if (this.sources.all.every(({ view }) => view.isSynced || view.problem)) {
      this.#cachesTried.resolve();
    }
    const mayRun = hasCaches && ownership.ownsAny && !this.#takeovers.isPending;
    if (this.#isFollowing || !mayRun || stopping.aborted) return;
    this.#isFollowing = true;
    this.#runAll("start");
    this.#scheduleResync();
  }

  #runAll(type: "start" | "resync", keys: KeySet = () => true): void {
    const { declaration } = this;
    const trigger = Object.freeze({ type });
    void this.#sweeps[type]({
      entries: () => this.#primary.watched().filter(({ key }) => keys(key)),
      queue: (entry, count) => {
        const delayMs = startDelayOf(entry, { declaration, keys: count });
        this.#scheduler.request(entry.key, { trigger, priority: "low", delayMs });
      },
    });
    this.#subjects.outOfScope?.search((key) => {
      const record = this.#scheduler.record(key);
      if (record !== undefined) record.mayBeOutOfScope = true;
      this.enqueue(key, type, "low");
    });
  }

  #scheduleResync(): void {
    const { resyncMs } = this.declaration;
    if (resyncMs === 0) return;
    const { clock, cluster } = this.#host;
    this.#resyncTimer = clock.after(resyncMs * (0.9 + 0.2 * cluster.random()), () => {
      this.#runAll("resync");
      this.#scheduleResync();
    });
  }

  async #work(record: KeyRecord, attempt: Attempt): Promise<RunOutcome> {
    let found: Subject | "returning" | undefined;
    try {
      // The cache has the object nearly always, and then nothing needs to be awaited.
      found = this.#subjects.cached(record) ?? (await this.#subjects.lookUp(record));
    } catch (error) {
      record.notBefore = this.#host.clock.now() + retryAfterOf(error);
      if (!this.#host.stopping.aborted) this.#warn("Reading an object will be retried", error);
      return { type: "retry" };
    }
    // The object is back in scope, and the cache has not seen that yet. It may leave again before
    // the cache does, and then no watch event would run the key. So we look again later.
    if (found === "returning") return { type: "retry" };
    if (found === undefined) return { type: "gone" };

    const { object, presence } = found;
    let failed: Subject["failed"];
    try {
      // An object that is being deleted may still have our finalizer, from when it passed.
      const isAsked = presence === "in-scope" && object.metadata.deletionTimestamp === undefined;
      const { options } = this.declaration;
      if (isAsked && options.when && !options.when(object)) return { type: "gone" };
    } catch (error) {
      failed = { error };
    }
    if (record.uid !== object.metadata.uid) this.#host.history.forget(record.key);
    record.setObject(object.metadata.uid);
    const job = { object, presence, failed, record, triggers: record.takeTriggers() };
    const outcome = await this.#runner.run(job, attempt);
    const isFinished = outcome.type === "done" && outcome.againAfterMs === undefined;
    if (!isFinished || presence === "in-scope") return outcome;
    if (presence === "out-of-scope") return { type: "gone" };
    // A new object may have the vanished one's name, and has waited for this clean-up.
    record.vanished = undefined;
    return { type: "done", againAfterMs: 0 };
  }

  #report(stat: Stat): void {
    this.#metrics.report(stat);
    const onError = (error: unknown): void => this.#warn("The stats reporter failed", error);
    try {
      const result: unknown = this.#host.stats?.report(stat);
      if (result instanceof Promise) result.catch(onError);
    } catch (error) {
      onError(error);
    }
  }

  #warnOnce(message: string): void {
    if (!this.#warned.has(message)) this.#host.logger.warn(message);
    this.#warned.add(message);
  }

  #warn(message: string, error?: unknown): void {
    const allowed = this.#limiter.allow(message);
    if (allowed)
      this.#host.logger.warn(
        allowed,
        error === undefined ? message : `${message}. ${messageOf(error)}`,
      );
  }
}
