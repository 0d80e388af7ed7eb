import { messageOf, TokenBucket, unlessAborted, type Timer } from "../../base/index.ts";
import type { ApiClient } from "../../client/index.ts";
import type { ServiceHost } from "../../operator/index.ts";
import { WorkQueue } from "../../queue/index.ts";
import type { Binding } from "../config/bindings.ts";
import type { Hook } from "../config/discover.ts";
import type { AnyBinding, ScheduleBinding } from "../config/hook-config.ts";
import type { HookRunner } from "../run/hook-runner.ts";
import type { ShellMetrics } from "../run/run-metrics.ts";
import { contextsOf, type LiveHook } from "./contexts.ts";
import {
  maxWaiting,
  taskOf,
  TaskQueue,
  type HookTask,
  type OwnStep,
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
  readonly #client: ApiClient;
  readonly #queues = new Map<string, TaskQueue>();
  /** Its keys are the queues' names, so each queue is serial, and they run in parallel. */
  readonly #work: WorkQueue<string>;
  /** The queues that wait for a retry or for their hook's rate, which a new task must not cut short. */
  readonly #blocked = new Set<string>();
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
    this.#client = host.client;
    this.#work = new WorkQueue({
      clock,
      concurrency: Infinity,
      work: (name) => this.#runHead(name),
      onError: host.fail,
    });
    for (const { hook } of hooks) {
      if (hook.rate) this.#rates.set(hook, new TokenBucket(hook.rate, clock.now()));
      for (const { queue = "main" } of [
        {},
        ...hook.schedules,
        ...hook.kubernetes,
      ] as Partial<AnyBinding>[])
        this.#queues.set(queue, new TaskQueue());
    }
    metrics.collect("tasks_queue_length", {
      labels: ["queue"],
      read: () => [...this.#queues].map(([queue, { length }]) => [{ queue }, length]),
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
      this.#push(
        "main",
        async () => (
          live.hook.schedules.forEach((binding) =>
            this.#schedule(live.hook, binding, host.clock.wallTime()),
          ),
          []
        ),
      );
    }
  }

  /** Resolves when the hooks in progress have ended. */
  stop(): Promise<void> {
    for (const timer of this.#timers) timer.cancel();
    for (const watch of this.#options.hooks.flatMap(({ watches }) => watches))
      watch.listener = undefined;
    return this.#work.stop();
  }

  #add(hook: Hook, cause: RunCause): void {
    this.#push(cause.binding?.queue ?? "main", taskOf(hook, cause, this.#options.host.clock.now()));
  }

  #push(name: string, item: HookTask | OwnStep): void {
    const {
      metrics,
      host: { clock },
    } = this.#options;
    const startedAt = clock.now();
    this.#queues.get(name)!.push(item);
    metrics.record(
      "tasks_queue_action_duration_seconds",
      { queue_name: name, queue_action: "AddLast" },
      (clock.now() - startedAt) / 1_000,
    );
    if (!this.#blocked.has(name)) this.#work.add(name);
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
    const [labels, startedAt] = [{ hook: hook.name }, clock.now()];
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
          if (!binding.onSynchronization) return async () => (this.#release(hook, binding), []);
          return taskOf(hook, { type: "synchronization", binding }, clock.now());
        })
        // Last, since a step between two Synchronizations of a group would keep them from being combined.
        .toSorted((a, b) => Number(typeof a === "function") - Number(typeof b === "function"))
    );
  }

  #release(hook: Hook, binding: Binding): void {
    const causes = this.#held.get(binding)?.causes ?? [];
    this.#held.delete(binding);
    for (const cause of causes) if (!hook.isV0 || cause.type === "event") this.#add(hook, cause);
  }

  #onUpdate(hook: Hook, event: RunCause & { type: "event" }): void {
    const { binding, update, bytes } = event;
    const again = { type: "synchronization", binding } as const;
    const cause = update.type === "snapshot" ? again : event;
    const held = this.#held.get(binding);
    if (held === undefined)
      return cause === again && hook.isV0 ? undefined : this.#add(hook, cause);
    const isFull =
      held.causes.push(cause) > maxWaiting.causes || (held.bytes += bytes) > maxWaiting.bytes;
    if (isFull) Object.assign(held, { causes: [again], bytes: 0 });
  }

  /** Resolves to the delay after which the queue goes on. */
  async #runHead(name: string): Promise<number | undefined> {
    const queue = this.#queues.get(name)!;
    // Until this returns, a new task must not ask for a run, which would come before a retry is due.
    this.#blocked.add(name);
    const head = queue.take();
    if (typeof head === "function") queue.finish(await head());
    else if (head !== undefined) {
      const delayMs = await this.#attempt(head, name);
      if (delayMs !== undefined) return (queue.fail(), delayMs);
      queue.finish();
      for (const binding of head.unlocks) this.#release(head.hook, binding);
    }
    this.#blocked.delete(name);
    return queue.length > 0 ? 0 : undefined;
  }

  /** Resolves to the delay before the next attempt, if there must be one. */
  async #attempt(task: HookTask, queue: string): Promise<number | undefined> {
    const {
      hooks,
      runner,
      metrics,
      host: { clock, logger, halted: signal },
    } = this.#options;
    const { hook, causes, allowFailure } = task;
    const rate = this.#rates.get(hook);
    if (rate?.take(clock.now()) === false) return rate.msUntilNext;

    const { binding, type } = causes[0]!;
    const labels = { hook: hook.name, binding: binding?.name ?? "onStartup", queue };
    const event = type === "onStartup" || type === "schedule" ? type : "kubernetes";
    const live = hooks.find((each) => each.hook === hook)!;
    const { json: contexts, count } = contextsOf(live, causes);
    this.#queues.get(queue)!.splitHead(count);
    // What has happened so far is in the objects that were just read.
    for (const each of task.unlocks)
      Object.assign(this.#held.get(each) ?? {}, { causes: [], bytes: 0 });
    if (task.failures === 0)
      metrics.record(
        "task_wait_in_queue_seconds_total",
        labels,
        (clock.now() - task.queuedAt) / 1_000,
      );

    this.#hasRunHook = true;
    try {
      await runner.run({
        hook,
        contexts,
        labels,
        event,
        allowFailure,
        client: this.#client,
        signal,
      });
      return undefined;
    } catch (error) {
      const delayMs = allowFailure ? undefined : retryDelayMs(++task.failures);
      const next =
        delayMs === undefined
          ? "allowFailure permits that"
          : `It runs again in ${Math.round(delayMs / 1_000)} s`;
      logger[allowFailure ? "warn" : "error"](
        { ...labels, event, task: "HookRun" },
        `${messageOf(error)}. ${next}`,
      );
      return delayMs;
    }
  }
}
