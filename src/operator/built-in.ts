import { statusMapOf, type OperatorOptions } from "./options.ts";
import { permissionService } from "./rbac/permission-check.ts";
import type { OperatorService } from "./service.ts";
import { cacheHealthService } from "./services/cache-health.ts";
import { endpointsService } from "./services/endpoints.ts";
import { eventsService } from "./services/events.ts";
import { elected, unelected } from "./services/leadership.ts";
import { metricsService } from "./services/metrics.ts";
import { probeService } from "./services/probe.ts";
import { logLevelService } from "./services/settings.ts";
import { sharded } from "./services/sharding.ts";
import { statusReportService } from "./services/status-report.ts";
import type { Ownerships } from "./shared-resources.ts";

/**
 * All the services of an operator with these options, around those that its user has declared.
 * It is called anew for each `operator.run`. The services of the stage `servers` stop in the reverse
 * of this order: the Lease is released first, then the Events are flushed, and the endpoints answer until the end.
 */
export function assemble(
  options: OperatorOptions,
  declared: readonly OperatorService[],
  { checksPermissions = true } = {},
): { services: OperatorService[]; ownerships: Ownerships } {
  const hasStatusMap = statusMapOf(options, "default") !== undefined;
  const own = [...declared, ...(hasStatusMap ? [statusReportService] : [])];
  const ofLeader = own.filter(({ stage }) => stage === "leader");
  const schemeFor = options.sharding ? sharded : options.leaderElection ? elected : unelected;
  const scheme = schemeFor(ofLeader);
  const services: OperatorService[] = [
    metricsService,
    endpointsService,
    eventsService,
    ...(checksPermissions ? [permissionService(() => services)] : []),
    cacheHealthService,
    probeService,
    ...(options.logLevelMap ? [logLevelService(options.logLevelMap)] : []),
    ...own.filter((service) => !ofLeader.includes(service)),
    // Last, so that the replica's tasks have been started by the time that the campaign begins.
    ...scheme.services,
  ];
  return { services, ownerships: scheme.ownerships };
}
