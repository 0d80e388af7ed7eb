import * as dependencies from "#dependencies";
import type * as Prom from "prom-client";
import { onAbort } from "./cancellation.ts";
import {
  noMetrics,
  type MetricLabels,
  type Metrics,
  type MetricSpec,
  type Sample,
} from "./metrics.ts";

/** A prom-client `Registry`. */
export interface MetricsRegistry {
  readonly contentType: string;
  metrics(): Promise<string>;
  getSingleMetric(name: string): unknown;
}

type Readers = Set<() => Iterable<Sample>>;
/** Kept on the metric itself, since several users of one registry feed the same one. */
type Collected = (Prom.Counter | Prom.Gauge) & { keelsonReaders?: Readers };
/** By its labels, how many users each series has. */
type Instrumented = (Prom.Counter | Prom.Histogram) & { keelsonUsers?: Map<string, number> };

/** A registry with the process's own metrics: memory, CPU and event-loop lag. */
export function createRegistry(): MetricsRegistry {
  const prom = dependencies.promClient();
  const registry = new prom.Registry();
  prom.collectDefaultMetrics({ register: registry });
  // Gauges with a counter's suffix, which promtool refuses. Each has a twin with labels.
  for (const name of ["handles", "requests", "resources"]) {
    registry.removeSingleMetric(`nodejs_active_${name}_total`);
  }
  return registry;
}

export function prometheusMetrics(registry: MetricsRegistry | undefined): Metrics {
  if (registry === undefined) return noMetrics;
  return {
    instrument(spec, labels) {
      const metric = metricOf(registry, spec) as Instrumented;
      const add = seriesOf(metric, { spec, labels });
      const id = JSON.stringify(labels);
      metric.keelsonUsers ??= new Map<string, number>();
      const users = metric.keelsonUsers;
      users.set(id, (users.get(id) ?? 0) + 1);
      onAbort(spec.until, () => {
        users.set(id, users.get(id)! - 1);
        if (users.get(id) !== 0) return;
        users.delete(id);
        metric.remove(labels);
      });
      // Work that ends after the removal would bring the series back.
      return (value) => (spec.until?.aborted ? undefined : add(value));
    },
    collect(spec, read) {
      const metric = metricOf(registry, spec) as Collected;
      metric.keelsonReaders ??= new Set();
      const readers = metric.keelsonReaders;
      readers.add(read);
      return () => void readers.delete(read);
    },
  };
}

function seriesOf(
  metric: Instrumented,
  { spec, labels }: { spec: MetricSpec; labels: MetricLabels },
): (value: number) => void {
  if (spec.type === "histogram") {
    const series = (metric as Prom.Histogram).labels(labels);
    return (value) => series.observe(value);
  }
  const series = (metric as Prom.Counter).labels(labels);
  series.inc(0); // An alert on a rate needs the series to exist before its first increase.
  return (value) => series.inc(value);
}

function metricOf(registry: MetricsRegistry, spec: MetricSpec): unknown {
  const { name, help, type, labels, buckets = [] } = spec;
  const existing = registry.getSingleMetric(name);
  if (existing !== undefined) return existing;

  const prom = dependencies.promClient();
  const config = { name, help, labelNames: labels, registers: [registry as Prom.Registry] };
  if (type === "histogram") {
    return new prom.Histogram({ ...config, buckets: [...buckets] });
  }
  return new (type === "counter" ? prom.Counter : prom.Gauge)({ ...config, collect: readSamples });
}

function readSamples(this: Collected): void {
  if (this.keelsonReaders === undefined) return;
  this.reset();
  for (const read of this.keelsonReaders) {
    for (const [labels, value] of read()) this.inc(labels, value);
  }
}
