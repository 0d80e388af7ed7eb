import type { Clock } from "./clock.ts";
import { retryAfterOf } from "./errors.ts";
import { isAbortOf, sleep } from "./waiting.ts";

/** Gives numbers from 0 up to 1. A seeded one makes every delay repeatable. */
export type Random = () => number;

export interface Backoff {
  readonly initialMs: number;
  readonly maxMs: number;
  /** Growth per failure. Default: 2. */
  readonly factor?: number;
  /** Up to this share is added at random, so that many clients do not retry in step. */
  readonly jitter?: number;
  readonly random?: Random | undefined;
}

/** The delay after the given number of failures in a row, counted from 1. */
export function backoffDelay(failures: number, backoff: Backoff): number {
  const { initialMs, maxMs, factor = 2, jitter = 0, random = Math.random } = backoff;
  return Math.min(maxMs, initialMs * factor ** (failures - 1)) * (1 + jitter * random());
}

interface RetryOptions {
  readonly clock: Clock;
  readonly signal?: AbortSignal | undefined;
  /** How long to wait after the given number of failures in a row. `undefined` gives up.
   * A longer `Retry-After` in the error wins. */
  readonly delayAfter: (error: unknown, failures: number) => number | undefined;
}

/**
 * Repeats the attempt until it succeeds. Rejects with the last error when `delayAfter` gives up,
 * and with the signal's reason when that fires.
 */
export async function retry<T>(attempt: () => Promise<T>, options: RetryOptions): Promise<T> {
  const { signal, delayAfter } = options;
  for (let failures = 1; ; failures++) {
    signal?.throwIfAborted();
    try {
      return await attempt();
    } catch (error) {
      signal?.throwIfAborted();
      const backoffMs = delayAfter(error, failures);
      if (backoffMs === undefined) throw error;
      const delayMs = Math.max(backoffMs, retryAfterOf(error));
      if (delayMs > 0) await sleep(delayMs, options);
    }
  }
}

/** For a `catch`: passes any error on, except the one that only says that the signal has fired. */
export function unlessStopped(signal: AbortSignal): (error: unknown) => void {
  return (error) => {
    if (!isAbortOf(error, signal)) throw error;
  };
}
