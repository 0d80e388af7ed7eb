import type { KeyOwnership } from "../../queue/index.ts";
import { isFight } from "./fights.ts";
import type { Scheduler } from "./scheduler.ts";

/** A key that has work ahead of it. */
export interface PendingKey {
  readonly controller: string;
  readonly key: string;
  readonly state: string;
  /** 0 if it runs, or waits for a worker. */
  readonly dueInMs: number;
  /** It is being retried with backoff, and not at a time that a `RetryableError` chose. */
  readonly isBackingOff: boolean;
  /** Another writer has kept undoing its writes, so a change may wait some seconds for its run. */
  readonly isInFight: boolean;
}

/** What one controller's keys are doing, for `explain`, the debug page and the test kit. */
export class KeyStates {
  readonly #scheduler: Scheduler;
  readonly #id: string;
  readonly #ownership: KeyOwnership;

  constructor(scheduler: Scheduler, { id, ownership }: { id: string; ownership: KeyOwnership }) {
    this.#scheduler = scheduler;
    this.#id = id;
    this.#ownership = ownership;
  }

  stateOf(key: string): string {
    const record = this.#scheduler.find(key);
    if (record === undefined) return this.#ownership.owns(key) ? "unknown" : "not-owned";
    if (record.run !== undefined) return "running";
    if (record.failure !== undefined) return record.failure.isTerminal ? "failed" : "failing";
    if (record.isPaused) return "paused";
    const dueInMs = this.#scheduler.queue.dueInMs(key);
    return dueInMs === undefined ? "idle" : dueInMs > 0 ? "scheduled" : "queued";
  }

  /** With sharding, the replica that works on the key. */
  holderOf(key: string): string | undefined {
    return this.#ownership.holderOf?.(key);
  }

  pending(): PendingKey[] {
    return [...this.#scheduler.records()].flatMap((record) => {
      const { key, run, retries, isRetryChosen, rewrites } = record;
      const dueInMs = run ? 0 : this.#scheduler.queue.dueInMs(key);
      if (dueInMs === undefined) return [];
      return {
        controller: this.#id,
        key,
        state: this.stateOf(key),
        dueInMs,
        isBackingOff: retries > 0 && !isRetryChosen,
        isInFight: [...(rewrites?.values() ?? [])].some(isFight),
      };
    });
  }
}
