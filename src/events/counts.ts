import { LogLimiter, messageOf, type Clock, type Logger, type Metrics } from "../base/index.ts";
import { isApiError, isNamespaceTerminating } from "../client/index.ts";
import { formatKey } from "../resource/index.ts";
import { namespaceOf, type RecordedEvent } from "./event.ts";
import type { SkipCause } from "./recorder.ts";

const explanations: Readonly<Record<DropCause, string>> = {
  invalid: "it is not valid",
  budget: "its subject has used up the budget for this reason",
  "backlog-full": "the backlog is full",
  forbidden: "a permission is missing",
  rejected: "the server refused it",
  "retries-exhausted": "the server could not be reached",
  closed: "the pipeline was closed",
};

/** Why an Event was not stored. */
export type DropCause =
  "invalid" | "budget" | "backlog-full" | "forbidden" | "rejected" | "retries-exhausted" | "closed";

/** Counts of `record` calls. `recorded` is always the sum of the next four. */
export interface EventStats {
  readonly recorded: number;
  readonly delivered: number;
  readonly skipped: number;
  readonly dropped: number;
  readonly pending: number;
  readonly skippedBy: Readonly<Record<SkipCause, number>>;
  readonly droppedBy: Readonly<Record<DropCause, number>>;
}

interface Drop {
  readonly calls?: number;
  readonly event?: RecordedEvent;
  readonly error?: unknown;
}

/** Accounts for every `record` call, and says why any was dropped. */
export class EventCounts {
  recorded = 0;
  delivered = 0;
  pending = 0;
  readonly skippedBy = { omitted: 0, unnamed: 0 };
  readonly #droppedBy = Object.fromEntries(
    Object.keys(explanations).map((cause) => [cause, 0]),
  ) as Record<DropCause, number>;
  readonly #logger: Logger;
  readonly #limiter: LogLimiter;

  constructor(logger: Logger, clock: Clock) {
    this.#logger = logger;
    this.#limiter = new LogLimiter(clock);
  }

  drop(cause: DropCause, { calls = 1, event, error }: Drop): void {
    this.#droppedBy[cause] += calls;
    // Whoever deletes a namespace does not miss its Events.
    if (event && isNamespaceTerminating(error, namespaceOf(event))) {
      return this.#logger.debug(
        { cause },
        "An Event was dropped, as its namespace is being deleted",
      );
    }
    const allowed = this.#limiter.allow(cause);
    if (allowed === undefined) return;
    const subject = event && { reason: event.reason, subject: formatKey(event.regarding) };
    const detail = error === undefined ? "" : `: ${messageOf(error)}`;
    const remedy =
      cause === "forbidden" && event && isApiError(error) && error.resource.startsWith("events")
        ? `. Add this rule to a Role in namespace ${namespaceOf(event)}, or to a ClusterRole: ` +
          '{ apiGroups: ["events.k8s.io"], resources: ["events"], verbs: ["create", "patch"] }'
        : "";
    const message = `An Event was dropped, as ${explanations[cause]}${detail}${remedy}`;
    this.#logger.warn({ cause, ...subject, ...allowed }, message);
  }

  stats(): EventStats {
    const sum = (counts: object): number => Object.values(counts).reduce((a, b) => a + b, 0);
    return {
      recorded: this.recorded,
      delivered: this.delivered,
      skipped: sum(this.skippedBy),
      dropped: sum(this.#droppedBy),
      pending: this.pending,
      skippedBy: { ...this.skippedBy },
      droppedBy: { ...this.#droppedBy },
    };
  }
}

/** Shows a pipeline's counts as metrics, until the returned function is called. */
export function collectEventMetrics(metrics: Metrics, read: () => EventStats): () => void {
  const stopTotals = metrics.collect(
    {
      name: "keelson_events_total",
      help: "Recorded Events, by how they ended.",
      type: "counter",
      labels: ["outcome", "cause"],
    },
    () => {
      const { delivered, skippedBy, droppedBy } = read();
      const outcomes = { delivered: { "": delivered }, skipped: skippedBy, dropped: droppedBy };
      return Object.entries(outcomes).flatMap(([outcome, counts]) =>
        Object.entries(counts).map(([cause, count]) => [{ outcome, cause }, count] as const),
      );
    },
  );
  const stopPending = metrics.collect(
    {
      name: "keelson_events_pending",
      help: "Recorded Events not yet written.",
      type: "gauge",
      labels: [],
    },
    () => [[{}, read().pending]],
  );
  return () => {
    stopTotals();
    return stopPending();
  };
}
