import type { Clock } from "../../base/index.ts";
import type { KeyOwnership } from "../../queue/index.ts";
import type { RunHistory, RunNote } from "../notes.ts";
import { presentLoop } from "./loops.ts";
import { isFight } from "./fights.ts";
import type { KeyRecord } from "./key-record.ts";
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

/** What a controller knows of one object, at one moment. */
export interface KeySnapshot {
  /** Newest first, without the one in progress. */
  readonly runs: readonly RunNote[];
  readonly running: RunNote | undefined;
  /** The signal of that run has fired. */
  readonly isAborted: boolean;
  readonly failure: KeyRecord["failure"];
  readonly isPaused: boolean;
  /** The warning about the loop or the fight that it is in. */
  readonly loop: string | undefined;
  /** Until its next run. It is 0 while it waits for a worker, and `undefined` if none is planned. */
  readonly dueInMs: number | undefined;
  /** For how long it has had a state for which no run has ended. */
  readonly unseenForMs: number;
}

interface Options {
  readonly id: string;
  readonly ownership: KeyOwnership;
  readonly history: RunHistory;
  readonly clock: Clock;
}

/** What one controller's keys are doing, for `explain`, the debug page and the test kit. */
export class KeyStates {
  readonly #scheduler: Scheduler;
  readonly #options: Options;

  constructor(scheduler: Scheduler, options: Options) {
    this.#scheduler = scheduler;
    this.#options = options;
  }

  stateOf(key: string): string {
    const record = this.#scheduler.find(key);
    if (record === undefined) return this.#options.ownership.owns(key) ? "unknown" : "not-owned";
    if (record.run !== undefined) return "running";
    if (record.failure !== undefined) return record.failure.isTerminal ? "failed" : "failing";
    if (record.isPaused) return "paused";
    const dueInMs = this.#scheduler.queue.dueInMs(key);
    return dueInMs === undefined ? "idle" : dueInMs > 0 ? "scheduled" : "queued";
  }

  /** `undefined` if this replica has not been asked to run the key, or has found nothing to do. */
  snapshotOf({ key, uid }: { key: string; uid: string }): KeySnapshot | undefined {
    const { history, clock } = this.#options;
    const record = this.#scheduler.find(key);
    if (record === undefined) return undefined;
    // Until the new object's first run, the record is about an earlier one of the same name.
    const own = record.uid === uid ? record : undefined;
    return {
      runs: own ? history.runsOf(key) : [],
      running: own?.run?.note,
      isAborted: own?.run?.aborting.aborted ?? false,
      failure: own?.failure,
      isPaused: own?.isPaused ?? false,
      loop: own && presentLoop(own, this.#options),
      dueInMs: record.run ? (own ? undefined : 0) : this.#scheduler.queue.dueInMs(key),
      unseenForMs: clock.now() - (record.unseenSince ?? clock.now()),
    };
  }

  /** With sharding, the replica that works on the key. */
  holderOf(key: string): string | undefined {
    return this.#options.ownership.holderOf?.(key);
  }

  pending(): PendingKey[] {
    return [...this.#scheduler.records()].flatMap((record) => {
      const { key, run, retries, isRetryChosen, rewrites } = record;
      const dueInMs = run ? 0 : this.#scheduler.queue.dueInMs(key);
      if (dueInMs === undefined) return [];
      return {
        controller: this.#options.id,
        key,
        state: this.stateOf(key),
        dueInMs,
        isBackingOff: retries > 0 && !isRetryChosen,
        isInFight: [...(rewrites?.values() ?? [])].some(isFight),
      };
    });
  }
}
