import { setMaxListeners } from "node:events";

/** What ends a piece of work: an `AbortSignal`, or our own lighter form of one. */
export type Signal = AbortSignal | Cancellation;

interface Listener {
  callback: (() => void) | undefined;
  previous: Listener | undefined;
  next: Listener | undefined;
}

/**
 * A controller and its signal in one, for work that starts thousands of times a second. An
 * `AbortSignal` is costly to make, and on Node 20 it keeps all that it refers to alive until a full
 * collection. So does a long-lived Set with its former members, which is why the listeners are linked.
 */
export class Cancellation {
  aborted = false;
  reason: unknown;
  #first: Listener | undefined;
  #last: Listener | undefined;
  #controller: AbortController | undefined;

  /** The same as an `AbortSignal`, for a user's code. It is made when it is first asked for. */
  get signal(): AbortSignal {
    this.#controller ??= sharedAbortController();
    if (this.aborted) this.#controller.abort(this.reason);
    return this.#controller.signal;
  }

  abort(reason: unknown): void {
    if (this.aborted) return;
    this.aborted = true;
    this.reason = reason;
    this.#controller?.abort(reason);
    for (let listener = this.#first; listener !== undefined; listener = this.#first) {
      const { callback } = listener;
      this.#remove(listener);
      callback?.();
    }
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }

  /** Returns the way to stop listening. Use `onAbort`, which also handles an earlier abort. */
  listen(callback: () => void): () => void {
    const listener: Listener = { callback, previous: this.#last, next: undefined };
    if (this.#last === undefined) this.#first = listener;
    else this.#last.next = listener;
    this.#last = listener;
    return () => this.#remove(listener);
  }

  #remove(listener: Listener): void {
    const { callback, previous, next } = listener;
    if (callback === undefined) return;
    if (previous === undefined) this.#first = next;
    else previous.next = next;
    if (next === undefined) this.#last = previous;
    else next.previous = previous;
    listener.callback = undefined;
    listener.previous = undefined;
    listener.next = undefined;
  }
}

const twin = Symbol("cancellation");
type SharedSignal = AbortSignal & { [twin]?: Cancellation };

/**
 * A controller whose signal any number of requests may listen to. `onAbort` keeps its callbacks
 * apart, since Node walks all of a signal's listeners to add or remove one.
 */
export function sharedAbortController(): AbortController {
  const controller = new AbortController();
  const signal: SharedSignal = controller.signal;
  const cancellation = new Cancellation();
  signal[twin] = cancellation;
  setMaxListeners(0, signal);
  signal.addEventListener("abort", () => cancellation.abort(signal.reason));
  return controller;
}

/**
 * Calls back when the signal fires, at once if it already has, and returns the way to stop
 * listening. `AbortSignal.any` is no substitute: on Node 20 it leaks under a long-lived signal.
 */
export function onAbort(signal: Signal | undefined, callback: () => void): () => void {
  if (signal === undefined) return ignore;
  if (signal.aborted) {
    callback();
    return ignore;
  }
  if (signal instanceof Cancellation) return signal.listen(callback);
  const cancellation = (signal as SharedSignal)[twin];
  if (cancellation !== undefined) return cancellation.listen(callback);
  signal.addEventListener("abort", callback, { once: true });
  return () => signal.removeEventListener("abort", callback);
}

export function ignore(): void {}
