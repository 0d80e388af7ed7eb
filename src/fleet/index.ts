export { declarationOf, declareFleet, type FleetSelection } from "./declare.ts";
export { FleetRun, ownsIn, type ClustersOptions } from "./fleet-run.ts";
export { LiveFleet } from "./live-fleet.ts";
export type { Member } from "./member.ts";
export { collectFleetMetrics } from "./metrics.ts";
export type { RemoteMemory } from "./run-setting.ts";
export { Sites } from "./sites.ts";
export type { Visit } from "./visit.ts";
