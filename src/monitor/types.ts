import type { Logger, MetricsRegistry } from "../base/index.ts";
import type { SelectionOptions } from "../cache/index.ts";
import type { Client } from "../client/index.ts";
import type { Frozen, ObjectReference } from "../resource/index.ts";

/** How a monitored object has changed. */
export type ChangeType = "added" | "modified" | "deleted";

/** The options of `monitor`. */
export interface MonitorOptions<T = unknown, V = unknown> extends SelectionOptions {
  readonly client: Client;
  /** Narrows a kind that is given by name. */
  readonly apiVersion?: string | undefined;
  /** One watch for each name. */
  readonly names?: readonly string[] | undefined;
  /** Gives each object its value. Without a filter, the value is the object. */
  readonly select?: ((object: Frozen<T>) => V) | undefined;
  /** A jq filter, in place of `select`. No output is `null`, and several are an array. */
  readonly jq?: string | undefined;
  /** How long jq may work on a batch. Each of its objects then gets a fifth alone. Default: 5 s. */
  readonly jqTimeoutMs?: number | undefined;
  /** The changes to deliver. The snapshot follows all of them. Default: all. */
  readonly types?: readonly ChangeType[] | undefined;
  /** With `false`, only values are held, and the monitor has a watch of its own. */
  readonly keepObjects?: boolean | undefined;
  /** Changes that may wait. Beyond that a new snapshot replaces them. Default: 10,000. */
  readonly maxBacklog?: number | undefined;
  /** For logs and metrics. Default: the kind. */
  readonly name?: string | undefined;
  readonly logger?: Logger | undefined;
  readonly metrics?: { readonly registry: MetricsRegistry } | undefined;
  /** Closes the monitor. */
  readonly signal?: AbortSignal | undefined;
}

/** One object, as a monitor holds it. */
export interface MonitorItem<T = unknown, V = unknown> {
  readonly ref: ObjectReference & { readonly uid: string };
  readonly value: V;
  /** Absent with `keepObjects: false`. */
  readonly object?: Frozen<T>;
}

/** A snapshot, or one change. A snapshot can come at any time, and replaces what you knew. */
export type MonitorUpdate<T = unknown, V = unknown> =
  | { readonly type: "snapshot"; readonly items: readonly MonitorItem<T, V>[] }
  | { readonly type: "added"; readonly item: MonitorItem<T, V> }
  | { readonly type: "modified"; readonly item: MonitorItem<T, V>; readonly previous: V }
  | {
      readonly type: "deleted";
      readonly item: MonitorItem<T, V>;
      /** `out-of-scope`: it still exists, but it or its namespace is no longer selected. */
      readonly cause: "deleted" | "out-of-scope";
    };

/** Counts of changes since the first snapshot, whether or not `types` lets them through. */
export interface MonitorStats {
  /** Objects in the snapshot now. */
  readonly count: number;
  readonly added: number;
  readonly modified: number;
  readonly deleted: number;
  /** Modifications that left the value as it was. */
  readonly suppressed: number;
  /** Deletions that left the snapshot empty. */
  readonly emptied: number;
  /** Times that a snapshot replaced the backlog. */
  readonly overflows: number;
  readonly filterErrors: number;
  readonly watchErrors: number;
}

/** A snapshot, then the changes that matter. It has one consumer, and leaving the loop closes it. */
export interface Monitor<T = unknown, V = unknown> extends AsyncIterable<MonitorUpdate<T, V>> {
  /** The last fully filtered state, by namespace and name. Throws before the first sync. */
  snapshot(): MonitorItem<T, V>[];
  /** With an earlier reading, the counts since then. */
  stats(options?: { readonly since?: MonitorStats | undefined }): MonitorStats;
  /** Holds updates back. The snapshot stays current. */
  pause(): void;
  resume(): void;
  close(): Promise<void>;
}
