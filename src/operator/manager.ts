import { aborted, callAll, logError, onAbort, settlesWithin } from "../base/index.ts";
import { ServiceGroup, type HealthCheck, type Probe } from "../lifecycle/index.ts";
import { joinInspections, startedCheck, type Inspection } from "./inspection.ts";
import type { OperatorResources, OperatorService } from "./service.ts";
import type { SharedResources } from "./shared-resources.ts";

const onStopTimeoutMs = 5_000;

/** One run of an operator: the root of its groups of services, and what they say of the whole. */
export class Manager {
  readonly shared: SharedResources;
  readonly group: ServiceGroup<OperatorResources, Partial<Inspection>>;
  readonly #removers = new Map<OperatorService, () => Promise<void>>();
  #failure: { error: unknown } | undefined;
  #hasStopped = false;

  constructor(services: readonly OperatorService[], shared: SharedResources) {
    this.shared = shared;
    const resources = {
      ...shared,
      checks: (probe: Probe) => this.#checks(probe),
      inspect: () => this.inspect(),
    };
    this.group = new ServiceGroup(resources, { onFailure: (error) => this.#fail(error) });
    for (const service of services) this.add(service);
  }

  /** Once the stop has begun, it does nothing. */
  add(service: OperatorService): void {
    if (!this.group.stopping.aborted) this.#removers.set(service, this.group.add(service));
  }

  async remove(service: OperatorService): Promise<void> {
    await this.#removers.get(service)?.();
    this.#removers.delete(service);
  }

  /** Resolves when the signal has fired and all has stopped. Rejects with the first failure. */
  async run(signal: AbortSignal | undefined): Promise<void> {
    const { cluster, logger } = this.shared;
    const { stopping } = this.group;
    const stopListening = callAll([
      onAbort(signal, () => this.group.beginStop()),
      onAbort(cluster.closed, () => stopping.aborted || this.#fail(cluster.closed.reason)),
    ]);
    await this.group.start();
    if (!stopping.aborted) logger.info({ ...this.inspect().ports }, "The operator has started");
    await aborted(stopping);
    await this.group.stop();
    await this.#callOnStop();
    this.#hasStopped = true;
    stopListening();
    if (this.#failure !== undefined) throw this.#failure.error;
  }

  inspect(): Inspection {
    const readiness = this.#checks("readiness");
    const isReady = readiness.every(({ problem }) => problem === undefined);
    return joinInspections(this.#phase, [{ isReady, readiness }, ...this.group.inspect()]);
  }

  /** A collector that is down must neither hold up the stop nor make it a failure. */
  async #callOnStop(): Promise<void> {
    const { options, clock, logger } = this.shared;
    if (options.onStop === undefined) return;
    const ending = Promise.resolve()
      .then(options.onStop)
      .catch((err: unknown) => logError(logger, { err }, "onStop has failed"));
    if (!(await settlesWithin(ending, { timeoutMs: onStopTimeoutMs, clock })))
      logger.warn(`onStop has not ended within ${onStopTimeoutMs} ms, and is not waited for`);
  }

  get #phase(): Inspection["phase"] {
    if (this.group.stopping.aborted) return this.#hasStopped ? "stopped" : "stopping";
    if (this.group.hasReached("leader")) return "running";
    return this.group.hasReached("replica") ? "standby" : "starting";
  }

  /** Once the servers and the settings are there, each service says for itself whether it is ready. */
  #checks(probe: Probe): HealthCheck[] {
    const isServing = this.#phase === "starting" && this.group.hasReached("caches");
    const own = probe === "liveness" ? [] : [startedCheck(isServing ? "standby" : this.#phase)];
    return [...own, ...this.group.checks(probe)];
  }

  #fail(error: unknown): void {
    this.#failure ??= { error };
    this.group.beginStop();
  }
}
