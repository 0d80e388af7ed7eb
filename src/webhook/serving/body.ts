import type { IncomingMessage } from "node:http";
import { onAbort, type Cancellation, type Clock, type Timer } from "../../base/index.ts";

/** A request that is turned away before any handler sees it. */
export class Refusal extends Error {
  readonly code: number;

  constructor(code: number, message: string) {
    super(message);
    this.code = code;
  }
}

/** A 3 MiB object of characters that the server escapes, beside its old self, takes 25 MB. */
const maxReviewBytes = 32 * 1024 * 1024;
/** Each request may read this much without waiting. Nearly all reviews are smaller. */
const freeBytes = 64 * 1024;
const sharedBytes = 40 * 1024 * 1024;
/** The limit is on each step and not on the whole, as a Pod that is short of CPU reads a large review slowly. */
const step = { bytes: 1024 * 1024, withinMs: 5_000 };
const waitMs = 25_000;
const tooLarge = (): Refusal => new Refusal(413, "A review is limited to 32 MiB");

/** Reads bodies. Large ones take turns, so that memory is bounded however many come at once. */
export class BodyReader {
  readonly #clock: Clock;
  #taken = 0;
  readonly #waiting = new Set<{ bytes: number; begin: () => void }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The body keeps its share of the memory until `done` fires. */
  read(request: IncomingMessage, done: Cancellation): Promise<string> {
    const declared = Number(request.headers["content-length"] ?? maxReviewBytes);
    if (declared > maxReviewBytes) return Promise.reject(tooLarge());

    return new Promise((resolve, reject) => {
      let chunks: Buffer[] = [];
      let size = 0;
      let stepEndsAt = 0;
      let timer: Timer | undefined;
      const fail = (error: unknown): void => {
        chunks = [];
        request.off("data", onData).pause();
        reject(error);
      };
      const limitTo = (delayMs: number, code: number, message: string): void => {
        timer?.cancel();
        timer = this.#clock.after(delayMs, () => fail(new Refusal(code, message)));
      };
      const goOn = (): void => {
        stepEndsAt = size + step.bytes;
        limitTo(step.withinMs, 408, "The review arrives too slowly");
        void request.resume();
      };
      const onData = (chunk: Buffer): void => {
        const wasSmall = size <= freeBytes;
        size += chunk.length;
        if (size > maxReviewBytes) return fail(tooLarge());
        chunks.push(chunk);
        if (size >= stepEndsAt) goOn();
        if (!wasSmall || size <= freeBytes) return;
        request.pause();
        limitTo(waitMs, 503, "Too many large reviews at once");
        onAbort(done, this.#reserve(declared, goOn));
      };
      onAbort(done, () => {
        timer?.cancel();
        return fail(done.reason);
      });
      request.on("data", onData).on("end", () => {
        timer?.cancel();
        resolve(Buffer.concat(chunks.splice(0)).toString());
      });
      goOn();
    });
  }

  /** Returns the way to give the share back, or to stop waiting for it. */
  #reserve(bytes: number, begin: () => void): () => void {
    const waiter = { bytes, begin };
    this.#waiting.add(waiter);
    this.#admit();
    return () => {
      if (!this.#waiting.delete(waiter)) this.#taken -= bytes;
      this.#admit();
    };
  }

  /** One that fits may pass one that does not, so that a huge review holds up no ordinary one. */
  #admit(): void {
    for (const waiter of this.#waiting) {
      if (this.#taken + waiter.bytes > sharedBytes) continue;
      this.#taken += waiter.bytes;
      this.#waiting.delete(waiter);
      waiter.begin();
    }
  }
}
