export type FleetCode = typeof import("./live-fleet.ts") & typeof import("./metrics.ts");

/** Only an operator with other clusters loads this. */
export async function loadFleetCode(): Promise<FleetCode> {
  return { ...(await import("./live-fleet.ts")), ...(await import("./metrics.ts")) };
}
