export type { Inspection } from "./inspection.ts";
export {
  createOperator,
  type ControllerHandle,
  type Operator,
  type Requirements,
} from "./operator.ts";
export type { OperatorOptions, OperatorOverrides, Permission } from "./options.ts";
export type { OperatorMonitorOptions, TaskContext, TaskOptions } from "./plan.ts";
export { shutdownSignal } from "./shutdown-signal.ts";
