import { ignore, type Clock } from "../base/index.ts";

/** One run, as the cluster that it waits for sees it. */
export interface Waiter {
  /** Gives the run's worker back. The run goes on. */
  readonly releaseWorker: () => void;
}

const overdueMs = 1_000;
const maxWaiters = 32;

/** Keeps a slow or silent cluster from using up a controller's workers. */
export class Waits {
  readonly #clock: Clock;
  /** The runs that wait without a worker, each with the number of its waits. */
  readonly #waiters = new Map<Waiter, number>();
  #overdue = 0;
  #wasLastOverdue = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Whether so many runs are waiting already that this one should fail at once. */
  isCrowdedFor(waiter: Waiter): boolean {
    return this.#waiters.size >= maxWaiters && !this.#waiters.has(waiter);
  }

  /** The run keeps its worker for a second, unless the cluster is known to be slow. Call the result when the wait is over. */
  begin(waiter: Waiter): () => void {
    let leave = ignore;
    let isOverdue = false;
    if (this.#overdue > 0 || this.#wasLastOverdue) leave = this.#enter(waiter);
    const timer = this.#clock.after(overdueMs, () => {
      isOverdue = true;
      this.#overdue += 1;
      if (leave === ignore) leave = this.#enter(waiter);
    });
    return () => {
      timer.cancel();
      leave();
      this.#overdue -= Number(isOverdue);
      this.#wasLastOverdue = isOverdue;
    };
  }

  #enter(waiter: Waiter): () => void {
    waiter.releaseWorker();
    this.#waiters.set(waiter, (this.#waiters.get(waiter) ?? 0) + 1);
    return () => {
      const left = this.#waiters.get(waiter)! - 1;
      if (left > 0) this.#waiters.set(waiter, left);
      else this.#waiters.delete(waiter);
    };
  }
}
