import { callAll, metricsUntil, type Metrics, type Sample } from "../base/index.ts";
import type { LiveFleet } from "./live-fleet.ts";
import type { Member } from "./member.ts";

const maxNamed = 100;
const states = ["idle", "connecting", "connected", "unreachable", "invalid"] as const;

const requests = {
  name: "keelson_cluster_requests_total",
  help: "HTTP requests to other clusters.",
  type: "counter",
  labels: ["cluster", "code"],
} as const;

interface Series {
  readonly removal: AbortController;
  readonly counters: Map<number, (value: number) => void>;
}

/** The first 100 clusters have their names as the label, until they are removed. All others count as `other`. */
export function collectFleetMetrics(metrics: Metrics, fleets: readonly LiveFleet[]): () => void {
  const named = new Map<string, Series>();
  const newSeries = (): Series => ({ removal: new AbortController(), counters: new Map() });
  const others = newSeries();
  const labelOf = ({ name, state }: Member): string => {
    if (!named.has(name) && named.size < maxNamed && state !== "removed")
      named.set(name, newSeries());
    return named.has(name) ? name : "other";
  };
  const count = ({ member, code }: { member: Member; code: number }): void => {
    const cluster = labelOf(member);
    const { counters, removal } = named.get(cluster) ?? others;
    if (!counters.has(code)) {
      const labels = { cluster, code: code === 0 ? "<error>" : String(code) };
      counters.set(code, metricsUntil(metrics, removal.signal).instrument(requests, labels));
    }
    counters.get(code)!(1);
  };
  const byState = (): Sample[] => {
    const counts = new Map<string, number[]>();
    for (const member of fleets.flatMap(({ members }) => [...members.values()])) {
      const row = counts.get(labelOf(member)) ?? states.map(() => 0);
      row[(states as readonly string[]).indexOf(member.state)]! += 1;
      counts.set(labelOf(member), row);
    }
    return [...counts].flatMap(([cluster, row]) =>
      states.map((state, index): Sample => [{ cluster, state }, row[index]!]),
    );
  };
  return callAll([
    metrics.collect(
      {
        name: "keelson_clusters",
        help: "Other clusters, by their state.",
        type: "gauge",
        labels: ["cluster", "state"],
      },
      byState,
    ),
    ...fleets.map(({ observers }) => observers.add(count)),
    ...fleets.map(({ listeners }) =>
      listeners.add(({ previous, current }) => {
        if (current !== undefined) return;
        named.get(previous!.key)?.removal.abort();
        named.delete(previous!.key);
      }),
    ),
  ]);
}
