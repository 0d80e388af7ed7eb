export { captureEvents, type CapturingRecorder } from "./capture-events.ts";
export { startControlPlane, type ControlPlane, type ControlPlaneOptions } from "./control-plane.ts";
export { startFaultProxy, type FaultProxy, type Upstream } from "./proxy/fault-proxy.ts";
export { installCrds, type CrdSource } from "./install-crds.ts";
export { awaitAdmission } from "./kit/await-admission.ts";
export { putClusterSecret } from "./kit/cluster-secrets.ts";
export {
  accessOf,
  installOperator,
  localOverrides,
  needsOf,
  type Needs,
  type PlaneAccess,
} from "./kit/install.ts";
export { startOperator, type RunningOperator, type Started } from "./kit/run.ts";
export { ManualClock } from "./manual-clock.ts";
export { matches, type ProxiedRequest, type RequestMatch } from "./proxy/proxied-request.ts";
export type { Fault, Tap } from "./proxy/relay.ts";
export { overHttp2 } from "./proxy/upstream.ts";
export type { ExecHandler, ExecOutcome } from "./workloads/exec.ts";
export { isClaimInUse, isOfKind, isPodReady, ofKind, workloadKinds } from "./workloads/objects.ts";
export { progressOf, quietNeededMs } from "./workloads/progress.ts";
export { StandInNode, type Workloads } from "./workloads/workloads.ts";
export { asidePath } from "./proxy/relay.ts";
