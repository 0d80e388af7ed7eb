import type { Clock, Timer } from "../base/index.ts";

export const maxWaitMs = 25;
export const batchBytes = 96 * 1024;

interface Options {
  readonly clock: Clock;
  /** Asked for each piece. */
  readonly mayWait: () => boolean;
  /** The bytes are valid only during the call. */
  readonly deliver: (bytes: Buffer) => void;
}

/**
 * Passes on what a socket reads, in order, and gathers it for a moment while that is allowed. A
 * fifth of a watch event's cost is that of bringing its code back into the processor's caches,
 * which a batch pays once. The socket is read all the while, so the sender is never held back.
 */
export class Batcher {
  readonly #options: Options;
  #batch: Buffer | undefined;
  #size = 0;
  #timer: Timer | undefined;

  constructor(options: Options) {
    this.#options = options;
  }

  push(piece: Buffer): void {
    const { clock, mayWait, deliver } = this.#options;
    if (this.#size + piece.length > batchBytes) this.flush();
    if (piece.length > batchBytes || !mayWait()) {
      this.flush();
      return deliver(piece);
    }
    (this.#batch ??= Buffer.allocUnsafeSlow(batchBytes)).set(piece, this.#size);
    this.#size += piece.length;
    this.#timer ??= clock.after(maxWaitMs, this.flush);
  }

  readonly flush = (): void => {
    const size = this.#size;
    this.discard();
    if (size > 0) this.#options.deliver(this.#batch!.subarray(0, size));
  };

  readonly discard = (): void => {
    this.#timer?.cancel();
    this.#timer = undefined;
    this.#size = 0;
  };
}
