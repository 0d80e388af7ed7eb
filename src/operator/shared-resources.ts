import {
  combineMetrics,
  createRegistry,
  prometheusMetrics,
  type Clock,
  type Logger,
  type Metrics,
  type MetricsRegistry,
} from "../base/index.ts";
import type { UsedView } from "../cache/index.ts";
import type { ApiClient } from "../client/index.ts";
import { clusterOf, type Cluster } from "../cluster/index.ts";
import type { Controller } from "../controller/index.ts";
import { RunLog } from "../diagnostics/index.ts";
import { createEventPipeline, type EventPipeline, type EventRecorder } from "../events/index.ts";
import { Registry } from "../lifecycle/index.ts";
import type { KeyOwnership } from "../queue/index.ts";
import type { Shards } from "../sharding/index.ts";
import type { Loggers } from "./loggers.ts";
import type { OperatorOptions } from "./options.ts";
import type { Routes } from "./services/endpoints.ts";
import { loadTelemetry, type Telemetry } from "./telemetry.ts";

/** What all the services of one run of an operator use. Making it starts nothing. */
export interface SharedResources {
  readonly options: OperatorOptions;
  readonly cluster: Cluster;
  /** The client that the operator was given, with any scope that it has. */
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly loggers: Loggers;
  readonly logger: Logger;
  readonly registry: MetricsRegistry | undefined;
  readonly metrics: Metrics;
  readonly telemetry: Telemetry;
  readonly events: EventPipeline;
  readonly recorder: EventRecorder;
  /** The leader's: all keys or none. */
  readonly ownership: KeyOwnership;
  readonly shards: Shards | undefined;
  /** Services add their caches here, which puts them into readiness, metrics and `inspect()`. */
  readonly caches: Registry<UsedView>;
  readonly controllers: Controller[];
  readonly runLog: RunLog;
  /** Further routes of the metrics port. A service adds them when it is created. */
  readonly pages: Routes;
  /**
   * The resources whose conversion this operator serves. A Pod that is not ready gets no calls, and
   * without them these cannot be listed. So readiness must not wait for their caches.
   */
  readonly converted: Set<string>;
}

export function sharedResources(
  options: OperatorOptions,
  given: Pick<SharedResources, "client" | "loggers" | "ownership" | "shards">,
): SharedResources {
  const { client, loggers } = given;
  const cluster = clusterOf(client);
  const { clock = cluster.clock } = options;
  const logger = loggers.root;
  const telemetry = loadTelemetry(logger);
  const registry = options.metrics && (options.metrics.registry ?? createRegistry());
  const metrics = combineMetrics([prometheusMetrics(registry), telemetry.metrics]);
  const events = options.events ?? createEventPipeline({ client, clock, logger });
  const recorder = events.recorder({ component: options.name });
  const reporting = { logger, registry, metrics, telemetry, events, recorder };
  return {
    ...given,
    ...reporting,
    options,
    cluster,
    clock,
    caches: new Registry(),
    controllers: [],
    pages: new Map(),
    runLog: new RunLog(options.debug ? 20_000 : 1_000),
    converted: new Set(),
  };
}
