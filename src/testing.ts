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
  type Fault,
  type FaultProxy,
  type ProxiedRequest,
  type RequestMatch,
  type RunningOperator,
} from "./testing/index.ts";
