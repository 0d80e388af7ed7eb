import type { Client } from "keelson";
import { Namespace } from "keelson/kinds";
import { nodeProgram, type Programs } from "./programs.js";

export interface Sizes {
  readonly pods: number;
  /** How many of the Pods are in the namespace that the lister lists. */
  readonly listedPods: number;
  readonly listings: number;
  readonly updates: number;
  readonly widgets: number;
  readonly shardedWidgets: number;
  /** How long a controller is left without changes, for its memory to come back. */
  readonly restMs: number;
  readonly steadyMs: number;
  /** Owners of fifty children each. */
  readonly bundles: number;
  readonly namespaces: number;
  readonly clusters: number;
  readonly events: number;
}

/** What every workload gets. */
export interface Setting {
  readonly client: Client;
  readonly kubeconfig: string;
  readonly kubectl: string;
  readonly sizes: Sizes;
  /** Built checkouts of Keelson, by name. */
  readonly builds: Readonly<Record<string, string>>;
  readonly hasPeers: boolean;
  readonly round: number;
  readonly record: (measure: string, contender: string, value: number) => void;
}

export async function inParallel(
  count: number,
  work: (index: number) => Promise<unknown>,
): Promise<void> {
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: 8 }, worker));
}

/** The order is reversed in every other round. */
export function inRoundOrder<T>(round: number, cases: T[]): T[] {
  return round % 2 === 0 ? cases : cases.toReversed();
}

/** Each build's contender, and the peers, in this round's order. */
export function inTurn(
  { builds, hasPeers, round }: Setting,
  { contender, peers = {} }: { contender: string; peers?: Programs },
): [string, string[]][] {
  const entries = [
    ...Object.entries(builds).map(([name, folder]): [string, string[]] => [
      name,
      nodeProgram(folder, contender),
    ]),
    ...(hasPeers ? Object.entries(peers) : []),
  ];
  return inRoundOrder(round, entries);
}

export async function freshNamespace(client: Client): Promise<string> {
  return (await client.create(Namespace, { metadata: { generateName: "bench-" } })).metadata.name;
}
