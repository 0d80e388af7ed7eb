export { startControlPlane, type ControlPlane, type ControlPlaneOptions } from "./control-plane.ts";
export { ManualClock } from "./manual-clock.ts";
