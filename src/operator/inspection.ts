import type { ControllerInspection } from "../controller/index.ts";
import type { EventStats } from "../events/index.ts";
import type { CacheInspection, Check } from "./health.ts";

/** An operator's state as plain data. Errors appear by their class, never their text. */
export interface Inspection {
  readonly phase: "stopped" | "starting" | "standby" | "running" | "stopping";
  readonly isReady: boolean;
  /** The checks of `/readyz`. */
  readonly readiness: readonly Check[];
  /** Without an election, a running operator is its own leader. */
  readonly leader: {
    readonly isLeader: boolean;
    readonly identity?: string | undefined;
    readonly holder?: string | undefined;
  };
  readonly controllers: readonly ControllerInspection[];
  readonly caches: readonly CacheInspection[];
  readonly missingPermissions: readonly string[];
  readonly events: EventStats | undefined;
  /** Where the endpoints listen, which tells what port 0 became. */
  readonly ports: { readonly health?: number; readonly metrics?: number };
}

export function idleInspection(phase: "stopped" | "starting"): Inspection {
  const nothing = {
    controllers: [],
    caches: [],
    missingPermissions: [],
    events: undefined,
    ports: {},
  };
  return {
    phase,
    isReady: false,
    readiness: [{ name: "started", problem: phase }],
    leader: { isLeader: false },
    ...nothing,
  };
}
