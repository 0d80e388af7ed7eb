import {
  LogLimiter,
  messageOf,
  settlesWithin,
  sleep,
  unlessAborted,
  type Clock,
} from "../base/index.ts";
import { internalsOf } from "../client/index.ts";
import type { EventPipeline } from "../events/index.ts";
import { createStatusMap } from "../status-map/index.ts";
import type { Inspection } from "./inspection.ts";
import type { StatusMapSettings } from "./options.ts";
import type { TaskOptions } from "./plan.ts";

interface Options {
  readonly component: string;
  readonly events: EventPipeline;
  readonly clock: Clock;
  readonly inspect: () => Inspection;
}

const lastWriteMs = 2_000;

/** The leader's task of keeping the status ConfigMap filled. */
export function statusReportTask(
  settings: StatusMapSettings,
  { inspect, ...options }: Options,
): TaskOptions {
  const { key, intervalMs, ...place } = settings;
  const { clock } = options;
  return {
    name: "status-map",
    async run({ client, log, signal }) {
      const ending = new AbortController();
      const map = createStatusMap({
        ...options,
        ...key,
        ...place,
        client: internalsOf(client).with({ signal: ending.signal }),
      });
      const limiter = new LogLimiter(clock);
      const write = (): Promise<void> =>
        map.write(summaryOf(inspect())).catch((error: unknown) => {
          const admitted = !signal.aborted && limiter.admit("write");
          if (admitted)
            log.warn(admitted, `The status ConfigMap will be tried again. ${messageOf(error)}`);
        });
      while (!signal.aborted) {
        await unlessAborted(write(), signal);
        await sleep(intervalMs, { clock, signal });
      }
      // Otherwise the map would say "running" for ever.
      await settlesWithin(write(), { timeoutMs: lastWriteMs, clock });
      ending.abort();
    },
  };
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
