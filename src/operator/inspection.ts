import type { ControllerInspection } from "../controller/index.ts";
import type { EventStats } from "../events/index.ts";
import type { HealthCheck } from "../lifecycle/index.ts";

/** One cache, in `operator.inspect()`. */
export interface CacheInspection {
  /** The controller, monitor or settings that it serves. */
  readonly user: string;
  readonly resource: string;
  /** Unless it is the operator's own. */
  readonly cluster?: string;
  readonly state: "syncing" | "synced" | "stale" | "not-served";
  readonly objects: number;
  /** The class of the error that the watch is retrying after. */
  readonly error: string | undefined;
}

/** One other cluster, in `operator.inspect()`. */
export interface ClusterInspection {
  readonly name: string;
  /** As in `ctx.clusters`, or `idle` while nothing uses it. */
  readonly state: string;
  /** Why it is unreachable or invalid. */
  readonly problem: string | undefined;
}

/** An operator's state as plain data. Errors appear by their class, never their text. */
export interface Inspection {
  readonly phase: "stopped" | "starting" | "standby" | "running" | "stopping";
  readonly isReady: boolean;
  /** The checks of `/readyz`. */
  readonly readiness: readonly HealthCheck[];
  /** Without an election, a running operator is its own leader. */
  readonly leader: {
    readonly isLeader: boolean;
    readonly identity?: string | undefined;
    readonly holder?: string | undefined;
  };
  /** With sharding: how many of the 256 buckets this replica works on, and among how many replicas. */
  readonly shard?: { readonly buckets: number; readonly members: number };
  readonly controllers: readonly ControllerInspection[];
  readonly caches: readonly CacheInspection[];
  readonly clusters: readonly ClusterInspection[];
  readonly missingPermissions: readonly string[];
  readonly events: EventStats | undefined;
  /** Where the endpoints listen, which tells what port 0 became. */
  readonly ports: {
    readonly health?: number;
    readonly metrics?: number;
    readonly webhooks?: number;
    readonly debug?: number;
  };
}

export function startedCheck(phase: Inspection["phase"]): HealthCheck {
  return {
    name: "started",
    problem: phase === "running" || phase === "standby" ? undefined : phase,
  };
}

/** Lists and ports are joined. Any other field is that of the last part that has it. */
export function joinInspections(
  phase: Inspection["phase"],
  parts: readonly Partial<Inspection>[],
): Inspection {
  const joined: Record<string, unknown> = {
    phase,
    isReady: false,
    readiness: [],
    leader: { isLeader: phase === "running" },
    controllers: [],
    caches: [],
    clusters: [],
    missingPermissions: [],
    events: undefined,
    ports: {},
  } satisfies Inspection;
  for (const [field, value] of parts.flatMap((part) => Object.entries(part))) {
    const earlier = joined[field];
    if (field === "ports") Object.assign(earlier as object, value);
    else joined[field] = Array.isArray(earlier) ? earlier.concat(value) : value;
  }
  return joined as unknown as Inspection;
}
