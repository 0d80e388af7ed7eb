import type { KeyOwnership } from "../queue/index.ts";
import { statusMapOf, type OperatorOptions } from "./options.ts";
import { permissionService } from "./rbac/permission-check.ts";
import type { Service } from "./service.ts";
import { cacheHealthService } from "./services/cache-health.ts";
import { endpointsService } from "./services/endpoints.ts";
import { eventsService } from "./services/events.ts";
import { elected, unelected } from "./services/leadership.ts";
import { metricsService } from "./services/metrics.ts";
import { logLevelService } from "./services/settings.ts";
import { statusReportService } from "./services/status-report.ts";

/**
 * All the services of an operator with these options, around those that its user has declared.
 * Within a stage they start in this order, and stop in the reverse. So at the stop the Lease is
 * released first, then the Events are flushed, and the endpoints answer until the end.
 */
export function assemble(
  options: OperatorOptions,
  declared: readonly Service[],
): { services: Service[]; ownership: KeyOwnership } {
  const { ownership, services: leadership } = options.leaderElection ? elected() : unelected();
  const services: Service[] = [
    metricsService,
    endpointsService,
    eventsService,
    permissionService(() => services),
    cacheHealthService,
    ...(options.logLevelMap ? [logLevelService(options.logLevelMap)] : []),
    ...declared,
    ...(statusMapOf(options, "default") ? [statusReportService] : []),
    // The campaign must follow the replica's other services, which start before the election.
    ...leadership,
  ];
  return { services, ownership };
}
