import {
  callAll,
  onAbort,
  settlesWithin,
  sharedAbortController,
  type Clock,
  type Logger,
} from "../base/index.ts";

export interface Deadline {
  readonly clock: Clock;
  readonly logger: Logger;
  /** How long work gets to finish at a stop. */
  readonly shutdownTimeoutMs: number;
}

/** How long work gets to notice that it has been aborted. */
const afterHaltMs = 1_000;

/** The two signals of a group or of a service. Each also fires when its parent's does. */
export class Lifetime {
  /** Takes its listeners off the parent's signals, which may live much longer. */
  readonly detach: () => void;
  readonly #stopping = sharedAbortController();
  readonly #halting = sharedAbortController();

  constructor(parent: Lifetime | undefined) {
    this.detach = callAll([
      onAbort(parent?.stopping, () => this.beginStop()),
      onAbort(parent?.halted, () => this.halt(parent?.halted.reason)),
    ]);
  }

  get stopping(): AbortSignal {
    return this.#stopping.signal;
  }

  get halted(): AbortSignal {
    return this.#halting.signal;
  }

  beginStop(): void {
    this.#stopping.abort();
  }

  halt(reason: unknown): void {
    this.#stopping.abort();
    this.#halting.abort(reason);
  }

  /** Waits for the work until the deadline, and then aborts what is left. Resolves to whether it had finished. */
  async finish(work: Promise<unknown>, deadline: Deadline): Promise<boolean> {
    const { clock, logger, shutdownTimeoutMs: timeoutMs } = deadline;
    const isDrained = await settlesWithin(work, { timeoutMs, clock, signal: this.halted });
    if (!isDrained && !this.halted.aborted)
      logger.warn(`Work still running after ${timeoutMs} ms is aborted`);
    this.halt(new Error("The operator has stopped"));
    await settlesWithin(work, { timeoutMs: afterHaltMs, clock });
    return isDrained;
  }
}
