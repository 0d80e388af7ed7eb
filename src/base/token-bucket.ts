export interface Rate {
  /** How many may happen at once. */
  readonly burst: number;
  /** After that, one more is allowed each time this much has passed. */
  readonly refillMs: number;
}

export class TokenBucket {
  readonly #rate: Rate;
  #tokens: number;
  #filledAt: number;

  constructor(rate: Rate, now: number) {
    this.#rate = rate;
    this.#tokens = rate.burst;
    this.#filledAt = now;
  }

  take(now: number): boolean {
    const earned = (now - this.#filledAt) / this.#rate.refillMs;
    this.#tokens = Math.min(this.#rate.burst, this.#tokens + earned);
    this.#filledAt = now;
    if (this.#tokens < 1) return false;
    this.#tokens -= 1;
    return true;
  }

  /** After a `take` that failed, how long it is until one succeeds. */
  get msUntilNext(): number {
    return Math.ceil((1 - this.#tokens) * this.#rate.refillMs);
  }

  giveBack(): void {
    this.#tokens += 1;
  }
}
