import { setImmediate as nextTurn } from "node:timers/promises";
import type { Clock, Timer } from "../base/index.ts";

interface Pending {
  readonly dueAt: number;
  readonly callback: () => void;
}

/** A clock that moves only when told to. Pass it wherever Keelson takes a `clock`. */
export class ManualClock implements Clock {
  readonly #epoch: number;
  readonly #pending = new Set<Pending>();
  #now = 0;

  constructor(start: Date = new Date("2030-01-01T00:00:00Z")) {
    this.#epoch = start.getTime();
  }

  /** How many timers are set. */
  get pendingTimers(): number {
    return this.#pending.size;
  }

  now(): number {
    return this.#now;
  }

  wallTime(): number {
    return this.#epoch + Math.floor(this.#now);
  }

  after(delayMs: number, callback: () => void): Timer {
    const pending = { dueAt: this.#now + Math.max(0, delayMs), callback };
    this.#pending.add(pending);
    return { cancel: () => void this.#pending.delete(pending) };
  }

  /** Fires the timers that fall due, in order, and lets the work that each one starts settle. */
  async advance(durationMs: number): Promise<void> {
    const end = this.#now + durationMs;
    await settle();
    for (let next = this.#earliest(); next && next.dueAt <= end; next = this.#earliest()) {
      this.#pending.delete(next);
      this.#now = Math.max(this.#now, next.dueAt);
      next.callback();
      await settle();
    }
    this.#now = Math.max(this.#now, end);
  }

  #earliest(): Pending | undefined {
    let earliest: Pending | undefined;
    for (const pending of this.#pending) {
      if (earliest === undefined || pending.dueAt < earliest.dueAt) earliest = pending;
    }
    return earliest;
  }
}

/** Waits until no more work is queued for the next turn of the event loop. I/O is not awaited. */
async function settle(): Promise<void> {
  for (let turns = 0; turns < 10_000; turns++) {
    await nextTurn();
    if (!process.getActiveResourcesInfo().includes("Immediate")) return;
  }
}
