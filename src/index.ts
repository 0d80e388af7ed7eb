export type { Clock, Logger } from "./base/index.ts";
export { OwnershipError } from "./children/index.ts";
export { ApiError, type Client, type MetadataOf } from "./client/index.ts";
export { connect, type ConnectOptions } from "./cluster/index.ts";
export type {
  Context,
  ControllerOptions,
  ReconcileResult,
  Stat,
  StatsReporter,
  Trigger,
} from "./controller/index.ts";
export { defineResource, toCrd, withVersion, type Resource } from "./crd/index.ts";
export type { Explanation } from "./diagnostics/index.ts";
export { LeadershipLostError, runAsLeader } from "./election/index.ts";
export {
  createEventPipeline,
  type EventInput,
  type EventPipeline,
  type EventPipelineOptions,
  type EventRecorder,
  type EventStats,
  type RecordedEvent,
} from "./events/index.ts";
export {
  monitor,
  type Monitor,
  type MonitorItem,
  type MonitorOptions,
  type MonitorStats,
  type MonitorUpdate,
} from "./monitor/index.ts";
export {
  createOperator,
  shutdownSignal,
  type ControllerHandle,
  type Inspection,
  type Operator,
  type OperatorOptions,
  type Permission,
  type TaskContext,
} from "./operator/index.ts";
export {
  compareQuantities,
  defineKind,
  formatQuantity,
  parseQuantity,
  readiness,
  RetryableError,
  TerminalError,
  withCondition,
  type Condition,
  type Draft,
  type Frozen,
  type Kind,
  type KubeObject,
  type LabelSelector,
  type ObjectKey,
  type ObjectOf,
} from "./resource/index.ts";
export type { Settings } from "./settings/index.ts";
export { createStatusMap, type StatusMap, type StatusMapOptions } from "./status-map/index.ts";
export type { AdmissionContext } from "./webhook/index.ts";
