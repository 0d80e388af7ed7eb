import { Fifo } from "../base/index.ts";

/** Lets a bounded number in at a time, in the order in which they came. */
export class Gate {
  readonly #waiting = new Fifo<() => void>();
  #room: number;
  #isAdmitting = false;

  constructor(room: number) {
    this.#room = room;
  }

  /** Calls back when there is room, which may be at once. The caller must `leave` after that. */
  enter(admitted: () => void): void {
    this.#waiting.push(admitted);
    this.#admit();
  }

  readonly leave = (): void => {
    this.#room += 1;
    this.#admit();
  };

  /** A loop, and no recursion: thousands in a row may leave as soon as they are let in. */
  #admit(): void {
    if (this.#isAdmitting) return;
    this.#isAdmitting = true;
    while (this.#room > 0 && this.#waiting.size > 0) {
      this.#room -= 1;
      this.#waiting.shift()?.();
    }
    this.#isAdmitting = false;
  }
}
