import { isTurnSpent, laterTurn } from "../../base/index.ts";
import type { Entry } from "../../cache/index.ts";

interface Sweep {
  readonly entries: () => readonly Entry[];
  readonly queue: (entry: Entry, count: number) => void;
}

/** So many take about a millisecond, so a small controller queues all its keys at once. */
const batchSize = 500;

/** Queues all of a controller's keys. For many keys that takes several turns of the event loop. */
export class Sweeps {
  /** Keys that have yet to be queued. */
  backlog = 0;
  readonly #stopping: AbortSignal;
  #starts = 0;
  #isResyncing = false;
  #nextResync: Sweep | undefined;

  constructor(stopping: AbortSignal) {
    this.#stopping = stopping;
  }

  /** Whether some key has yet to be queued for its first run. */
  get isStarting(): boolean {
    return this.#starts > 0;
  }

  async start(sweep: Sweep): Promise<void> {
    this.#starts += 1;
    await this.#run(sweep, () => (this.#starts -= 1));
  }

  /** Those that are asked for while one is under way become one, which follows it. */
  async resync(sweep: Sweep): Promise<void> {
    if (this.#isResyncing) return void (this.#nextResync = sweep);
    this.#isResyncing = true;
    await this.#run(sweep, () => (this.#isResyncing = false));
    const next = this.#nextResync;
    this.#nextResync = undefined;
    if (next !== undefined) await this.resync(next);
  }

  async #run({ entries, queue }: Sweep, onEnd: () => void): Promise<void> {
    const all = entries();
    this.backlog += all.length;
    for (const [index, entry] of all.entries()) {
      if (index > 0 && index % batchSize === 0 && isTurnSpent()) await laterTurn();
      this.backlog -= 1;
      if (!this.#stopping.aborted) queue(entry, all.length);
    }
    onEnd();
  }
}
