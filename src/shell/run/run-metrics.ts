import { readFileSync } from "node:fs";
import { callAll, ignore, type MetricLabels, type Metrics, type Sample } from "../../base/index.ts";

const buckets = [0, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500];

export type RunLabels = Readonly<Record<"hook" | "binding" | "queue", string>>;

function readProc(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, "latin1");
  } catch {
    return ""; // The process has ended, or this is not Linux.
  }
}

export function peakRssOf(pid: number): number {
  return 1_024 * Number(/VmHWM:\s+(\d+)/.exec(readProc(`${pid}/status`))?.[1] ?? 0);
}

/** shell-operator's metrics, under its names. */
export class ShellMetrics {
  readonly #metrics: Metrics;
  readonly #prefix: string;
  readonly #instruments = new Map<string, (value: number) => void>();
  readonly #gauges = new Map<string, Map<string, Sample>>();
  readonly #stops: (() => void)[] = [];
  #childTicks = [0, 0];

  constructor(metrics: Metrics, prefix: string) {
    this.#metrics = metrics;
    this.#prefix = prefix;
    this.cpuOfEndedHooks();
  }

  /** A name that ends in `_total` or `_ticks` is a counter's, and any other a histogram's. */
  record(name: string, labels: MetricLabels, value: number): void {
    const id = JSON.stringify([name, labels]);
    const type = /_(total|ticks)$/.test(name) ? "counter" : "histogram";
    if (!this.#instruments.has(id))
      this.#instruments.set(
        id,
        this.#metrics.instrument(
          { name: this.#prefix + name, help: name, type, labels: Object.keys(labels), buckets },
          labels,
        ),
      );
    this.#instruments.get(id)!(value);
  }

  set(name: string, labels: MetricLabels, value: number): void {
    const samples = this.#gauges.get(name) ?? new Map<string, Sample>();
    if (samples.size === 0)
      this.collect(name, { labels: Object.keys(labels), read: () => samples.values() });
    this.#gauges.set(name, samples.set(JSON.stringify(labels), [labels, value]));
  }

  collect(
    name: string,
    { labels, read }: { labels: readonly string[]; read: () => Iterable<Sample> },
  ): void {
    this.#stops.push(
      this.#metrics.collect(
        {
          name: this.#prefix + name,
          help: name,
          type: name.endsWith("_total") ? "counter" : "gauge",
          labels,
        },
        read,
      ),
    );
  }

  /** The user and system seconds of the hooks that have ended since the last call. Node has no count for one child. */
  cpuOfEndedHooks(): number[] {
    const before = this.#childTicks;
    this.#childTicks = readProc("self/stat")
      .replace(/^.*\) /, "")
      .split(" ")
      .slice(13, 15)
      .map(Number);
    return [0, 1].map((index) => ((this.#childTicks[index] ?? 0) - (before[index] ?? 0)) / 100);
  }

  /** For a binding's monitor, whose own metrics it also passes on under these names. */
  ofMonitor(labels: RunLabels): Metrics {
    const names: Readonly<Record<string, string>> = {
      keelson_monitor_filter_duration_seconds: "kube_jq_filter_duration_seconds",
      keelson_monitor_handling_duration_seconds: "kube_event_duration_seconds",
    };
    return {
      instrument: ({ name }) =>
        names[name] ? (value) => this.record(names[name]!, labels, value) : ignore,
      collect: () => ignore,
    };
  }

  stop(): void {
    callAll(this.#stops)();
  }
}
