import {
  checkNumbers,
  checkOptionNames,
  logError,
  LogLimiter,
  prometheusMetrics,
  type Clock,
  type Logger,
  type MetricsRegistry,
} from "../base/index.ts";
import { apiClientOf, type Client } from "../client/index.ts";
import { formatKey } from "../resource/index.ts";
import { Flow } from "../transport/index.ts";
import { collectEventMetrics, EventCounts, type EventStats } from "./counts.ts";
import { Delivery } from "./delivery.ts";
import type { RecordedEvent } from "./event.ts";
import {
  createRecorder,
  type EventRecorder,
  type RecorderOptions,
  type RecorderSink,
} from "./recorder.ts";
import { SeriesTable } from "./series.ts";
import { seriesWriter, type WriteSeries } from "./writer.ts";

/** The options of `createEventPipeline`. */
export interface EventPipelineOptions {
  readonly client: Client;
  /** Writes at a time. Default: 3. */
  readonly workers?: number | undefined;
  /** After 2, 8 and 32 s, and then each minute. Default: 3. */
  readonly retries?: number | undefined;
  /** Event objects that may wait to be written. Default: 10,000. */
  readonly maxBacklog?: number | undefined;
  /** `false` makes each call an Event of its own. */
  readonly series?: boolean | undefined;
  /** New Event objects for each subject and reason. Default: 25, then one in 5 minutes. */
  readonly budget?: false | { readonly burst?: number; readonly refillMs?: number } | undefined;
  /** Default: the client's. */
  readonly logger?: Logger | undefined;
  readonly metrics?: { readonly registry: MetricsRegistry } | undefined;
  readonly clock?: Clock | undefined;
}

/** Delivers the Events of any number of recorders. Whoever creates it closes it. */
export interface EventPipeline {
  recorder(options: RecorderOptions): EventRecorder;
  /** Calls back with each Event as it is recorded, until the returned function is called. */
  subscribe(listener: (event: RecordedEvent) => void): () => void;
  stats(): EventStats;
  /** Writes what has been recorded so far, waiting 10 s at most by default. It stays open. */
  flush(options?: { readonly timeoutMs?: number | undefined }): Promise<EventStats>;
  /** Flushes. At the deadline it aborts, and counts the rest as dropped. */
  close(options?: { readonly timeoutMs?: number | undefined }): Promise<EventStats>;
}

/** Nothing starts before the first Event, and an idle pipeline keeps no process alive. */
export function createEventPipeline(options: EventPipelineOptions): EventPipeline {
  const known = "client workers retries maxBacklog series budget logger metrics clock".split(" ");
  checkOptionNames(options, { of: "createEventPipeline", known });
  const client = apiClientOf(options.client).with({ flow: new Flow() });
  const { clock = client.connection.clock, logger = client.connection.logger } = options;
  return pipelineOn(seriesWriter(client, clock), { ...options, clock, logger });
}

type Settings = Omit<EventPipelineOptions, "client"> & { clock: Clock; logger: Logger };

export function pipelineOn(write: WriteSeries, settings: Settings): EventPipeline {
  const { clock, logger, workers = 3, retries = 3, maxBacklog = 10_000, budget } = settings;
  const { burst = 25, refillMs = 300_000 } = budget || {};
  checkNumbers({ workers, maxBacklog, "budget.burst": burst }, { isInteger: true });
  checkNumbers({ retries }, { min: 0, isInteger: true });
  checkNumbers({ "budget.refillMs": refillMs });

  const counts = new EventCounts(logger, clock);
  const delivery = new Delivery({ clock, counts, write, workers, retries, maxBacklog });
  const table = new SeriesTable({
    clock,
    hasSeries: settings.series !== false,
    budget: budget === false ? undefined : { burst, refillMs },
  });
  const subscribers = new Subscribers(logger, clock);
  // The totals stay in the registry after the close, so that a last scrape can read them.
  collectEventMetrics(prometheusMetrics(settings.metrics?.registry), () => counts.stats());
  let closing: Promise<unknown> | undefined;

  const sink: RecorderSink = {
    accept(event, findUid) {
      counts.recorded += 1;
      const series = closing ? undefined : table.place(event, findUid);
      if (series === undefined) counts.drop(closing ? "closed" : "budget", { event });
      else delivery.add(series);
      subscribers.tell(event);
    },
    skip(cause, reason) {
      const why =
        cause === "omitted" ? "its reason is in omitReasons" : "its subject has no name yet";
      logger.debug({ cause, reason }, `An Event was skipped, as ${why}`);
      counts.recorded += 1;
      counts.skippedBy[cause] += 1;
    },
    refuse(problem) {
      counts.recorded += 1;
      counts.drop("invalid", { error: problem });
    },
  };
  const pipeline: EventPipeline = {
    recorder: (options) => createRecorder(options, sink),
    subscribe: (listener) => subscribers.add(listener),
    stats: () => counts.stats(),
    async flush({ timeoutMs = 10_000 } = {}) {
      checkNumbers({ timeoutMs }, { min: 0 });
      await delivery.flush(timeoutMs);
      return counts.stats();
    },
    async close({ timeoutMs = 10_000 } = {}) {
      checkNumbers({ timeoutMs }, { min: 0 });
      await (closing ??= delivery.flush(timeoutMs).then(() => delivery.abort()));
      return counts.stats();
    },
  };
  return Object.assign(pipeline, { [ownRegistry]: settings.metrics?.registry });
}

const ownRegistry = Symbol("ownRegistry");

/** The registry that a pipeline reports to by itself, so that nobody reports it there twice. */
export function registryOf(pipeline: EventPipeline): MetricsRegistry | undefined {
  return (pipeline as { [ownRegistry]?: MetricsRegistry })[ownRegistry];
}

/** The log and the subscribers. One that fails disturbs neither the others nor the caller. */
class Subscribers {
  readonly #listeners = new Set<(event: RecordedEvent) => unknown>();
  readonly #logger: Logger;
  readonly #limiter: LogLimiter;

  constructor(logger: Logger, clock: Clock) {
    this.#logger = logger;
    this.#limiter = new LogLimiter(clock);
    this.add(({ component, type, reason, regarding, message }) => {
      const subject = `${regarding.kind} ${formatKey(regarding)}`;
      logger.debug({ component, type, reason, subject }, `Event: ${message}`);
    });
  }

  add(listener: (event: RecordedEvent) => unknown): () => void {
    // A wrapper of its own, so that one function can be subscribed twice.
    const subscription = (event: RecordedEvent): unknown => listener(event);
    this.#listeners.add(subscription);
    return () => void this.#listeners.delete(subscription);
  }

  tell(event: RecordedEvent): void {
    for (const listener of this.#listeners) {
      try {
        const result = listener(event);
        if (result instanceof Promise) result.catch(this.#report);
      } catch (error) {
        this.#report(error);
      }
    }
  }

  readonly #report = (err: unknown): void => {
    const allowed = this.#limiter.allow("subscriber");
    if (allowed) logError(this.#logger, { err, ...allowed }, "A subscriber to Events failed");
  };
}
