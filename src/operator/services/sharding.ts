import { aborted, callAll } from "../../base/index.ts";
import { classOf } from "../../client/index.ts";
import type { ElectionSettings, Term } from "../../election/index.ts";
import { Lease } from "../../kinds/index.ts";
import { Shards } from "../../sharding/index.ts";
import { electionOf } from "../options.ts";
import { singleObjectNeeds } from "../rbac/grants.ts";
import type { OperatorService } from "../service.ts";
import { leaderMetric, type OwnershipScheme } from "./leadership.ts";
import { AllKeys, beginTerm, needsOfTerms } from "./terms.ts";

/** With sharding, a replica goes on when it loses the leadership, and may lead again. */
export function sharded(services: readonly OperatorService[]): OwnershipScheme {
  const shards = new Shards();
  const keys = new AllKeys({ isShared: true });
  let settings: ElectionSettings;

  const leases: OperatorService = {
    stage: "servers",
    permissions: ({ options, namespace }) => {
      const lease = electionOf(options, namespace)!;
      // The members' Leases have generated names, which RBAC cannot match.
      return [
        ...singleObjectNeeds(Lease, { ...lease, verbs: ["create", "get", "patch"] }),
        { kind: Lease, namespaces: [lease.namespace], verbs: ["list", "update", "delete"] },
      ];
    },
    create({ options, client, metrics }) {
      settings = electionOf(options, client.namespace)!;
      const { name, identity } = settings;
      const gauge = (metric: string, help: string, count: keyof Shards["counts"]): (() => void) =>
        metrics.collect({ name: metric, help, type: "gauge", labels: ["name"] }, () => [
          [{ name }, shards.counts[count]],
        ]);
      const stopMetrics = callAll([
        metrics.collect(leaderMetric, () => [[{ name }, Number(shards.isLeader)]]),
        gauge("keelson_shard_buckets", "Buckets that this replica works on, of 256.", "buckets"),
        gauge(
          "keelson_shard_members",
          "Replicas that share the buckets, as this one sees it.",
          "members",
        ),
      ]);
      return {
        stop: ({ isDrained }) => shards.stop({ release: isDrained }).finally(stopMetrics),
        checks: (probe) =>
          probe === "readiness"
            ? [{ name: "lease", problem: shards.problem ? classOf(shards.problem) : undefined }]
            : [],
        inspect: () => ({
          shard: shards.counts,
          leader: { isLeader: shards.isLeader, identity, holder: shards.leader },
        }),
      };
    },
  };

  const work: OperatorService = {
    ...needsOfTerms({ keys, services }),
    create(host) {
      const lead = async (term: Term): Promise<void> => {
        if (!term.isCurrent || host.stopping.aborted) return;
        const group = await beginTerm(term, { host, keys, services });
        await aborted(group.stopping);
        // The next term waits for this one's work, however long that takes.
        await group.drain();
        await group.stop();
      };
      let terms = Promise.resolve();
      const onLeading = (term: Term): void => {
        terms = terms.then(() => lead(term)).catch(host.fail);
      };
      return {
        start: () => shards.join(settings, { ...host, onLeading }),
        async stop() {
          await Promise.all([shards.leave(), terms]);
        },
      };
    },
  };
  return { ownerships: { asLeader: keys, asReplica: shards }, services: [leases, work] };
}
