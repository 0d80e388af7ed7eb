import {
  WorkQueue,
  type Attempt,
  type Priority,
  type WorkOutcome,
  type WorkQueueOptions,
} from "../queue/index.ts";
import type { Trigger } from "./context.ts";
import { KeyState } from "./key-state.ts";
import type { Transition } from "./triggers.ts";

export interface Request {
  readonly trigger: Trigger;
  readonly priority: Priority;
  /** The change that asks for the run, if it could be the echo of the key's own write. */
  readonly transition?: Transition | undefined;
}

interface Options extends Omit<WorkQueueOptions<string>, "work"> {
  readonly work: (key: string, run: Attempt & { state: KeyState }) => Promise<WorkOutcome | "gone">;
  readonly onAdd: () => void;
}

const maxUndecided = 10_000;

/** A controller's queue, which knows why each key is in it and ignores echoes of own writes. */
export class Scheduler {
  readonly queue: WorkQueue<string>;
  readonly #options: Options;
  readonly #states = new Map<string, KeyState>();
  /**
   * For each running key, the changes seen meanwhile. The watch can show a write before its own
   * answer arrives, so only the end of the run can tell whose they are.
   */
  readonly #undecided = new Map<string, Request[]>();

  constructor(options: Options) {
    this.#options = options;
    this.queue = new WorkQueue({ ...options, work: (key, attempt) => this.#work(key, attempt) });
  }

  get size(): number {
    return this.#states.size + this.queue.size;
  }

  request(key: string, request: Request): void {
    const undecided = this.#undecided.get(key);
    if (undecided !== undefined && undecided.length < maxUndecided)
      return void undecided.push(request);
    const state = this.#stateOf(key);
    if (request.transition !== undefined && state.isOwnWrite(request.transition)) return;
    state.addTrigger(request.trigger);
    this.#options.onAdd();
    this.queue.add(key, { priority: request.priority });
  }

  #stateOf(key: string): KeyState {
    let state = this.#states.get(key);
    if (state === undefined) this.#states.set(key, (state = new KeyState()));
    return state;
  }

  async #work(key: string, attempt: Attempt): Promise<WorkOutcome> {
    const undecided: Request[] = [];
    this.#undecided.set(key, undecided);
    try {
      const outcome = await this.#options.work(key, { state: this.#stateOf(key), ...attempt });
      if (outcome !== "gone") return outcome;
      this.#states.delete(key);
      return { type: "done" };
    } finally {
      this.#undecided.delete(key);
      for (const request of undecided) this.request(key, request);
    }
  }
}
