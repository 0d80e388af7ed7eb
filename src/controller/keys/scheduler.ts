import {
  backoffDelay,
  Cancellation,
  deferred,
  type Backoff,
  type Clock,
} from "../../base/index.ts";
import { WorkQueue, type KeyOwnership, type KeySet, type Workers } from "../../queue/index.ts";
import { pausedUntil } from "./fights.ts";
import { KeyRecord, type RunRequest } from "./key-record.ts";
import type { Tracker } from "./tracker.ts";

export type RunOutcome =
  /** The backoff is reset. The key runs again after the delay, if one is given. */
  | { readonly type: "done"; readonly againAfterMs?: number | undefined }
  /** The run has not got to its work, and is repeated after the delay. */
  | { readonly type: "postponed"; readonly againAfterMs: number }
  /** The key runs again after this delay, or else after its backoff. */
  | { readonly type: "retry"; readonly afterMs?: number | undefined }
  /** There is no object to serve, so the key's record is dropped. */
  | { readonly type: "gone" };

export interface Attempt {
  readonly aborting: Cancellation;
  /** How long the key waited for a worker. */
  readonly waitedMs: number;
}

interface Options {
  readonly clock: Clock;
  readonly concurrency: number;
  readonly workers?: Workers | undefined;
  readonly backoff: Backoff;
  readonly ownership: Pick<KeyOwnership, "owns">;
  readonly tracker: Tracker;
  readonly work: (record: KeyRecord, attempt: Attempt) => Promise<RunOutcome>;
  /** `work` rejected, which is a bug in Keelson. The key is retried. */
  readonly onError: (error: unknown, key: string) => void;
  readonly onAdd: () => void;
  /** The key's record has been dropped. */
  readonly onDrop: (key: string) => void;
}

const maxRequestsDuringRun = 10_000;

function isOfItself({ trigger: { type } }: RunRequest): boolean {
  return type === "start" || type === "added" || type === "modified";
}

/**
 * A controller's work queue, and the record of each key. It takes only keys that this replica owns,
 * and ignores the watch events of a key's own writes.
 */
export class Scheduler {
  readonly queue: WorkQueue<string>;
  readonly #options: Options;
  readonly #records = new Map<string, KeyRecord>();

  constructor(options: Options) {
    this.#options = options;
    this.queue = new WorkQueue({ ...options, work: (key, waitedMs) => this.#work(key, waitedMs) });
  }

  get size(): number {
    return this.#records.size + this.queue.size;
  }

  find(key: string): KeyRecord | undefined {
    return this.#records.get(key);
  }

  records(): Iterable<KeyRecord> {
    return this.#records.values();
  }

  request(key: string, request: RunRequest): void {
    if (!this.#options.ownership.owns(key)) return;
    const record = this.#recordOf(key);
    const held = record.run?.requests;
    if (held !== undefined && held.length < maxRequestsDuringRun) return void held.push(request);
    if (request.transition !== undefined && record.isOwnWrite(request.transition)) return;
    record.addTrigger(request.trigger);
    if (isOfItself(request)) record.unseenSince ??= this.#options.clock.now();
    this.#options.onAdd();
    const pauseEnd = record.rewrites && pausedUntil(record.rewrites, request.contested?.());
    const delayMs = Math.max(
      request.delayMs ?? 0,
      Math.max(record.notBefore, pauseEnd ?? 0) - this.#options.clock.now(),
    );
    this.queue.add(key, { delayMs, priority: request.priority });
  }

  /** The record of a key that this replica owns, to note something that its next run must know. */
  record(key: string): KeyRecord | undefined {
    return this.#options.ownership.owns(key) ? this.#recordOf(key) : undefined;
  }

  /** Whether the object of any other key has changed by this time, and no run has ended for that. */
  hasUnseenChange({ key, until }: { key: string; until: number }): boolean {
    for (const { key: other, unseenSince = Infinity, run } of this.#records.values()) {
      if (other !== key && (unseenSince <= until || run?.requests.some(isOfItself))) return true;
    }
    return false;
  }

  /** Fires the signal of the key's run, if it has one in progress. */
  abortRun(key: string, reason: unknown): void {
    this.#records.get(key)?.run?.aborting.abort(reason);
  }

  /** Forgets keys that are no longer ours. Resolves when their runs in progress have ended. */
  async release(keys: KeySet, reason?: unknown): Promise<void> {
    const running: Promise<void>[] = [];
    for (const record of this.#records.values()) {
      if (!keys(record.key)) continue;
      if (record.run === undefined) this.#drop(record);
      else running.push(record.run.ended.promise);

      if (reason !== undefined) this.abortRun(record.key, reason);
    }
    await Promise.all(running);
  }

  #recordOf(key: string): KeyRecord {
    let record = this.#records.get(key);
    if (record === undefined) this.#records.set(key, (record = new KeyRecord(key)));
    return record;
  }

  #drop(record: KeyRecord): void {
    this.#options.tracker.forgetReads(record);
    this.#records.delete(record.key);
    this.#options.onDrop(record.key);
    if (!this.#options.ownership.owns(record.key)) this.queue.remove(record.key);
  }

  async #work(key: string, waitedMs: number): Promise<number | undefined> {
    const { work, onError, ownership, backoff, clock } = this.#options;
    const record = this.#recordOf(key);
    // A process that was frozen gets here before any timer has told it what it has lost.
    if (!ownership.owns(key)) {
      this.#drop(record);
      return undefined;
    }
    const aborting = new Cancellation();
    const ended = deferred();
    const requests: RunRequest[] = [];
    const startedAt = clock.now();
    record.run = { aborting, ended, requests };
    try {
      const outcome = await work(record, { aborting, waitedMs }).catch((error): RunOutcome => {
        onError(error, key);
        return { type: "retry" };
      });
      if (outcome.type !== "postponed") record.unseenSince = undefined;
      // A deletion that came during the run may have left something to do in the record.
      const isGone = outcome.type === "gone" && requests.length === 0;
      const isOurs = ownership.owns(key);
      if (isGone || !isOurs) this.#drop(record);
      if (outcome.type === "gone" || !isOurs) return undefined;
      record.retries = outcome.type === "retry" ? record.retries + 1 : 0;
      record.isRetryChosen = outcome.type === "retry" && outcome.afterMs !== undefined;
      const retryDelay = (askedMs: number | undefined): number =>
        askedMs === undefined
          ? backoffDelay(record.retries, backoff)
          : Math.max(askedMs, backoff.initialMs);
      const delayMs = outcome.type === "retry" ? retryDelay(outcome.afterMs) : outcome.againAfterMs;
      return delayMs === undefined ? undefined : Math.max(delayMs, record.notBefore - clock.now());
    } finally {
      record.run = undefined;
      ended.resolve();
      for (const request of requests) this.request(key, request);
      // A change that came during the run may have come at its very start.
      record.unseenSince &&= Math.min(record.unseenSince, startedAt);
    }
  }
}
