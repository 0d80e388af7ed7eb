import {
  backoffDelay,
  deferred,
  retryAfterOf,
  settlesWithin,
  sharedAbortController,
  type Clock,
} from "../base/index.ts";
import { isApiError, isTransient } from "../client/index.ts";
import { WorkQueue } from "../queue/index.ts";
import type { DropCause, EventCounts } from "./counts.ts";
import type { Series } from "./series.ts";
import type { WriteSeries } from "./writer.ts";

interface DeliveryOptions {
  readonly clock: Clock;
  readonly counts: EventCounts;
  readonly write: WriteSeries;
  readonly workers: number;
  readonly retries: number;
  readonly maxBacklog: number;
}

/** 2, 8 and 32 s: three retries outlast a restart of the API server. */
const retryBackoff = { initialMs: 2_000, factor: 4, maxMs: 60_000, jitter: 0.25 };
/** The pause between two writes of one series. */
const seriesPace = { initialMs: 1_000, maxMs: 60_000 };
/** During a flush its deadline limits the retries, not their number. */
const hurriedRetryMs = 500;

interface Flush {
  /** For each series, the calls that it had when the flush began. */
  readonly awaited: Map<Series, number>;
  readonly resolve: () => void;
}

/** Writes series to the server, and settles each of their calls as delivered or dropped. */
export class Delivery {
  readonly #options: DeliveryOptions;
  readonly #queue: WorkQueue<Series>;
  readonly #aborting = sharedAbortController();
  /** The series that have calls to write, oldest first. */
  readonly #backlog = { Normal: new Set<Series>(), Warning: new Set<Series>() };
  readonly #writing = new Set<Series>();
  readonly #flushes = new Set<Flush>();

  constructor(options: DeliveryOptions) {
    this.#options = options;
    this.#queue = new WorkQueue({
      clock: options.clock,
      concurrency: options.workers,
      work: (series) => this.#deliver(series),
      onError: (error, series) => this.#drop(series, "rejected", error),
    });
  }

  /** Counts one more call toward the series. */
  add(series: Series): void {
    const { clock, counts } = this.#options;
    series.calls += 1;
    series.seenAt = clock.now();
    series.lastAt = clock.wallTime();
    series.firstAt ||= series.lastAt;
    counts.pending += 1;
    if (this.#backlog[series.event.type].has(series)) return;
    if (!this.#makeRoomFor(series)) return this.#drop(series, "backlog-full");
    this.#backlog[series.event.type].add(series);
    this.#schedule(series, this.#pauseFor(series));
  }

  /** Writes what is pending without the usual pauses. Whether that was done in time. */
  async flush(timeoutMs: number): Promise<boolean> {
    const awaited = new Map(this.#pending().map((series) => [series, series.calls]));
    if (awaited.size === 0) return true;
    const { promise, resolve } = deferred();
    const flush = { awaited, resolve };
    this.#flushes.add(flush);
    for (const series of awaited.keys()) this.#schedule(series, 0);
    const isDone = await settlesWithin(promise, { timeoutMs, clock: this.#options.clock });
    this.#flushes.delete(flush);
    return isDone;
  }

  /** Aborts the writes in flight, and drops all that is left. */
  async abort(): Promise<void> {
    this.#aborting.abort();
    await this.#queue.stop();
    for (const series of this.#pending()) this.#drop(series, "closed");
  }

  #pending(): Series[] {
    return [...this.#backlog.Warning, ...this.#backlog.Normal];
  }

  /** A Warning takes the place of the oldest Normal Event. */
  #makeRoomFor({ event }: Series): boolean {
    const { Normal, Warning } = this.#backlog;
    if (Normal.size + Warning.size < this.#options.maxBacklog) return true;
    for (const series of event.type === "Warning" ? Normal : []) {
      if (this.#writing.has(series)) continue;
      this.#drop(series, "backlog-full");
      return true;
    }
    return false;
  }

  #schedule(series: Series, delayMs: number): void {
    this.#queue.add(series, {
      delayMs,
      priority: series.event.type === "Warning" ? "high" : "low",
    });
  }

  #pauseFor(series: Series): number {
    const dueAt = series.writtenAt + backoffDelay(series.writes, seriesPace);
    return Math.max(0, dueAt - this.#options.clock.now());
  }

  #isAwaited(series: Series): boolean {
    return [...this.#flushes].some(({ awaited }) => awaited.has(series));
  }

  /** Resolves to the delay before the next write, if there is to be one. */
  async #deliver(series: Series): Promise<number | undefined> {
    const { write, counts, clock } = this.#options;
    const { calls } = series;
    if (calls === series.settled) return undefined;
    if (series.notBefore > clock.now()) return series.notBefore - clock.now();
    this.#writing.add(series);
    try {
      await write(series, { calls, signal: this.#aborting.signal });
    } catch (error) {
      return this.#afterFailure(series, error);
    } finally {
      this.#writing.delete(series);
    }
    series.writes += 1;
    series.writtenAt = clock.now();
    series.failures = 0;
    counts.delivered += calls - series.settled;
    this.#settle(series, calls);
    if (series.calls === calls) return undefined;
    return this.#isAwaited(series) ? 0 : this.#pauseFor(series);
  }

  #afterFailure(series: Series, error: unknown): number | undefined {
    if (this.#aborting.signal.aborted) return undefined;
    series.notBefore = this.#options.clock.now() + retryAfterOf(error);
    if (!isTransient(error)) this.#drop(series, causeOfRejection(error), error);
    else if (this.#isAwaited(series)) return hurriedRetryMs;
    else if (++series.failures > this.#options.retries)
      this.#drop(series, "retries-exhausted", error);
    else return backoffDelay(series.failures, retryBackoff);
    return undefined;
  }

  #drop(series: Series, cause: DropCause, error?: unknown): void {
    const calls = series.calls - series.settled;
    series.isAbandoned = true;
    series.wasRejected = cause === "rejected" || cause === "forbidden";
    this.#queue.remove(series);
    this.#settle(series, series.calls);
    this.#options.counts.drop(cause, { calls, event: series.event, error });
  }

  #settle(series: Series, calls: number): void {
    this.#options.counts.pending -= calls - series.settled;
    series.settled = calls;
    if (calls === series.calls) this.#backlog[series.event.type].delete(series);
    for (const { awaited, resolve } of this.#flushes) {
      if (calls >= (awaited.get(series) ?? Infinity)) awaited.delete(series);
      if (awaited.size === 0) resolve();
    }
  }
}

/** A terminating namespace and a full quota also give a 403, and no RBAC rule would help. */
function causeOfRejection(error: unknown): DropCause {
  const isForbidden = isApiError(error, "Forbidden") && error.causes.length === 0;
  return isForbidden && !error.message.includes("exceeded quota") ? "forbidden" : "rejected";
}
