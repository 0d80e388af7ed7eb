export type MetricLabels = Readonly<Record<string, string>>;

export interface MetricSpec {
  readonly name: string;
  readonly help: string;
  readonly type: "counter" | "gauge" | "histogram";
  readonly labels: readonly string[];
  /** Upper bounds, for a histogram. */
  readonly buckets?: readonly number[];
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
