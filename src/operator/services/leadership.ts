import { onAbort, type MetricSpec } from "../../base/index.ts";
import { classOf } from "../../client/index.ts";
import { Candidate, leaseAccess, type Term } from "../../election/index.ts";
import { Lease } from "../../kinds/index.ts";
import type { KeyOwnership, OwnershipListener } from "../../queue/index.ts";
import type { Shards } from "../../sharding/index.ts";
import { electionOf } from "../options.ts";
import { singleObjectNeeds } from "../rbac/grants.ts";
import type { Service } from "../service.ts";

/** Owns every key or none. With a term of leadership, it allows writes only while that lasts. */
export class AllKeys implements KeyOwnership {
  readonly isShared: boolean;
  ownsAny = false;
  term: Term | undefined;
  readonly #listeners = new Set<OwnershipListener>();

  constructor({ isShared }: { isShared: boolean }) {
    this.isShared = isShared;
  }

  owns(): boolean {
    return this.ownsAny;
  }

  assertMayWrite(): void {
    this.term?.assertCurrent();
  }

  subscribe(listener: OwnershipListener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  win(): void {
    this.ownsAny = true;
    for (const listener of this.#listeners) listener.onWon(() => true);
  }

  async lose(reason?: unknown): Promise<void> {
    this.ownsAny = false;
    await Promise.all([...this.#listeners].map((listener) => listener.onLost(() => true, reason)));
  }
}

/** A way to own keys, and the services that make it win and lose them. */
export interface OwnershipScheme {
  /** The leader's: all keys or none. */
  readonly ownership: KeyOwnership;
  readonly shards?: Shards;
  readonly services: readonly Service[];
}

/** The controllers work during the leader stage, whose stop waits for their runs in progress. */
function workService(ownership: AllKeys): Service {
  return {
    stage: "leader",
    create: () => ({ start: () => ownership.win(), stop: () => ownership.lose() }),
  };
}

export function unelected(): OwnershipScheme {
  const ownership = new AllKeys({ isShared: false });
  return { ownership, services: [workService(ownership)] };
}

/**
 * The election is two services. `campaign` takes the Lease at the end of the stage `replica`. `lease`
 * releases it in the stage `servers`, since it must be renewed until all work has stopped.
 */
export function elected(): OwnershipScheme {
  const ownership = new AllKeys({ isShared: true });
  let candidate: Candidate;
  const lease: Service = {
    stage: "servers",
    permissions: ({ options, namespace }) =>
      singleObjectNeeds(Lease, {
        ...electionOf(options, namespace)!,
        verbs: ["create", "get", "patch"],
      }),
    create({ options, client, clock, logger, recorder, metrics }) {
      const settings = electionOf(options, client.namespace)!;
      candidate = new Candidate(settings, { ...leaseAccess(client), clock, logger, recorder });
      const stopMetric = metrics.collect(leaderMetric, () => [
        [{ name: settings.name }, Number(candidate.isLeader)],
      ]);
      return {
        stop: ({ isDrained }) => candidate.resign({ release: isDrained }).finally(stopMetric),
        checks: (probe) =>
          probe === "readiness"
            ? [
                {
                  name: "lease",
                  problem: candidate.problem ? classOf(candidate.problem) : undefined,
                },
              ]
            : [],
        inspect: () => ({
          leader: {
            isLeader: candidate.isLeader,
            identity: settings.identity,
            holder: candidate.leader,
          },
        }),
      };
    },
  };
  const campaign: Service = {
    stage: "replica",
    create: ({ stopping, halt }) => ({
      async start() {
        const term = (ownership.term = await candidate.campaign(stopping));
        // Another replica may be leading already, so there is no time to finish anything.
        onAbort(term?.signal, () => halt(term?.signal.reason));
      },
    }),
  };
  return { ownership, services: [lease, campaign, workService(ownership)] };
}

export const leaderMetric: MetricSpec = {
  name: "leader_election_master_status",
  help: "1 on the leader, 0 on a standby.",
  type: "gauge",
  labels: ["name"],
};
