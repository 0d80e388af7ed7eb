import { ignore, onAbort } from "./cancellation.ts";
import type { Clock } from "./clock.ts";
import { isInstance } from "./errors.ts";

export interface Deferred<T> {
  readonly promise: Promise<T>;
  readonly resolve: (value: T) => void;
  readonly reject: (error: unknown) => void;
}

/** A promise that is settled from outside. A rejection that nobody awaits is not an error. */
export function deferred<T = void>(): Deferred<T> {
  let resolve!: (value: T) => void;
  let reject!: (error: unknown) => void;
  const promise = new Promise<T>((onValue, onError) => {
    resolve = onValue;
    reject = onError;
  });
  promise.catch(ignore);
  return { promise, resolve, reject };
}

interface Wait {
  readonly clock: Clock;
  readonly signal?: AbortSignal | undefined;
}

/** Resolves after the delay, or as soon as the signal fires. It never rejects. */
export async function sleep(delayMs: number, { clock, signal }: Wait): Promise<void> {
  const { promise, resolve } = deferred();
  const timer = clock.after(delayMs, resolve);
  await unlessAborted(promise, signal);
  timer.cancel();
}

/** The promise's outcome, or `undefined` as soon as the signal fires. */
export async function unlessAborted<T>(
  promise: Promise<T>,
  signal: AbortSignal | undefined,
): Promise<T | undefined> {
  const { promise: outcome, resolve, reject } = deferred<T | undefined>();
  const stopListening = onAbort(signal, () => resolve(undefined));
  promise.then(resolve, reject);
  try {
    return await outcome;
  } finally {
    stopListening();
  }
}

/** Resolves when the signal fires. */
export function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => void onAbort(signal, () => resolve()));
}

/** Whether the promise settles, either way, before the time is up or the signal fires. */
export async function settlesWithin(
  promise: Promise<unknown>,
  { timeoutMs, clock, signal }: Wait & { readonly timeoutMs: number },
): Promise<boolean> {
  const { promise: outcome, resolve } = deferred<boolean>();
  const timer = timeoutMs === Infinity ? undefined : clock.after(timeoutMs, () => resolve(false));
  const settle = (): void => resolve(true);
  promise.then(settle, settle);
  const hasSettled = await unlessAborted(outcome, signal);
  timer?.cancel();
  return hasSettled ?? false;
}

/** Whether an error only says that the signal has fired, as Node's own functions do. */
export function isAbortOf(error: unknown, signal: AbortSignal): boolean {
  if (!signal.aborted) return false;
  return error === signal.reason || (isInstance(error, Error) && error.name === "AbortError");
}
