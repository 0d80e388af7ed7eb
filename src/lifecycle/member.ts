import { callAll, onAbort } from "../base/index.ts";
import { Lifetime } from "./lifetime.ts";
import type { Group, RunningService, Service, Stage, Stop } from "./service.ts";

interface Options<Shared, Report> {
  readonly shared: Shared;
  readonly group: Group<Shared, Report>;
  readonly parent: Lifetime;
  readonly onFailure: (error: unknown) => void;
}

/** One service in a group. It is started at most once, and stopped at most once. */
export class Member<Shared, Report> {
  readonly stage: Stage;
  readonly lifetime: Lifetime;
  readonly running: RunningService<Report>;
  readonly #removers: (() => void)[] = [];
  readonly #onFailure: (error: unknown) => void;
  #started: Promise<void> | undefined;
  #stopped: Promise<void> | undefined;

  constructor(service: Service<Shared, Report>, options: Options<Shared, Report>) {
    const { shared, group, parent, onFailure } = options;
    this.stage = service.stage;
    this.lifetime = new Lifetime(parent);
    this.#onFailure = onFailure;
    const { stopping, halted, detach } = this.lifetime;
    const untilStop = (remove: () => void): void => void this.#removers.push(remove);
    // A service that has stopped may have left work behind, which the deadline must still abort.
    onAbort(halted, detach);
    try {
      const handle = { stopping, halted, fail: this.#fail, untilStop, group };
      this.running = service.create({ ...shared, ...handle });
    } catch (error) {
      callAll([detach, ...this.#removers])();
      throw error;
    }
  }

  /** It never rejects: a failure goes to the group. */
  start(): Promise<void> {
    const start = async (): Promise<void> => {
      if (!this.lifetime.stopping.aborted) await this.running.start?.();
    };
    this.#started ??= start().catch(this.#fail);
    return this.#started;
  }

  /** It never rejects, since one service that fails to stop must not keep the others running. */
  stop(stop: Stop): Promise<void> {
    this.#stopped ??= this.#stop(stop).catch(this.#onFailure);
    return this.#stopped;
  }

  async #stop(stop: Stop): Promise<void> {
    try {
      await this.#started;
      await this.running.stop?.(stop);
    } finally {
      callAll(this.#removers.splice(0).toReversed())();
    }
  }

  /** Work that fails because it has been aborted is no failure. */
  readonly #fail = (error: unknown): void => {
    if (!this.lifetime.halted.aborted) this.#onFailure(error);
  };
}
