import { Fifo } from "../base/index.ts";

/** A semaphore whose callers are let in in the order in which they came. */
export class Gate {
  readonly #waiting = new Fifo<() => void>();
  #room: number;
  #isLettingIn = false;

  constructor(room: number) {
    this.#room = room;
  }

  /** Calls back when there is room, which may be at once. The caller must `leave` after that. */
  enter(onEntry: () => void): void {
    this.#waiting.push(onEntry);
    this.#letIn();
  }

  readonly leave = (): void => {
    this.#room += 1;
    this.#letIn();
  };

  /** A loop, and no recursion: thousands in a row may leave as soon as they are let in. */
  #letIn(): void {
    if (this.#isLettingIn) return;
    this.#isLettingIn = true;
    while (this.#room > 0 && this.#waiting.size > 0) {
      this.#room -= 1;
      this.#waiting.shift()?.();
    }
    this.#isLettingIn = false;
  }
}
