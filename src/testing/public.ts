export { captureEvents } from "./capture-events.ts";
export { checkOperator, type CheckOptions, type Finding } from "./check/check.ts";
export { startControlPlane, type ControlPlane, type ControlPlaneOptions } from "./control-plane.ts";
export type { Fault, FaultProxy } from "./fault-proxy.ts";
export { installCrds } from "./install-crds.ts";
export type { RunningOperator } from "./kit/run.ts";
export { ManualClock } from "./manual-clock.ts";
