export type { Clock, Logger } from "./base/index.ts";
export { ApiError, connect } from "./client/index.ts";
export type { Client, ConnectOptions, MetadataOf } from "./client/index.ts";
export { OwnershipError, TerminalError } from "./controller/index.ts";
export type {
  Context,
  ControllerOptions,
  ReconcileResult,
  Stat,
  StatsReporter,
  Trigger,
} from "./controller/index.ts";
export { LeadershipLostError, runAsLeader } from "./election/index.ts";
export { createEventPipeline } from "./events/index.ts";
export type {
  EventInput,
  EventPipeline,
  EventPipelineOptions,
  EventRecorder,
  EventStats,
  RecordedEvent,
} from "./events/index.ts";
export { monitor } from "./monitor/index.ts";
export type {
  Monitor,
  MonitorItem,
  MonitorOptions,
  MonitorStats,
  MonitorUpdate,
  Settings,
} from "./monitor/index.ts";
export { createOperator, shutdownSignal } from "./operator/index.ts";
export type {
  ControllerHandle,
  Inspection,
  Operator,
  OperatorOptions,
  Permission,
  TaskContext,
} from "./operator/index.ts";
export { defineKind, defineResource, toCrd } from "./resource/index.ts";
export type {
  Condition,
  Draft,
  Frozen,
  Kind,
  KubeObject,
  LabelSelector,
  ObjectKey,
  ObjectOf,
  Resource,
} from "./resource/index.ts";
export { createStatusMap } from "./status-map/index.ts";
export type { StatusMap, StatusMapOptions } from "./status-map/index.ts";
