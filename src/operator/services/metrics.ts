import { callAll, type Metrics, type MetricSpec, type Sample } from "../../base/index.ts";
import type { Informer } from "../../cache/index.ts";
import type { Cluster } from "../../cluster/index.ts";
import { collectEventMetrics, registryOf } from "../../events/index.ts";
import { resourceName } from "../../resource/index.ts";
import type { OperatorService, ServiceHost } from "../service.ts";

/** The metrics of the operator as a whole. The stop takes them out of the registry. */
export const metricsService: OperatorService = {
  stage: "servers",
  create(host) {
    const { events, registry, metrics, telemetry } = host;
    // A pipeline of the user's own may report to the same registry by itself.
    const eventMetrics = registryOf(events) === registry ? telemetry.metrics : metrics;
    const stopEventMetrics = collectEventMetrics(eventMetrics, () => events.stats());
    return { stop: callAll([stopEventMetrics, collectOperatorMetrics(host)]) };
  },
};

function collectOperatorMetrics(host: ServiceHost): () => void {
  const { metrics, inspect, caches } = host;
  const operator = host.options.name;
  const informers = (): Informer[] => [
    ...new Set(caches.all().flatMap(({ view }) => view.informers())),
  ];
  const gauge = (spec: Omit<MetricSpec, "type">, read: () => Sample[]) =>
    metrics.collect({ ...spec, type: "gauge" }, read);
  const watchCounter = (name: string, help: string, count: keyof Informer["counts"]) =>
    metrics.collect(
      { name, help, type: "counter", labels: ["resource"] },
      runningTotals(informers, count),
    );
  return callAll([
    countRequests(metrics, host.cluster),
    collectProcessMetrics(metrics, operator),
    gauge(
      { name: "keelson_ready", help: "1 if all readiness checks pass.", labels: ["operator"] },
      () => [[{ operator }, Number(inspect().isReady)]],
    ),
    gauge(
      {
        name: "keelson_permissions_missing",
        help: "Permissions that the server denies.",
        labels: [],
      },
      () => [[{}, inspect().missingPermissions.length]],
    ),
    gauge(
      { name: "keelson_failing_keys", help: "Keys whose last run failed.", labels: ["controller"] },
      () =>
        inspect().controllers.map(({ name, failing }) => [{ controller: name }, failing.length]),
    ),
    gauge({ name: "keelson_cache_objects", help: "Cached objects.", labels: ["resource"] }, () =>
      byResource(informers().map(({ target, store }) => [resourceName(target.kind), store.size])),
    ),
    gauge(
      {
        name: "keelson_cache_stale",
        help: "Caches that are stale or have not synced.",
        labels: ["resource"],
      },
      () =>
        byResource(
          inspect().caches.map(({ resource, state }) => [
            resource,
            Number(state === "stale" || state === "syncing"),
          ]),
        ),
    ),
    watchCounter("keelson_cache_lists_total", "Completed lists.", "lists"),
    watchCounter("keelson_watch_starts_total", "Watches that were opened, or tried.", "watches"),
    watchCounter(
      "keelson_watch_errors_total",
      "Lists and watches that failed or went silent.",
      "errors",
    ),
  ]);
}

/** A user's registry may lack prom-client's process metrics, and adding those could clash with the user's own. */
function collectProcessMetrics(metrics: Metrics, operator: string): () => void {
  const collect = (spec: Omit<MetricSpec, "labels">, read: () => number): (() => void) =>
    metrics.collect({ ...spec, labels: ["operator"] }, () => [[{ operator }, read()]]);
  return callAll([
    collect(
      { name: "keelson_resident_memory_bytes", help: "The process's RSS.", type: "gauge" },
      () => process.memoryUsage.rss(),
    ),
    collect(
      {
        name: "keelson_event_loop_busy_seconds_total",
        help: "The time for which the process's event loop was not idle.",
        type: "counter",
      },
      () => performance.eventLoopUtilization().active / 1_000,
    ),
  ]);
}

function byResource(values: Iterable<readonly [resource: string, value: number]>): Sample[] {
  const sums = new Map<string, number>();
  for (const [resource, value] of values) sums.set(resource, (sums.get(resource) ?? 0) + value);
  return [...sums].map(([resource, sum]) => [{ resource }, sum]);
}

/** Informers come and go with namespaces, and a counter must not fall when one goes. */
function runningTotals(
  informers: () => Informer[],
  count: keyof Informer["counts"],
): () => Sample[] {
  const counted = new WeakMap<Informer, number>();
  const totals = new Map<string, number>();
  return () => {
    for (const informer of informers()) {
      const resource = resourceName(informer.target.kind);
      totals.set(
        resource,
        (totals.get(resource) ?? 0) + informer.counts[count] - (counted.get(informer) ?? 0),
      );
      counted.set(informer, informer.counts[count]);
    }
    return byResource(totals);
  };
}

function countRequests(metrics: Metrics, { name: host, connection }: Cluster): () => void {
  const spec: MetricSpec = {
    name: "rest_client_requests_total",
    help: "HTTP requests to the API server.",
    type: "counter",
    labels: ["code", "method", "host"],
  };
  const counters = new Map<string, (value: number) => void>();
  const observer = ({ method, code }: { method: string; code: number }): void => {
    const id = `${method} ${code}`;
    if (!counters.has(id)) {
      const labels = {
        code: code === 0 ? "<error>" : String(code),
        method,
        host,
      };
      counters.set(id, metrics.instrument(spec, labels));
    }
    counters.get(id)?.(1);
  };
  connection.observers.add(observer);
  return () => void connection.observers.delete(observer);
}
