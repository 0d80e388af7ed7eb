export { runCheck, type CheckJob, type Finding } from "./check/check.ts";
export { specimenOf, type Specimen } from "./check/specimen.ts";
export { startControlPlane, type ControlPlane } from "./control-plane.ts";
export { installCrds } from "./install-crds.ts";
export { awaitAdmission } from "./kit/await-admission.ts";
export { localOverrides } from "./kit/install.ts";
export { freePort } from "./servers/servers.ts";
