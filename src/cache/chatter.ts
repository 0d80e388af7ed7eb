import type { Clock } from "../base/index.ts";

/** 100 changes a second. */
export const streak = { changes: 32, withinMs: 320 };

/** Tells when a watch is busy with changes that concern nobody, such as those of others' Pods. */
export class Chatter {
  readonly #clock: Clock;
  #count = 0;
  #since = 0;
  #until = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get isOn(): boolean {
    return this.#until > -Infinity && this.#clock.now() < this.#until;
  }

  sawChange(isHeeded: boolean): void {
    if (isHeeded) {
      this.#count = 0;
      this.#until = -Infinity;
    } else if (++this.#count === 1) this.#since = this.#clock.now();
    else if (this.#count === streak.changes) {
      const now = this.#clock.now();
      this.#until = now - this.#since <= streak.withinMs ? now + streak.withinMs : -Infinity;
      this.#count = 0;
    }
  }
}
