export { witnessKind } from "./children/by-label.ts";
export type { Context, Source, Trigger } from "./context.ts";
export { Controller, type ControllerInspection } from "./controller.ts";
export {
  declareController,
  selectionFor,
  type AnyControllerOptions,
  type Declaration,
} from "./declaration.ts";
export { classOf, OwnershipError, RetryableError, TerminalError } from "./errors.ts";
export { keyFor } from "./keys/router.ts";
export type { ControllerOptions, ReconcileResult } from "./options.ts";
export type { RunTracer } from "./run/runner.ts";
export type { Stat, StatsReporter } from "./stats.ts";
