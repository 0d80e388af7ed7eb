import { sharedAbortController, type Clock, type Timer } from "../base/index.ts";

/** The Lease could not be renewed in time, or somebody else holds it. */
export class LeadershipLostError extends Error {
  override readonly name = "LeadershipLostError";
}

/** One unbroken stretch of leadership. Once it has ended, it never resumes. */
export class Term {
  readonly #clock: Clock;
  readonly #ending = sharedAbortController();
  readonly #onDeadline: () => Error;
  #deadline = Infinity;
  #timer: Timer | undefined;

  constructor(clock: Clock, onDeadline: () => Error) {
    this.#clock = clock;
    this.#onDeadline = onDeadline;
  }

  /** Fires when the term ends, with the cause. */
  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  /** Reads the clock, since no timer fires while the event loop is blocked. */
  get isCurrent(): boolean {
    if (!this.signal.aborted && this.#clock.now() >= this.#deadline) this.end(this.#onDeadline());
    return !this.signal.aborted;
  }

  readonly assertCurrent = (): void => {
    if (!this.isCurrent) throw this.signal.reason;
  };

  extendTo(deadline: number): void {
    if (!this.isCurrent) return;
    this.#deadline = deadline;
    this.#timer?.cancel();
    this.#timer = this.#clock.after(deadline - this.#clock.now(), () =>
      this.end(this.#onDeadline()),
    );
  }

  end(reason: Error): void {
    this.#timer?.cancel();
    this.#ending.abort(reason);
  }
}
