export { captureEvents, type CapturingRecorder } from "./capture-events.ts";
export { startControlPlane, type ControlPlane, type ControlPlaneOptions } from "./control-plane.ts";
export {
  startFaultProxy,
  upstreamAgent,
  type Fault,
  type FaultProxy,
  type Upstream,
} from "./fault-proxy.ts";
export { installCrds, type CrdSource } from "./install-crds.ts";
export { awaitAdmission } from "./kit/await-admission.ts";
export {
  accessOf,
  installOperator,
  localOverrides,
  needsOf,
  type Needs,
  type PlaneAccess,
} from "./kit/install.ts";
export { startOperator, type RunningOperator, type Started } from "./kit/run.ts";
export { areIgnored, type SettleOptions } from "./kit/settle.ts";
export { ManualClock } from "./manual-clock.ts";
export { matches, type ProxiedRequest, type RequestMatch } from "./proxied-request.ts";
export { freePort } from "./servers/servers.ts";
export type { ExecHandler, ExecOutcome } from "./workloads/exec.ts";
export type { Workloads } from "./workloads/workloads.ts";
