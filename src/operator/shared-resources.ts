import {
  combineMetrics,
  createRegistry,
  prometheusMetrics,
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
import { ExternalHost, type ExternalTap } from "../external/index.ts";
import type { LiveFleet } from "../fleet/index.ts";
import { Registry, type Deadline, type Page } from "../lifecycle/index.ts";
import type { KeyOwnership } from "../queue/index.ts";
import type { Loggers } from "./loggers.ts";
import { defaultShutdownTimeoutMs, labelsOf, type OperatorOptions } from "./options.ts";
import { loadTelemetry, type Telemetry } from "./telemetry.ts";

/** Where a service says what it does. */
interface Reporting {
  readonly loggers: Loggers;
  readonly logger: Logger;
  readonly registry: MetricsRegistry | undefined;
  readonly metrics: Metrics;
  readonly telemetry: Telemetry;
  readonly events: EventPipeline;
  readonly recorder: EventRecorder;
  readonly runLog: RunLog;
}

/** What services announce to each other, each entry for as long as its service is there. */
interface Registries {
  /** A cache that is here counts for readiness, metrics and `inspect()`. */
  readonly caches: Registry<UsedView>;
  readonly controllers: Registry<Controller>;
  readonly fleets: Registry<LiveFleet>;
  readonly pages: Registry<Page>;
  /** The resources whose conversion this operator serves. */
  readonly conversions: Registry<string>;
}

/** Which keys this replica works on. The two are the same without sharding. */
export interface Ownerships {
  /** All keys or none. */
  readonly asLeader: KeyOwnership;
  readonly asReplica: KeyOwnership;
}

/** Making it starts nothing, and no service changes it but through a registry. */
export interface SharedResources extends Reporting, Registries, Deadline {
  readonly options: OperatorOptions;
  readonly cluster: Cluster;
  /** The client that the operator was given. During a term of leadership, it is fenced by that term. */
  readonly client: ApiClient;
  readonly ownerships: Ownerships;
  readonly externalHost: ExternalHost;
}

export function sharedResources(
  options: OperatorOptions,
  given: Pick<SharedResources, "client" | "loggers" | "ownerships"> & {
    tap?: ExternalTap | undefined;
    keepsDetails?: boolean;
  },
): SharedResources {
  const { client, loggers, tap, keepsDetails } = given;
  const cluster = clusterOf(client);
  const { clock = cluster.clock, shutdownTimeoutMs = defaultShutdownTimeoutMs } = options;
  const logger = loggers.root;
  const telemetry = loadTelemetry(logger);
  const registry = options.metrics && (options.metrics.registry ?? createRegistry());
  const metrics = combineMetrics([prometheusMetrics(registry), telemetry.metrics]);
  const events = options.events ?? createEventPipeline({ client, clock, logger });
  const recorder = events.recorder({ component: options.name });
  const hasPage = Boolean(options.debug || keepsDetails);
  const runLog = new RunLog(hasPage ? 20_000 : 1_000, { keepsDetails, keepsEvents: hasPage });
  const reporting = { logger, registry, metrics, telemetry, events, recorder, runLog };
  return {
    ...given,
    ...reporting,
    options,
    cluster,
    clock,
    shutdownTimeoutMs,
    externalHost: new ExternalHost({
      client,
      name: options.installName ?? options.name,
      labels: labelsOf(options),
      logger,
      tap,
    }),
    caches: new Registry(),
    controllers: new Registry(),
    fleets: new Registry(),
    pages: new Registry(),
    conversions: new Registry(),
  };
}
