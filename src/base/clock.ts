/** A pending callback. */
export interface Timer {
  cancel(): void;
}

/** The source of time. Tests pass the `ManualClock` of `keelson/testing`. */
export interface Clock {
  /** Monotonic milliseconds, for intervals. */
  now(): number;
  /** Milliseconds since the Unix epoch, for timestamps. */
  wallTime(): number;
  /** Calls back once after the delay. The process stays alive until then. */
  after(delayMs: number, callback: () => void): Timer;
}

/** Node turns any longer `setTimeout` into 1 ms. */
const longestTimeoutMs = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  wallTime: () => Date.now(),
  after(delayMs, callback) {
    let timeout: NodeJS.Timeout;
    const wait = (leftMs: number): void => {
      timeout =
        leftMs > longestTimeoutMs
          ? setTimeout(wait, longestTimeoutMs, leftMs - longestTimeoutMs)
          : setTimeout(callback, Math.max(0, Math.ceil(leftMs)));
    };
    wait(delayMs);
    return { cancel: () => clearTimeout(timeout) };
  },
};

/** RFC 3339 in whole seconds, as the API server stores ordinary timestamps. */
export function timestamp(wallTimeMs: number): string {
  return `${new Date(wallTimeMs).toISOString().slice(0, -5)}Z`;
}

/** A MicroTime. The API server refuses any other number of digits than six. */
export function microTime(wallTimeMs: number): string {
  return `${new Date(wallTimeMs).toISOString().slice(0, -1)}000Z`;
}
