export type { Context, KindSelection, Source, StatusFields, Trigger } from "./context.ts";
export { Controller, type ControllerInspection } from "./controller.ts";
export {
  declareController,
  selectionFor,
  type AnyControllerOptions,
  type Declaration,
} from "./declaration.ts";
export { classOf, TerminalError } from "./errors.ts";
export type { ControllerOptions, ReconcileResult, Watch } from "./options.ts";
export { keyFor } from "./router.ts";
export type { RunTracer } from "./runner.ts";
export type { Stat, StatsReporter } from "./stats.ts";
