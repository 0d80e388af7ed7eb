import type { Change, Filter } from "../cache/index.ts";
import { clusterOf } from "../cluster/index.ts";
import { JqFilter } from "../jq/index.ts";
import type { Kind } from "../resource/index.ts";
import { selectFilter, type ValueFilter } from "./filter.ts";
import { checkMonitorOptions } from "./options.ts";
import type { MonitorOptions } from "./types.ts";

/** What a monitor is to follow and to deliver. */
export interface MonitorPlan {
  readonly kind: Kind | string;
  readonly options: MonitorOptions;
  /** The objects to cache. */
  readonly filter: Filter;
  /** What gives each its value. Without it, the value is the object. */
  readonly values: ValueFilter | undefined;
  /** The origins of the changes that give an update. The snapshot follows all. Default: all. */
  readonly origins?: readonly Change["origin"][];
}

/** Fails on a mistake in the options. It starts nothing, and does not compile a jq filter. */
export function planMonitor(kind: Kind | string, options: MonitorOptions): MonitorPlan {
  const filter = checkMonitorOptions(kind, options);
  const { select, jq, jqTimeoutMs: timeoutMs = 5_000, keepObjects = true } = options;
  const { clock } = clusterOf(options.client);
  const values =
    jq === undefined ? select && selectFilter(select) : new JqFilter(jq, { clock, timeoutMs });
  // With neither objects nor values, names are all that is wanted.
  const metadataOnly = !keepObjects && values === undefined;
  return { kind, options, values, filter: { ...filter, metadataOnly } };
}
