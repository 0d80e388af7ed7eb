import { callAll, deferred, onAbort } from "../../base/index.ts";
import { classOf } from "../../client/index.ts";
import type { ElectionSettings, Term } from "../../election/index.ts";
import { Lease } from "../../kinds/index.ts";
import { Shards } from "../../sharding/index.ts";
import { electionOf } from "../options.ts";
import { singleObjectNeeds } from "../rbac/grants.ts";
import type { Service, ServiceHost } from "../service.ts";
import { AllKeys, leaderMetric, type OwnershipScheme } from "./leadership.ts";

/**
 * With sharding, a replica goes on when it loses the leadership. So the services of the stage
 * `leader` are made anew for each term, and are no longer the manager's to start.
 */
export function sharded(leaderServices: readonly Service[]): OwnershipScheme {
  const [shards, ownership] = [new Shards(), new AllKeys({ isShared: true })];
  const isLeader = (): boolean => ownership.term?.isCurrent ?? false;
  let settings: ElectionSettings;

  const leases: Service = {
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
        metrics.collect(leaderMetric, () => [[{ name }, Number(isLeader())]]),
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
          leader: { isLeader: isLeader(), identity, holder: shards.leader },
        }),
      };
    },
  };

  const work: Service = {
    stage: "leader",
    kinds: leaderServices.flatMap(({ kinds = [] }) => kinds),
    permissions: (deployment) =>
      leaderServices.flatMap((service) => service.permissions?.(deployment) ?? []),
    create(host) {
      let terms = Promise.resolve();
      const onLeading = (term: Term): void => {
        terms = terms
          .then(() => lead(term, { host, ownership, services: leaderServices }))
          .catch(host.fail);
      };
      return {
        start: () => shards.join(settings, { ...host, onLeading }),
        async stop() {
          await Promise.all([shards.leave(), terms]);
        },
      };
    },
  };
  return { ownership, shards, services: [leases, work] };
}

/** Runs the leader's work for one term, and resolves when all of it has ended. */
async function lead(
  term: Term,
  {
    host,
    ownership,
    services,
  }: { host: ServiceHost; ownership: AllKeys; services: readonly Service[] },
): Promise<void> {
  if (!term.isCurrent || host.stopping.aborted) return;
  const ended = deferred();
  const client = host.client.with({ signal: term.signal, guard: term.assertCurrent });
  // Work that fails because its term has ended is no failure of the operator.
  const fail = (error: unknown): void => (term.isCurrent ? host.fail(error) : undefined);
  const running = services.map((service) => service.create({ ...host, client, fail }));
  const stopListening = callAll([
    onAbort(host.stopping, ended.resolve),
    onAbort(term.signal, ended.resolve),
    onAbort(term.signal, () => void ownership.lose(term.signal.reason)),
  ]);

  host.logger.info("This replica has become the leader");
  ownership.term = term;
  ownership.win();
  await Promise.all(running.map(async (service) => service.start?.()));
  await ended.promise;
  await Promise.all([
    ownership.lose(),
    ...running.map(async (service) => service.stop?.({ isDrained: true })),
  ]).finally(stopListening);
}
