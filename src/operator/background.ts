import {
  isAbortOf,
  LogLimiter,
  messageOf,
  sharedAbortController,
  type Clock,
  type Logger,
  type Metrics,
} from "../base/index.ts";
import type { Client } from "../client/index.ts";
import type { EventRecorder } from "../events/index.ts";
import { LiveMonitor } from "../monitor/index.ts";
import { resourceName } from "../resource/index.ts";
import type { Plan, TaskOptions } from "./plan.ts";

/** Work that is asked to stop together. The first failure goes to `onFailure`. */
export class TaskGroup {
  readonly #stopping = sharedAbortController();
  readonly #running: Promise<void>[] = [];
  readonly #onFailure: (error: unknown) => void;

  constructor(onFailure: (error: unknown) => void) {
    this.#onFailure = onFailure;
  }

  get signal(): AbortSignal {
    return this.#stopping.signal;
  }

  add(work: () => void | Promise<void>): void {
    const running = (async () => work())().catch((error: unknown) => {
      if (!isAbortOf(error, this.signal)) this.#onFailure(error);
    });
    this.#running.push(running);
  }

  addTask(task: TaskOptions, around: { client: Client; events: EventRecorder; log: Logger }): void {
    const context = { ...around, log: around.log.child({ task: task.name }), signal: this.signal };
    this.add(async () => {
      try {
        await task.run(context);
      } catch (cause) {
        if (isAbortOf(cause, this.signal)) return;
        throw new Error(`The task ${task.name} failed: ${messageOf(cause)}`, { cause });
      }
    });
  }

  /** Resolves when all the work has ended. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all(this.#running);
  }
}

interface MonitorHost {
  readonly namespaces: readonly string[] | undefined;
  readonly metrics: Metrics;
  readonly clock: Clock;
  readonly onStart: (name: string, monitor: LiveMonitor) => void;
}

/** A monitor as a task. A missing CRD or permission costs readiness, as it does for a controller. */
export function monitorTask(
  { kind, options }: Plan["monitors"][number],
  host: MonitorHost,
): TaskOptions {
  const {
    leaderOnly,
    onUpdate,
    name = resourceName(kind),
    namespaces = host.namespaces,
    ...rest
  } = options;
  return {
    name,
    leaderOnly,
    async run(context) {
      const { client, signal, log: logger } = context;
      const limiter = new LogLimiter(host.clock);
      const inside = { metrics: host.metrics, isPatient: true };
      const monitor = new LiveMonitor(kind, {
        ...rest,
        name,
        namespaces,
        client,
        signal,
        logger,
        host: inside,
      });
      host.onStart(name, monitor);
      for await (const update of monitor) {
        try {
          await onUpdate(update, context);
        } catch (err) {
          const admitted = !isAbortOf(err, signal) && limiter.admit(messageOf(err).slice(0, 200));
          if (admitted) logger.error({ err, ...admitted }, "onUpdate failed");
        }
      }
    },
  };
}
