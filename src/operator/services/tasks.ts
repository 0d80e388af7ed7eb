import {
  isAbortOf,
  logError,
  LogLimiter,
  messageOf,
  onAbort,
  type Logger,
} from "../../base/index.ts";
import { parseFilter } from "../../cache/index.ts";
import type { Client } from "../../client/index.ts";
import type { EventRecorder } from "../../events/index.ts";
import { inBackground, type RunningService, type Stage } from "../../lifecycle/index.ts";
import {
  LiveMonitor,
  planMonitor,
  type MonitorOptions,
  type MonitorUpdate,
} from "../../monitor/index.ts";
import { selectionFor } from "../../reads/index.ts";
import { resourceName, type Kind } from "../../resource/index.ts";
import { Flow } from "../../transport/index.ts";
import { eventNeeds, watchNeeds } from "../rbac/grants.ts";
import type { OperatorService, ServiceHost } from "../service.ts";

/** What the function `run` of `operator.task` gets. */
export interface TaskContext {
  /** Fires when the task should end. */
  readonly signal: AbortSignal;
  /** In a leader-only task, it refuses writes once leadership is lost. */
  readonly client: Client;
  readonly events: EventRecorder;
  readonly log: Logger;
}

/** The options of `operator.task`. */
export interface TaskOptions {
  readonly name: string;
  /** With `false` it runs on every replica, from before the election. Default: `true`. */
  readonly leaderOnly?: boolean | undefined;
  /** It may return at any time. If it throws, the operator stops with that error. */
  run(context: TaskContext): void | Promise<void>;
}

/** The options of `operator.monitor`. */
export interface OperatorMonitorOptions<T = unknown, V = unknown> extends Omit<
  MonitorOptions<T, V>,
  "client" | "apiVersion" | "logger" | "metrics" | "signal"
> {
  /** With `false` it runs on every replica, from before the election. Default: `true`. */
  readonly leaderOnly?: boolean | undefined;
  /** Awaited for each update, in order. An error is logged, and the next update follows. */
  readonly onUpdate: (update: MonitorUpdate<T, V>, context: TaskContext) => void | Promise<void>;
}

export function taskService(task: TaskOptions): OperatorService {
  return {
    stage: stageOf(task),
    // A task gets a recorder.
    permissions: ({ options }) => [eventNeeds(options.namespaces)],
    create: (host) => runningTask(task, host),
  };
}

/** A monitor is a task too. A missing CRD or permission costs readiness, as it does for a controller. */
export function monitorService(kind: Kind, given: OperatorMonitorOptions): OperatorService {
  const { leaderOnly: _leaderOnly, onUpdate, name = resourceName(kind), ...rest } = given;
  const run = async (context: TaskContext, host: ServiceHost): Promise<void> => {
    const { client, signal, log: logger } = context;
    const namespaces = given.namespaces ?? host.options.namespaces;
    const plan = planMonitor(kind, { ...rest, name, namespaces, client, signal, logger });
    const monitor = new LiveMonitor(plan, host);
    onAbort(signal, host.caches.add(monitor.cacheFor(name)));
    const limiter = new LogLimiter(host.clock);
    for await (const update of monitor) {
      try {
        await onUpdate(update, context);
      } catch (err) {
        const allowed = !isAbortOf(err, signal) && limiter.allow(messageOf(err).slice(0, 200));
        if (allowed) logError(logger, { err, ...allowed }, "onUpdate failed");
      }
    }
  };
  return {
    stage: stageOf(given),
    kinds: [kind],
    permissions: ({ options: { namespaces } }) => [
      ...watchNeeds(selectionFor({ kind, filter: parseFilter(given) }, namespaces)),
      eventNeeds(kind.scope === "Cluster" ? ["default"] : (given.namespaces ?? namespaces)),
    ],
    create: (host) => runningTask({ name, run: (context) => run(context, host) }, host),
  };
}

function stageOf({ leaderOnly = true }: Pick<TaskOptions, "leaderOnly">): Stage {
  return leaderOnly ? "leader" : "replica";
}

export function runningTask(task: TaskOptions, host: ServiceHost): RunningService {
  const { name } = task;
  const client = host.client.with({
    signal: host.halted,
    flow: new Flow(),
    fieldManager: host.options.name,
    writes: host.cluster.informers,
  });
  return inBackground(host, async (signal) => {
    try {
      await task.run({
        signal,
        client,
        events: host.recorder,
        log: host.logger.child({ task: name }),
      });
    } catch (cause) {
      if (isAbortOf(cause, signal)) return;
      throw new Error(`The task ${name} failed: ${messageOf(cause)}`, { cause });
    }
  });
}
