export { declarationOf, declareFleet, type FleetSelection } from "./declare.ts";
export { FleetRun, type ClustersOptions } from "./runs/fleet-run.ts";
export { loadFleetCode, type FleetCode } from "./lazy.ts";
export type { LiveFleet } from "./live-fleet.ts";
export type { Member } from "./member.ts";
export { ownsIn } from "./owns-in.ts";
export type { RemoteMemory } from "./runs/run-setting.ts";
export { Sites } from "./sites.ts";
export type { Visit } from "./runs/visit.ts";
