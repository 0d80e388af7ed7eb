import {
  aborted,
  deferred,
  onAbort,
  settlesWithin,
  sharedAbortController,
  unlessAborted,
} from "../base/index.ts";
import { poolOf } from "../cache/index.ts";
import type { ApiClient } from "../client/index.ts";
import type { Term } from "../election/index.ts";
import type { LiveMonitor } from "../monitor/index.ts";
import { monitorTask, TaskGroup } from "./background.ts";
import type { Loggers } from "./loggers.ts";
import { defaultShutdownTimeoutMs, statusMapOf } from "./options.ts";
import { Parts } from "./parts.ts";
import type { Plan, TaskOptions } from "./plan.ts";
import { escalationWarnings } from "./rbac/grants.ts";
import { statusReportTask } from "./status-report.ts";

/** How long work gets to notice that it has been aborted. */
const afterHaltMs = 1_000;
const eventFlushMs = 5_000;

/** One run of an operator: the order in which its parts start and stop. */
export class Lifecycle {
  readonly parts: Parts;
  readonly #plan: Plan;
  readonly #client: ApiClient;
  readonly #loggers: Loggers;
  /** Take no new work. */
  readonly #stopping = sharedAbortController();
  /** Abort the work in progress. */
  readonly #halting = sharedAbortController();
  readonly #cachesSettled = deferred();
  readonly #onFailure = (error: unknown): void => this.#fail(error);
  readonly #leaderTasks = new TaskGroup(this.#onFailure);
  readonly #replicaTasks = new TaskGroup(this.#onFailure);
  readonly #services = new TaskGroup(this.#onFailure);
  #term: Term | undefined;
  #failure: { error: unknown } | undefined;

  constructor(plan: Plan, { client, loggers }: { client: ApiClient; loggers: Loggers }) {
    this.#plan = plan;
    this.#client = client;
    this.#loggers = loggers;
    this.parts = new Parts(plan, {
      client,
      loggers,
      halted: this.#halting.signal,
      ended: this.#services.signal,
      beforeWrite: this.#assertLeading,
      onCacheState: () => this.#onCacheState(),
    });
  }

  async run(signal: AbortSignal | undefined): Promise<void> {
    const { closed } = this.#client.connection;
    const listening = [
      onAbort(signal, () => this.#stopping.abort()),
      onAbort(closed, () => this.#stopping.signal.aborted || this.#fail(closed.reason)),
    ];
    try {
      await this.#start();
      await aborted(this.#stopping.signal);
    } catch (error) {
      this.#fail(error);
    }
    await this.#stop();
    for (const stopListening of listening) stopListening();
    if (this.#failure !== undefined) throw this.#failure.error;
  }

  async #start(): Promise<void> {
    const { parts } = this;
    const { signal } = this.#stopping;
    const logger = this.#loggers.root;
    if (signal.aborted) return;
    await parts.endpoints.open(this.#plan.options, {
      registry: parts.registry,
      liveness: () => parts.liveness(),
      readiness: () => [...parts.inspect().readiness],
    });
    for (const warning of escalationWarnings(this.#plan)) logger.warn(warning);
    this.#services.add(() => parts.permissions.run());

    await unlessAborted(this.#loadSettings(), signal);
    if (signal.aborted) return;
    for (const controller of parts.controllers) controller.startCaches();
    this.#onCacheState();
    await unlessAborted(this.#cachesSettled.promise, signal);
    if (signal.aborted) return;
    this.#startTasks({ leaderOnly: false });

    parts.phase = "standby";
    const term = (this.#term = await parts.candidate?.campaign(signal));
    if (signal.aborted) return;
    onAbort(term?.signal, () => this.#halt(term?.signal.reason));
    parts.phase = "running";
    for (const controller of parts.controllers) controller.startWork();
    this.#startTasks({ leaderOnly: true });
    logger.info({ ...parts.endpoints.ports }, "The operator has started");
  }

  async #stop(): Promise<void> {
    const { parts } = this;
    const { events, shutdownTimeoutMs = defaultShutdownTimeoutMs } = this.#plan.options;
    const { clock } = parts;
    parts.phase = "stopping";
    const leaderWork = Promise.all([
      ...parts.controllers.map((each) => each.stopWork()),
      this.#leaderTasks.stop(),
    ]);
    const allWork = leaderWork.then(() => this.#replicaTasks.stop());
    const isDrained = await settlesWithin(allWork, {
      timeoutMs: shutdownTimeoutMs,
      clock,
      signal: this.#halting.signal,
    });
    if (!isDrained && !this.#halting.signal.aborted) {
      this.#loggers.root.warn(
        `Work still running after ${shutdownTimeoutMs} ms is aborted, and any Lease is left to expire`,
      );
    }
    this.#halting.abort(new Error("The operator has stopped"));
    await settlesWithin(Promise.all([leaderWork, this.#replicaTasks.stop()]), {
      timeoutMs: afterHaltMs,
      clock,
    });

    for (const controller of parts.controllers) controller.stopCaches();
    await settlesWithin(this.#services.stop(), { timeoutMs: afterHaltMs, clock });
    await parts.candidate?.resign({ release: isDrained });
    await (events
      ? events.flush({ timeoutMs: eventFlushMs })
      : parts.events.close({ timeoutMs: eventFlushMs }));
    await parts.endpoints.close();
    parts.detach();
    this.#client.connection.dropIdleSockets();
    parts.phase = "stopped";
  }

  async #loadSettings(): Promise<void> {
    const { metrics, recorder, controllers, monitors } = this.parts;
    const { logLevelMap } = this.#plan.options;
    const { signal } = this.#services;
    const host = { client: this.#client, logger: this.#loggers.root, metrics, recorder, signal };
    const all = [
      ...(logLevelMap ? [this.#loggers.following(logLevelMap)] : []),
      ...this.#plan.settings,
    ];
    const loading = all.map((settings) => {
      const { monitor, loaded, done } = settings.follow(host);
      const rerun = (): void =>
        controllers.forEach((controller) => controller.settingsChanged(settings));
      settings.listeners.add(rerun);
      monitors.push({ name: settings.options.name, monitor });
      this.#services.add(() => done.finally(() => settings.listeners.delete(rerun)));
      // The log level is not worth holding everything back for, when its map cannot be read.
      return this.#plan.settings.includes(settings)
        ? loaded
        : settlesWithin(loaded, { timeoutMs: 1_000, clock: this.parts.clock, signal });
    });
    await Promise.all(loading);
  }

  /** A cache that cannot sync holds back its own controller, and not the others. */
  #onCacheState(): void {
    if (this.parts.phase !== "starting") return;
    const views = this.parts.views();
    if (views.every(({ view }) => view.isSynced || view.problem)) this.#cachesSettled.resolve();
  }

  #startTasks({ leaderOnly }: { leaderOnly: boolean }): void {
    const { options, tasks, monitors } = this.#plan;
    const { clock, metrics, events, recorder } = this.parts;
    const onStart = (name: string, monitor: LiveMonitor): void =>
      void this.parts.monitors.push({ name, monitor });
    const statusMap = statusMapOf(options, this.#client.namespace);
    const inspect = () => this.parts.inspect();
    const all: TaskOptions[] = [
      ...monitors.map((each) =>
        monitorTask(each, { namespaces: options.namespaces, metrics, clock, onStart }),
      ),
      ...tasks,
      ...(statusMap
        ? [statusReportTask(statusMap, { component: options.name, events, clock, inspect })]
        : []),
    ];
    const client = this.#client.with({
      signal: this.#halting.signal,
      fieldManager: options.name,
      writes: poolOf(this.#client),
      beforeWrite: leaderOnly ? this.#assertLeading : undefined,
    });
    const group = leaderOnly ? this.#leaderTasks : this.#replicaTasks;
    for (const task of all.filter((each) => (each.leaderOnly ?? true) === leaderOnly)) {
      group.addTask(task, { client, events: recorder, log: this.#loggers.root });
    }
  }

  readonly #assertLeading = (): void => this.#term?.assertCurrent();

  /** Another replica may be leading already, so there is no time to finish anything. */
  #halt(reason: unknown): void {
    if (this.#halting.signal.aborted) return;
    this.#fail(reason);
    for (const controller of this.parts.controllers) void controller.stopWork();
    this.#halting.abort(reason);
    void this.#leaderTasks.stop();
  }

  #fail(error: unknown): void {
    // Work that fails because it was aborted at the deadline is no failure of the operator.
    if (!this.#halting.signal.aborted) this.#failure ??= { error };
    this.#stopping.abort();
  }
}
