import { objectOverheadBytes, tooManyObjects } from "../client/index.ts";
import type { Kind } from "../resource/index.ts";
import type { Entry } from "./storage/entry.ts";

/** Counts a list or a store, so that a server which sends objects without end cannot use up the process's memory. */
export class SizeLimit {
  readonly #kind: Kind;
  readonly #maxBytes: number;
  #bytes = 0;

  constructor(kind: Kind, maxBytes: number) {
    this.#kind = kind;
    this.#maxBytes = maxBytes;
  }

  /** Call before one entry takes the place of another. It throws if that would pass the limit. */
  count(previous: Entry | undefined, current: Entry | undefined): void {
    const bytes = this.#bytes + sizeOf(current) - sizeOf(previous);
    if (bytes > this.#maxBytes) throw tooManyObjects(this.#kind, this.#maxBytes);
    this.#bytes = bytes;
  }
}

function sizeOf(entry: Entry | undefined): number {
  return entry === undefined ? 0 : entry.size + objectOverheadBytes;
}
