export type { Context, StatusFields, Trigger } from "./context.ts";
export { Controller, type ControllerInspection } from "./controller.ts";
export {
  declareController,
  isUnselective,
  type AnyControllerOptions,
  type Declaration,
} from "./declaration.ts";
export { fightPauseMs } from "./keys/fights.ts";
export type { KeyFailure } from "./keys/key-record.ts";
export type { PendingKey } from "./keys/key-states.ts";
export { keyFor } from "./keys/router.ts";
export { objectOf, type RunHistory, type RunNote, type WriteNote } from "./notes.ts";
export type { ControllerOptions, ReconcileResult } from "./options.ts";
export type { RunTracer } from "./run/runner.ts";
export type { RunResult, Stat, StatsReporter } from "./stats.ts";
