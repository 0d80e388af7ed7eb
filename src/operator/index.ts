export type { Inspection } from "./inspection.ts";
export type { ControllerHandle, Operator, Requirements } from "./interface.ts";
export { createOperator } from "./operator.ts";
export type { OperatorOptions, Permission } from "./options.ts";
export { defaultNamespace } from "./rbac/objects.ts";
export type { TaskContext } from "./services/tasks.ts";
export { shutdownSignal } from "./shutdown-signal.ts";
