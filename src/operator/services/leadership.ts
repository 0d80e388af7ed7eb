import { onAbort, type MetricSpec } from "../../base/index.ts";
import { classOf } from "../../client/index.ts";
import { Candidate, leaseAccess, type Term } from "../../election/index.ts";
import { Lease } from "../../kinds/index.ts";
import { electionOf } from "../options.ts";
import { singleObjectNeeds } from "../rbac/grants.ts";
import type { OperatorService } from "../service.ts";
import type { Ownerships } from "../shared-resources.ts";
import { AllKeys, beginTerm, needsOfTerms, type LeaderWork } from "./terms.ts";

/** A way to own keys, and the services that make it win and lose them. */
export interface OwnershipScheme {
  readonly ownerships: Ownerships;
  readonly services: readonly OperatorService[];
}

export function unelected(services: readonly OperatorService[]): OwnershipScheme {
  const keys = new AllKeys({ isShared: false });
  const work = onlyTerm({ keys, services }, () => undefined);
  return { ownerships: { asLeader: keys, asReplica: keys }, services: [work] };
}

function onlyTerm(work: LeaderWork, termOf: () => Term | undefined): OperatorService {
  return {
    ...needsOfTerms(work),
    create: (host) => ({
      async start() {
        await beginTerm(termOf(), { ...work, host });
      },
    }),
  };
}

/**
 * The election is two services. `campaign` takes the Lease at the end of the stage `replica`. `lease`
 * releases it in the stage `servers`, since it must be renewed until all work has stopped.
 */
export function elected(services: readonly OperatorService[]): OwnershipScheme {
  const keys = new AllKeys({ isShared: true });
  let term: Term | undefined;
  let candidate: Candidate;
  const lease: OperatorService = {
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
  const campaign: OperatorService = {
    stage: "replica",
    create: ({ stopping, fail, group }) => ({
      async start() {
        term = await candidate.campaign(stopping);
        // Another replica may be leading already, so there is no time to finish anything.
        onAbort(term?.signal, () => {
          fail(term?.signal.reason);
          group.halt(term?.signal.reason);
        });
      },
    }),
  };
  const work = onlyTerm({ keys, services }, () => term);
  return { ownerships: { asLeader: keys, asReplica: keys }, services: [lease, campaign, work] };
}

export const leaderMetric: MetricSpec = {
  name: "leader_election_master_status",
  help: "1 on the leader, 0 on a standby.",
  type: "gauge",
  labels: ["name"],
};
