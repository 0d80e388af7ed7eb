import { checkOptionNames, ignore, unlessAborted } from "../../base/index.ts";
import { selectionOf } from "../../cache/index.ts";
import {
  declarationOf,
  declareFleet,
  type FleetCode,
  type FleetSelection,
} from "../../fleet/index.ts";
import { Secret } from "../../kinds/index.ts";
import type { Fleet } from "../../reads/index.ts";
import { checkPermission, type Permission } from "../options.ts";
import { identityNeeds } from "../rbac/controller-needs.ts";
import { eventNeeds, watchNeeds } from "../rbac/grants.ts";
import type { OperatorService } from "../service.ts";

/** The options of `operator.clusters`. */
export interface FleetOptions extends FleetSelection {
  /** What each cluster must grant beyond the derived rights, for `cluster.client` and `anyKind`. */
  readonly permissions?: readonly Permission[] | undefined;
}

export interface DeclaredFleet {
  readonly fleet: Fleet;
  readonly permissions: readonly Permission[];
}

export function checkedFleet(options: FleetOptions): DeclaredFleet {
  checkOptionNames(options, {
    of: "operator.clusters",
    known: ["labels", "namespaces", "allowExec", "maxCacheBytes", "permissions"],
  });
  const { permissions = [] } = options;
  for (const permission of permissions) checkPermission(permission);
  return { fleet: declareFleet(options), permissions };
}

/**
 * The Secrets are listed before any controller starts. No cluster counts for readiness.
 * Its needs are known without `code`, and only to run it needs that.
 */
export function fleetsService(
  declared: readonly DeclaredFleet[],
  code: FleetCode | undefined,
): OperatorService {
  return {
    stage: "settings",
    permissions: ({ options }) =>
      declared.flatMap(({ fleet }) => {
        const { filter } = declarationOf(fleet);
        const namespaces = filter.namespaces ?? options.namespaces;
        return [
          ...watchNeeds(selectionOf(Secret, { ...filter, namespaces })),
          eventNeeds(namespaces),
          identityNeeds,
        ];
      }),
    remotePermissions: [identityNeeds, ...declared.flatMap(({ permissions }) => permissions)],
    create(host) {
      const { LiveFleet, collectFleetMetrics } = code!;
      const {
        options,
        ownerships: { asLeader },
      } = host;
      const { name: userAgent, namespaces, rateLimit } = options;
      const settings = {
        ...host,
        userAgent,
        namespaces,
        rateLimit,
        isLeader: () => asLeader.ownsAny,
      };
      const fleets = declared.map(({ fleet }) => new LiveFleet(fleet, settings));
      const members = () => fleets.flatMap((live) => [...live.members.values()]);
      for (const live of fleets) {
        host.untilStop(host.fleets.add(live));
        host.untilStop(
          host.caches.add({
            user: "clusters",
            view: live.view,
            isOptional: false,
            isBusy: () => live.isBusy,
          }),
        );
      }
      const onWon = (): void => {
        for (const member of members()) member.reportInvalid();
      };
      host.untilStop(asLeader.subscribe({ onWon, onLost: async () => ignore() }));
      host.untilStop(collectFleetMetrics(host.metrics, fleets));
      return {
        async start() {
          await unlessAborted(Promise.all(fleets.map((live) => live.start())), host.stopping);
        },
        async stop() {
          await Promise.all(fleets.map((live) => live.stop()));
        },
        inspect: () => ({
          clusters: members().map(({ name, state, problem }) => ({ name, state, problem })),
        }),
      };
    },
  };
}
