import type { Clock, Logger, Metrics } from "../base/index.ts";
import type { UsedView } from "../cache/index.ts";
import type { ApiClient } from "../client/index.ts";
import type { Cluster } from "../cluster/index.ts";
import type { EventRecorder } from "../events/index.ts";
import type { ExternalHost } from "../external/index.ts";
import type { LiveFleet, Member } from "../fleet/index.ts";
import type { KeyOwnership, Workers } from "../queue/index.ts";
import type { KeyFailure } from "./keys/key-record.ts";
import type { RunHistory } from "./notes.ts";
import type { RunTracer } from "./run/runner.ts";
import type { ControllerMetrics, StatsReporter } from "./stats.ts";

/** What the operator provides. */
export interface ControllerHost {
  readonly cluster: Cluster;
  /** The operator's client, whose scope each run adds to. */
  readonly client: ApiClient;
  readonly ownership: KeyOwnership;
  readonly fieldManager: string;
  /** Of the objects that the operator makes for itself. */
  readonly labels: Readonly<Record<string, string>>;
  readonly namespaces: readonly string[] | undefined;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly recorder: EventRecorder;
  readonly metrics: Metrics;
  readonly stats: StatsReporter | undefined;
  readonly tracer: RunTracer;
  readonly caches: { add(cache: UsedView): () => void };
  readonly history: RunHistory;
  readonly externalHost: ExternalHost;
  readonly fleets: { all(): LiveFleet[] };
  /** For a controller with `in`, of which each cluster has an instance: that cluster, and what all instances share. */
  readonly instance?: {
    readonly member: Member;
    readonly workers: Workers;
    readonly metrics: ControllerMetrics;
  };
  /** Fires when no more runs are to start. */
  readonly stopping: AbortSignal;
  /** Fires when the runs in progress are to be aborted. */
  readonly halted: AbortSignal;
}

/** One controller, in `operator.inspect()`. */
export interface ControllerInspection {
  readonly name: string;
  /** `waiting` for a cache or a CRD; on `standby` until this replica leads. */
  readonly state: "waiting" | "standby" | "running" | "stopped";
  /** Keys that wait for a worker. */
  readonly queueDepth: number;
  readonly running: readonly {
    readonly key: string;
    readonly cluster?: string;
    readonly forMs: number;
  }[];
  /** Keys whose last run failed. `error` is its class, never its text. */
  readonly failing: readonly (KeyFailure & { readonly key: string; readonly cluster?: string })[];
  readonly lastError: string | undefined;
  /** Entries in its bookkeeping: keys, delays and tracked reads. It is 0 when no object is left. */
  readonly stateSize: number;
}
