export { checkOperator, type CheckOptions, type Finding } from "./check/index.ts";
export {
  captureEvents,
  installCrds,
  ManualClock,
  startControlPlane,
  type CapturingRecorder,
  type ControlPlane,
  type ControlPlaneOptions,
  type CrdSource,
  type ExecHandler,
  type ExecOutcome,
  type Fault,
  type FaultProxy,
  type ProxiedRequest,
  type RequestMatch,
  type RunningOperator,
  type Workloads,
} from "./testing/index.ts";
