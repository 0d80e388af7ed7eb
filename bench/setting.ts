import type { Client } from "keelson";
import { Namespace } from "keelson/kinds";

/** What every workload gets. */
export interface Setting {
  readonly client: Client;
  readonly kubeconfig: string;
  readonly sizes: {
    pods: number;
    updates: number;
    widgets: number;
    edits: number;
    events: number;
    replayed: number[];
  };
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

/** The order changes with each round, so that nobody always goes first. */
export function inTurn(
  programs: Record<string, string[]>,
  { hasPeers, round }: Setting,
): [string, string[]][] {
  const entries = Object.entries(programs).filter(
    ([name]) => hasPeers || name.startsWith("keelson"),
  );
  return round % 2 === 0 ? entries : entries.toReversed();
}

export async function freshNamespace(client: Client): Promise<string> {
  return (await client.create(Namespace, { metadata: { generateName: "bench-" } })).metadata.name;
}
