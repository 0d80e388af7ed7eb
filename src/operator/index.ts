export type { Inspection } from "./inspection.ts";
export { createOperator, type ControllerHandle, type Operator } from "./operator.ts";
export type { OperatorOptions, Permission } from "./options.ts";
export { defaultNamespace } from "./rbac/objects.ts";
export type { TaskContext } from "./services/tasks.ts";
export { shutdownSignal } from "./shutdown-signal.ts";
