export { checkOperator, type CheckOptions, type Finding } from "./check/index.ts";
export {
  captureEvents,
  installCrds,
  ManualClock,
  startControlPlane,
  type ControlPlane,
  type ControlPlaneOptions,
  type Fault,
  type FaultProxy,
  type RunningOperator,
} from "./testing/index.ts";
