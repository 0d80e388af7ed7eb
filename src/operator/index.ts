export type { CacheInspection, ClusterInspection, Inspection } from "./inspection.ts";
export {
  internalsOf,
  type ControllerHandle,
  type Operator,
  type Requirements,
} from "./interface.ts";
export { createOperator, operatorWith } from "./operator.ts";
export type {
  OperatorOptions,
  OperatorOverrides,
  Permission,
  KindPermission,
  RulePermission,
} from "./options.ts";
export { PageServer } from "./page-server.ts";
export type { Grant } from "./rbac/grants.ts";
export { defaultNamespace, rbacObjects, type RbacObject } from "./rbac/objects.ts";
export type { OperatorService, ServiceHost } from "./service.ts";
export type { FleetOptions } from "./services/fleets.ts";
export type { OperatorMonitorOptions, TaskContext, TaskOptions } from "./services/tasks.ts";
export { webhookService } from "./services/webhooks.ts";
export type { SharedResources } from "./shared-resources.ts";
export { shutdownSignal } from "./shutdown-signal.ts";
