export type MetricLabels = Readonly<Record<string, string>>;

export interface MetricSpec {
  readonly name: string;
  readonly help: string;
  readonly type: "counter" | "gauge" | "histogram";
  readonly labels: readonly string[];
  /** Upper bounds, for a histogram. */
  readonly buckets?: readonly number[];
  /** When this fires, the series that `instrument` has made is removed, where the sink can do that. */
  readonly until?: AbortSignal;
}

export type Sample = readonly [labels: MetricLabels, value: number];

/** Where measurements go. The parts of Keelson know this seam and no metrics library. */
export interface Metrics {
  /** A function that adds to a counter, or observes a value of a histogram. */
  instrument(spec: MetricSpec, labels: MetricLabels): (value: number) => void;
  /** Reads a counter or gauge when it is scraped, until the returned function is called. */
  collect(spec: MetricSpec, read: () => Iterable<Sample>): () => void;
}

/** One function that calls all the given ones. */
export function callAll<A extends unknown[]>(
  functions: readonly ((...args: A) => void)[],
): (...args: A) => void {
  return (...args) => {
    for (const each of functions) each(...args);
  };
}

/** Sends every measurement to each sink. */
export function combineMetrics(sinks: readonly Metrics[]): Metrics {
  return {
    instrument: (spec, labels) => callAll(sinks.map((sink) => sink.instrument(spec, labels))),
    collect: (spec, read) => callAll(sinks.map((sink) => sink.collect(spec, read))),
  };
}

export const noMetrics: Metrics = combineMetrics([]);

/** For a part that can be removed while the process goes on. Its series go when the signal fires. */
export function metricsUntil(metrics: Metrics, until: AbortSignal): Metrics {
  return {
    instrument: (spec, labels) => metrics.instrument({ ...spec, until }, labels),
    collect: (spec, read) => metrics.collect(spec, read),
  };
}
