import { callAll, type Metrics, type MetricSpec, type Sample } from "../base/index.ts";
import type { Trigger } from "./context.ts";

/** controller-runtime's names for how a run ended. `requeue` is a run that was called off. */
export type RunResult = "success" | "requeue_after" | "requeue" | "error";

/** One measurement, as a `StatsReporter` gets it. */
export type Stat = {
  readonly controller: string;
  readonly key: string;
  /** For a controller with `in`. */
  readonly cluster?: string;
} & (
  | {
      readonly type: "reconcile";
      readonly result: RunResult;
      readonly durationMs: number;
      /** How long the key waited for a worker. */
      readonly waitedMs: number;
      /** Keys that were ready and waiting when the run ended. */
      readonly queueDepth: number;
      readonly triggers: readonly Trigger[];
    }
  /** The Ready condition became True for the first time, this long after the object's creation. */
  | { readonly type: "ready"; readonly latencyMs: number }
  | { readonly type: "count"; readonly name: string; readonly amount: number }
);

/** Receives a controller's measurements, for a metrics system of your own. */
export interface StatsReporter {
  report(stat: Stat): void;
}

interface QueueReading {
  readonly depth: { readonly high: number; readonly low: number };
  running(): { forMs: number }[];
}

const seconds = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];
const readySeconds = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1_800, 3_600];
const maxCountNames = 100;

type Add = (value: number) => void;

/** A controller's metrics. Where controller-runtime has one of the same meaning, so is its name. */
export class ControllerMetrics implements StatsReporter {
  readonly added: Add;
  readonly terminalError: Add;
  readonly timeout: Add;
  readonly loop: Add;
  readonly stop: () => void;
  readonly #metrics: Metrics;
  readonly #results: Record<RunResult, Add>;
  readonly #duration: Add;
  readonly #waited: Add;
  readonly #ready: Add;
  readonly #counts = new Map<string, Add>();

  constructor(
    metrics: Metrics,
    {
      controller,
      concurrency,
      queue,
    }: { controller: string; concurrency: number; queue: QueueReading },
  ) {
    this.#metrics = metrics;
    const own = { controller };
    const queued = { name: controller, controller };
    const labelsFor = (name: string) => (name.startsWith("workqueue") ? queued : own);
    const counter = (name: string, help: string, more = {}): Add => {
      const labels = { ...labelsFor(name), ...more };
      return metrics.instrument(
        { name, help, type: "counter", labels: Object.keys(labels) },
        labels,
      );
    };
    const histogram = (name: string, help: string, buckets = seconds): Add => {
      const labels = labelsFor(name);
      return metrics.instrument(
        { name, help, type: "histogram", labels: Object.keys(labels), buckets },
        labels,
      );
    };
    const gauge = (name: string, help: string, read: () => number): (() => void) => {
      const labels = labelsFor(name);
      return metrics.collect({ name, help, type: "gauge", labels: Object.keys(labels) }, () => [
        [labels, read()],
      ]);
    };

    const total = (result: RunResult): Add =>
      counter("controller_runtime_reconcile_total", "Runs, by result.", { result });
    const retries = counter("workqueue_retries_total", "Runs that were scheduled with a delay.");
    const errors = counter("controller_runtime_reconcile_errors_total", "Runs that failed.");
    this.#results = {
      success: total("success"),
      requeue: total("requeue"),
      requeue_after: callAll([total("requeue_after"), retries]),
      error: callAll([total("error"), errors, retries]),
    };
    this.added = counter("workqueue_adds_total", "Requests for a run.");
    this.terminalError = counter(
      "controller_runtime_terminal_reconcile_errors_total",
      "Failed runs that are not retried.",
    );
    this.timeout = counter(
      "controller_runtime_reconcile_timeouts_total",
      "Runs that passed their timeout.",
    );
    this.loop = counter(
      "keelson_reconcile_loops_total",
      "Keys that were found to keep running themselves.",
    );
    this.#duration = callAll([
      histogram("controller_runtime_reconcile_time_seconds", "How long a run took."),
      histogram("workqueue_work_duration_seconds", "How long a worker had a key."),
    ]);
    this.#waited = histogram(
      "workqueue_queue_duration_seconds",
      "How long a key waited for a worker.",
    );
    this.#ready = histogram(
      "keelson_ready_latency_seconds",
      "Time from an object's creation to Ready.",
      readySeconds,
    );

    const ages = (): number[] => queue.running().map(({ forMs }) => forMs / 1_000);
    const depth: MetricSpec = {
      name: "workqueue_depth",
      help: "Keys that wait for a worker.",
      type: "gauge",
      labels: ["name", "controller", "priority"],
    };
    this.stop = callAll([
      gauge(
        "controller_runtime_max_concurrent_reconciles",
        "The limit on runs at a time.",
        () => concurrency,
      ),
      gauge("controller_runtime_active_workers", "Runs in progress.", () => ages().length),
      gauge("workqueue_unfinished_work_seconds", "The summed age of the runs in progress.", () =>
        ages().reduce((a, b) => a + b, 0),
      ),
      gauge(
        "workqueue_longest_running_processor_seconds",
        "The age of the oldest run in progress.",
        () => Math.max(0, ...ages()),
      ),
      metrics.collect(depth, (): Sample[] => [
        [{ ...queued, priority: "0" }, queue.depth.high],
        [{ ...queued, priority: "-100" }, queue.depth.low],
      ]),
    ]);
  }

  report(stat: Stat): void {
    if (stat.type === "ready") this.#ready(stat.latencyMs / 1_000);
    else if (stat.type === "count") this.#counter(stat.controller, stat.name)(stat.amount);
    else {
      this.#results[stat.result](1);
      this.#duration(stat.durationMs / 1_000);
      this.#waited(stat.waitedMs / 1_000);
    }
  }

  #counter(controller: string, given: string): Add {
    const name = this.#counts.has(given) || this.#counts.size < maxCountNames ? given : "other";
    const spec: MetricSpec = {
      name: "keelson_reconciler_counts_total",
      help: "What reconcilers count through ctx.stats.",
      type: "counter",
      labels: ["controller", "name"],
    };
    if (!this.#counts.has(name))
      this.#counts.set(name, this.#metrics.instrument(spec, { controller, name }));
    return this.#counts.get(name)!;
  }
}
