import { TokenBucket, unlessAborted, type Timer } from "../../base/index.ts";
import type { ServiceHost } from "../../operator/index.ts";
import type { Binding } from "../config/bindings.ts";
import type { Hook } from "../config/discover.ts";
import type { ScheduleBinding } from "../config/hook-config.ts";
import type { HookRunner } from "../run/hook-runner.ts";
import type { ShellMetrics } from "../run/run-metrics.ts";
import { contextsOf, type LiveHook } from "./contexts.ts";
import { HookQueues, type HookAttempt } from "./hook-queues.ts";
import {
  maxWaiting,
  taskOf,
  type HookTask,
  type OwnStep,
  type QueuedHook,
  type RunCause,
} from "./task-queue.ts";

interface Options {
  readonly hooks: readonly LiveHook[];
  readonly runner: HookRunner;
  readonly metrics: ShellMetrics;
  readonly host: ServiceHost;
}

/** 5 s, then 6, 7, 9, 13 and 21 s with up to a second more, and then 32 s. */
export function retryDelayMs(failures: number): number {
  return failures === 1
    ? 5_000
    : Math.min(32_000, 5_000 + 1_000 * (2 ** (failures - 2) + Math.random()));
}

/** The leader's work: it fills shell-operator's queues, and runs each one's head. */
export class Dispatcher {
  readonly #options: Options;
  readonly #queues: HookQueues;
  readonly #rates = new Map<Hook, TokenBucket>();
  /** By binding, the events that have come since its Synchronization's objects were read. */
  readonly #held = new Map<Binding, { causes: RunCause[]; bytes: number }>();
  readonly #timers = new Set<Timer>();
  /** Until then there is no write to catch up with, which for a large kind is costly. */
  #hasRunHook = false;

  constructor(options: Options) {
    const { host, metrics, hooks } = options;
    const { clock } = host;
    this.#options = options;
    const bindings = hooks.flatMap(({ hook }) => [...hook.schedules, ...hook.kubernetes]);
    this.#queues = new HookQueues(["main", ...bindings.map(({ queue = "main" }) => queue)], {
      clock,
      retryDelayMs,
      prepare: (task, queue) => this.#prepare(task, queue),
      onFinished: ({ hook, unlocks }) => {
        for (const binding of unlocks) this.#release(hook, binding);
      },
      onFatal: host.fail,
    });
    for (const { hook } of hooks)
      if (hook.rate) this.#rates.set(hook, new TokenBucket(hook.rate, clock.now()));
    metrics.collect("tasks_queue_length", {
      labels: ["queue"],
      read: () => this.#queues.lengths.map(([queue, length]) => [{ queue }, length]),
    });
  }

  start(): void {
    const { hooks, host } = this.#options;
    const atStartup = hooks
      .map(({ hook }) => hook)
      .filter(({ onStartup }) => onStartup !== undefined);
    for (const hook of atStartup.toSorted((a, b) => a.onStartup! - b.onStartup!))
      this.#add(hook, { type: "onStartup" });
    for (const live of hooks) {
      this.#push("main", () => this.#enableWatches(live));
      this.#push("main", async () => {
        for (const binding of live.hook.schedules)
          this.#schedule(live.hook, binding, host.clock.wallTime());
        return [];
      });
    }
  }

  /** Resolves when the hooks in progress have ended. */
  stop(): Promise<void> {
    for (const timer of this.#timers) timer.cancel();
    for (const watch of this.#options.hooks.flatMap(({ watches }) => watches))
      watch.listener = undefined;
    return this.#queues.stop();
  }

  #add(hook: QueuedHook, cause: RunCause): void {
    this.#push(cause.binding?.queue ?? "main", taskOf(hook, cause, this.#options.host.clock.now()));
  }

  #push(name: string, item: HookTask | OwnStep): void {
    const {
      metrics,
      host: { clock },
    } = this.#options;
    const startedAt = clock.now();
    this.#queues.push(name, item);
    metrics.record(
      "tasks_queue_action_duration_seconds",
      { queue_name: name, queue_action: "AddLast" },
      (clock.now() - startedAt) / 1_000,
    );
  }

  #schedule(hook: Hook, binding: ScheduleBinding, after: number): void {
    const { clock, stopping } = this.#options.host;
    const dueAt = binding.crontab(Math.max(after, clock.wallTime()));
    if (dueAt === undefined || stopping.aborted) return;
    const timer = clock.after(dueAt - clock.wallTime(), () => {
      this.#timers.delete(timer);
      this.#add(hook, { type: "schedule", binding });
      this.#schedule(hook, binding, dueAt);
    });
    this.#timers.add(timer);
  }

  async #enableWatches({ hook, watches }: LiveHook): Promise<(HookTask | OwnStep)[]> {
    const {
      metrics,
      host: { clock, stopping: signal },
    } = this.#options;
    if (watches.length === 0) return [];
    const labels = { hook: hook.name };
    const startedAt = clock.now();
    await Promise.all(
      watches.map((watch) =>
        this.#hasRunHook ? watch.catchUp({ clock, signal }) : unlessAborted(watch.synced, signal),
      ),
    );
    metrics.set("hook_enable_kubernetes_bindings_success", labels, 1);
    metrics.set(
      "hook_enable_kubernetes_bindings_seconds",
      labels,
      (clock.now() - startedAt) / 1_000,
    );
    metrics.record("hook_enable_kubernetes_bindings_errors_total", labels, 0);

    return (
      watches
        .map((watch) => {
          const { binding } = watch;
          watch.listener = (update, bytes) =>
            this.#onUpdate(hook, { type: "event", binding, update, bytes });
          this.#held.set(binding, { causes: [], bytes: 0 });
          // Without a Synchronization, its events still wait for those of the hook's other bindings.
          if (!binding.onSynchronization)
            return async () => {
              this.#release(hook, binding);
              return [];
            };
          return taskOf(hook, { type: "synchronization", binding }, clock.now());
        })
        // Last, since a step between two Synchronizations of a group would keep them from being combined.
        .toSorted((a, b) => Number(typeof a === "function") - Number(typeof b === "function"))
    );
  }

  #release(hook: QueuedHook, binding: Binding): void {
    const causes = this.#held.get(binding)?.causes ?? [];
    this.#held.delete(binding);
    for (const cause of causes) if (!hook.isV0 || cause.type === "event") this.#add(hook, cause);
  }

  #onUpdate(hook: QueuedHook, event: RunCause & { type: "event" }): void {
    const { binding, update, bytes } = event;
    const again = { type: "synchronization", binding } as const;
    const cause = update.type === "snapshot" ? again : event;
    const held = this.#held.get(binding);
    if (held === undefined)
      return cause === again && hook.isV0 ? undefined : this.#add(hook, cause);
    held.causes.push(cause);
    held.bytes += bytes;
    const isFull = held.causes.length > maxWaiting.causes || held.bytes > maxWaiting.bytes;
    if (isFull) Object.assign(held, { causes: [again], bytes: 0 });
  }

  #prepare(task: HookTask, queue: string): HookAttempt | number {
    const { hooks, runner, metrics, host } = this.#options;
    const { client, clock, logger, halted: signal } = host;
    const { causes, allowFailure } = task;
    const live = hooks.find(({ hook }) => hook === task.hook)!;
    const { hook } = live;
    const rate = this.#rates.get(hook);
    if (rate?.take(clock.now()) === false) return rate.msUntilNext;

    const { binding, type } = causes[0]!;
    const labels = { hook: hook.name, binding: binding?.name ?? "onStartup", queue };
    const event = type === "onStartup" || type === "schedule" ? type : "kubernetes";
    const { json: contexts, count } = contextsOf(live, causes);
    const run = (): Promise<unknown> => {
      // What has happened so far is in the objects that were just read.
      for (const each of task.unlocks)
        Object.assign(this.#held.get(each) ?? {}, { causes: [], bytes: 0 });
      const waitedSeconds = (clock.now() - task.queuedAt) / 1_000;
      if (task.failures === 0)
        metrics.record("task_wait_in_queue_seconds_total", labels, waitedSeconds);
      this.#hasRunHook = true;
      return runner.run({ hook, contexts, labels, event, allowFailure, client, signal });
    };
    return { count, run, logger: () => logger.child({ ...labels, event, task: "HookRun" }) };
  }
}
