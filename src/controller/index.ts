export type { Context, RemoteCluster, StatusFields, Trigger } from "./context.ts";
export { Controller } from "./controller.ts";
export type { ControllerHost, ControllerInspection } from "./host.ts";
export {
  declareController,
  isUnselective,
  type AnyControllerOptions,
  type Declaration,
} from "./declaration.ts";
export { fightPauseMs } from "./keys/fights.ts";
export type { KeyFailure } from "./keys/key-record.ts";
export type { KeySnapshot, PendingKey } from "./keys/key-states.ts";
export { keyFor } from "./keys/router.ts";
export { describeTrigger, inCluster, objectOf, type RunHistory, type RunNote } from "./notes.ts";
export type { ControllerOptions, ReconcileResult } from "./options.ts";
export type { RunTracer } from "./run/runner.ts";
export { ControllerMetrics, type RunResult, type Stat, type StatsReporter } from "./stats.ts";
export type { WriteNote } from "./write-notes.ts";
