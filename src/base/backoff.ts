export interface Backoff {
  readonly initialMs: number;
  readonly maxMs: number;
  /** Growth per failure. Default: 2. */
  readonly factor?: number;
  /** Up to this share is added at random, so that many clients do not retry in step. */
  readonly jitter?: number;
}

/** The delay after the given number of failures in a row, counted from 1. */
export function backoffDelay(failures: number, backoff: Backoff): number {
  const { initialMs, maxMs, factor = 2, jitter = 0 } = backoff;
  return withJitter(Math.min(maxMs, initialMs * factor ** (failures - 1)), jitter);
}

export function withJitter(delayMs: number, share: number): number {
  return delayMs * (1 + share * Math.random());
}
