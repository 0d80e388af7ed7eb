import {
  aborted,
  callAll,
  onAbort,
  settlesWithin,
  sharedAbortController,
  unlessAborted,
} from "../base/index.ts";
import { joinInspections, startedCheck, type Inspection } from "./inspection.ts";
import { defaultShutdownTimeoutMs } from "./options.ts";
import {
  stages,
  type Check,
  type Probe,
  type RunningService,
  type Service,
  type ServiceHost,
  type Stage,
} from "./service.ts";
import type { SharedResources } from "./shared-resources.ts";

/** How long work gets to notice that it has been aborted. */
const afterHaltMs = 1_000;

/**
 * One run of an operator. It starts the services stage by stage, and stops them in reverse. It
 * knows the stages, which service.ts lists, and no service by name. built-in.ts lists the services.
 */
export class Manager {
  readonly shared: SharedResources;
  readonly #services: readonly { readonly stage: Stage; readonly running: RunningService }[];
  readonly #stopping = sharedAbortController();
  readonly #halting = sharedAbortController();
  #phase: Inspection["phase"] = "starting";
  #stage: Stage | undefined;
  #failure: { error: unknown } | undefined;

  constructor(services: readonly Service[], shared: SharedResources) {
    this.shared = shared;
    const host: ServiceHost = {
      ...shared,
      stopping: this.#stopping.signal,
      halted: this.#halting.signal,
      fail: this.#fail,
      halt: (error) => (this.#fail(error), this.#halting.abort(error)),
      checks: (probe) => this.#checks(probe),
      inspect: () => this.inspect(),
    };
    this.#services = services.map((each) => ({ stage: each.stage, running: each.create(host) }));
  }

  /** Resolves when the signal has fired and all has stopped. Rejects with the first failure. */
  async run(signal: AbortSignal | undefined): Promise<void> {
    const { closed } = this.shared.cluster;
    const stopListening = callAll([
      onAbort(signal, () => this.#stopping.abort()),
      onAbort(closed, () => this.#stopping.signal.aborted || this.#fail(closed.reason)),
    ]);
    await this.#start();
    await aborted(this.#stopping.signal);
    await this.#stop();
    stopListening();
    if (this.#failure !== undefined) throw this.#failure.error;
  }

  inspect(): Inspection {
    const readiness = this.#checks("readiness");
    const isReady = readiness.every(({ problem }) => problem === undefined);
    const parts = this.#services.map(({ running }) => running.inspect?.() ?? {});
    return joinInspections(this.#phase, [{ isReady, readiness }, ...parts]);
  }

  #checks(probe: Probe): Check[] {
    const needsCaches = probe === "readiness" && this.shared.converted.size === 0;
    const isServing = this.#phase === "starting" && this.#stage === "caches" && !needsCaches;
    const own = probe === "liveness" ? [] : [startedCheck(isServing ? "standby" : this.#phase)];
    return [...own, ...this.#services.flatMap(({ running }) => running.checks?.(probe) ?? [])];
  }

  #inStage(wanted: Stage): RunningService[] {
    return this.#services.filter(({ stage }) => stage === wanted).map(({ running }) => running);
  }

  /** A stage's services are started in their order without waiting, and then all are awaited. */
  async #start(): Promise<void> {
    for (const stage of stages) {
      if (this.#stopping.signal.aborted) return;
      this.#stage = stage;
      if (stage === "replica") this.#phase = "standby";
      if (stage === "leader") this.#phase = "running";
      const starts = this.#inStage(stage).map(async (service) => service.start?.());
      await Promise.all(starts.map((start) => start.catch(this.#fail)));
    }
    this.shared.logger.info({ ...this.inspect().ports }, "The operator has started");
  }

  /** Work is drained first. Then the other services stop one by one, the last to start first. */
  async #stop(): Promise<void> {
    this.#phase = "stopping";
    const isDrained = await this.#drain();
    for (const stage of ["caches", "settings", "servers"] as const) {
      for (const service of this.#inStage(stage).toReversed())
        await this.#stopService(service, isDrained);
    }
    this.#phase = "stopped";
  }

  /**
   * Lets the leader's work finish, and then the replica's, which the leader's may be using. Both
   * share one deadline, at which whatever still runs is aborted. Returns whether all had finished.
   */
  async #drain(): Promise<boolean> {
    const { clock, logger, options } = this.shared;
    const { shutdownTimeoutMs: timeoutMs = defaultShutdownTimeoutMs } = options;
    const { signal } = this.#halting;
    const stopAll = (stage: Stage): Promise<unknown> =>
      Promise.all(this.#inStage(stage).map((each) => this.#stopService(each, false)));
    const leaderWork = stopAll("leader");
    const replicaWork = unlessAborted(leaderWork, signal).then(() => stopAll("replica"));
    const allWork = Promise.all([leaderWork, replicaWork]);
    const isDrained = await settlesWithin(allWork, { timeoutMs, clock, signal });
    if (!isDrained && !signal.aborted) {
      logger.warn(
        `Work still running after ${timeoutMs} ms is aborted, and any Lease is left to expire`,
      );
    }
    this.#halting.abort(new Error("The operator has stopped"));
    await settlesWithin(allWork, { timeoutMs: afterHaltMs, clock });
    return isDrained;
  }

  /** One service that fails to stop must not keep the others running. */
  async #stopService(service: RunningService, isDrained: boolean): Promise<void> {
    try {
      await service.stop?.({ isDrained });
    } catch (error) {
      this.#failure ??= { error };
    }
  }

  readonly #fail = (error: unknown): void => {
    // Work that fails because it was aborted at the deadline is no failure of the operator.
    if (!this.#halting.signal.aborted) this.#failure ??= { error };
    this.#stopping.abort();
  };
}
