import { callAll, type Metrics, type MetricSpec } from "../base/index.ts";
import type { MonitorStats } from "./types.ts";

const labels = ["monitor"];
const buckets = [0.0001, 0.001, 0.01, 0.1, 1, 10];

const collected: readonly (MetricSpec & { field: keyof MonitorStats })[] = [
  {
    field: "count",
    name: "keelson_monitor_objects",
    type: "gauge",
    labels,
    help: "Objects in the snapshot.",
  },
  {
    field: "watchErrors",
    name: "keelson_monitor_watch_errors_total",
    type: "counter",
    labels,
    help: "Failed lists and watches.",
  },
  {
    field: "filterErrors",
    name: "keelson_monitor_filter_errors_total",
    type: "counter",
    labels,
    help: "Objects on which the filter failed.",
  },
];

export interface MonitorMetrics {
  readonly filtered: (seconds: number) => void;
  readonly handled: (seconds: number) => void;
  readonly stop: () => void;
}

export function monitorMetrics(
  metrics: Metrics,
  { monitor, stats }: { monitor: string; stats: () => MonitorStats },
): MonitorMetrics {
  const histogram = (name: string, help: string) =>
    metrics.instrument({ name, help, type: "histogram", labels, buckets }, { monitor });
  return {
    filtered: histogram(
      "keelson_monitor_filter_duration_seconds",
      "Time that the filter took for each object.",
    ),
    handled: histogram(
      "keelson_monitor_handling_duration_seconds",
      "Time that the consumer took for each update.",
    ),
    stop: callAll(
      collected.map((spec) => metrics.collect(spec, () => [[{ monitor }, stats()[spec.field]]])),
    ),
  };
}
