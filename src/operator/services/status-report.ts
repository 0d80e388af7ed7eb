import {
  LogLimiter,
  messageOf,
  retryAfterOf,
  settlesWithin,
  sleep,
  unlessAborted,
} from "../../base/index.ts";
import { apiClientOf } from "../../client/index.ts";
import { ConfigMap } from "../../kinds/index.ts";
import { createStatusMap } from "../../status-map/index.ts";
import type { Inspection } from "../inspection.ts";
import { labelsOf, statusMapOf } from "../options.ts";
import { singleObjectNeeds } from "../rbac/grants.ts";
import type { OperatorService, ServiceHost } from "../service.ts";
import { runningTask, type TaskContext } from "./tasks.ts";

const lastWriteMs = 2_000;

/** The leader's task of keeping the status ConfigMap filled. */
export const statusReportService: OperatorService = {
  stage: "leader",
  permissions: ({ options, namespace }) =>
    singleObjectNeeds(ConfigMap, {
      ...statusMapOf(options, namespace)!.key,
      verbs: ["create", "get", "patch"],
    }),
  create: (host) => runningTask({ name: "status-map", run: (task) => report(task, host) }, host),
};

async function report({ client, log, signal }: TaskContext, host: ServiceHost): Promise<void> {
  const { options, clock, events, inspect } = host;
  const { key, intervalMs, ...place } = statusMapOf(options, client.namespace)!;
  const ending = new AbortController();
  const map = createStatusMap({
    ...key,
    ...place,
    component: options.name,
    labels: labelsOf(options),
    events,
    clock,
    client: apiClientOf(client).with({ signal: ending.signal }),
  });
  const limiter = new LogLimiter(clock);
  let notBefore = 0;
  const write = (): Promise<void> =>
    map.write(summaryOf(inspect())).catch((error: unknown) => {
      notBefore = clock.now() + retryAfterOf(error);
      const allowed = !signal.aborted && limiter.allow("write");
      if (allowed)
        log.warn(allowed, `The status ConfigMap will be tried again. ${messageOf(error)}`);
    });
  while (!signal.aborted) {
    await unlessAborted(write(), signal);
    await sleep(Math.max(intervalMs, notBefore - clock.now()), { clock, signal });
  }
  // One last write, or the map would say "running" for ever.
  await settlesWithin(write(), { timeoutMs: lastWriteMs, clock });
  ending.abort();
}

function summaryOf({
  phase,
  isReady,
  readiness,
  leader,
  controllers,
  caches,
  events,
}: Inspection): object {
  return {
    phase,
    ready: isReady,
    problems: isReady
      ? undefined
      : readiness.flatMap(({ name, problem }) => (problem ? `${name}: ${problem}` : [])),
    leader: leader.identity,
    controllers: controllers.map(({ name, state, queueDepth, running, failing, lastError }) => {
      return {
        name,
        state,
        queueDepth,
        running: running.length,
        failing: failing.length,
        lastError,
      };
    }),
    caches,
    events: events && {
      delivered: events.delivered,
      skipped: events.skipped,
      dropped: events.dropped,
      pending: events.pending,
    },
  };
}
