import { Fifo } from "../../base/index.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { RunNote } from "../run/notes.ts";

export const maxRunsPerKey = 10;

/** Bounds the runs that all of an operator's keys remember together. The oldest are forgotten first. */
export class RunLog {
  /** For the test kit, which shows errors with their text. */
  onFailure: ((run: { controller: string; key: string; error: unknown }) => void) | undefined;
  readonly #capacity: number;
  readonly #holders = new Fifo<KeyRecord>();

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  add(record: KeyRecord, note: RunNote): void {
    const earlier = record.history ?? [];
    record.history = [note].concat(earlier.slice(0, maxRunsPerKey - 1));
    if (earlier.length === maxRunsPerKey) return;

    this.#holders.push(record);
    const oldest = this.#holders.size > this.#capacity ? this.#holders.shift() : undefined;
    if (oldest?.history?.pop() && oldest.history.length === 0) oldest.history = undefined;
  }
}
