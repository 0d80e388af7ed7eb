export type { Context, Trigger } from "./context.ts";
export { Controller, type ControllerInspection } from "./controller.ts";
export {
  declareController,
  isUnselective,
  type AnyControllerOptions,
  type Declaration,
} from "./declaration.ts";
export { TimeoutError } from "./errors.ts";
export type { Explanation } from "./history/explain.ts";
export { fightPauseMs } from "./history/fights.ts";
export type { PendingKey } from "./history/key-states.ts";
export { maxRunsPerKey, RunLog } from "./history/run-log.ts";
export { keyFor } from "./keys/router.ts";
export type { ControllerOptions, ReconcileResult } from "./options.ts";
export { objectOf } from "./run/notes.ts";
export type { RunTracer } from "./run/runner.ts";
export type { Stat, StatsReporter } from "./stats.ts";
