import type { Clock, Logger } from "../../base/index.ts";
import { WorkQueue } from "../../queue/index.ts";
import { HookFailed } from "../run/hook-runner.ts";
import { TaskQueue, type HookTask, type OwnStep } from "./task-queue.ts";

/** One try of a task. */
export interface HookAttempt {
  /** How many of the task's causes it takes. The others become the next task. */
  readonly count: number;
  /** Rejects with `HookFailed` if the hook has failed. Any other error is fatal. */
  readonly run: () => Promise<unknown>;
  /** Gives the logger for a failure. */
  readonly logger: () => Logger;
}

interface Options {
  readonly clock: Clock;
  readonly retryDelayMs: (failures: number) => number;
  /** Gives the next attempt, or the time for which the task must wait first. */
  readonly prepare: (task: HookTask, queue: string) => HookAttempt | number;
  readonly onFinished?: (task: HookTask) => void;
  readonly onFatal: (error: unknown) => void;
}

/** Named queues of tasks. Each runs its head until that has succeeded, and they run side by side. */
export class HookQueues {
  readonly #options: Options;
  readonly #queues = new Map<string, TaskQueue>();
  /** Its keys are the queues' names, so each queue is serial. */
  readonly #work: WorkQueue<string>;
  /** The queues that wait for a retry or for their hook's rate, which a new task must not cut short. */
  readonly #blocked = new Set<string>();

  constructor(names: Iterable<string>, options: Options) {
    this.#options = options;
    for (const name of names) this.#queues.set(name, new TaskQueue());
    this.#work = new WorkQueue({
      clock: options.clock,
      concurrency: Infinity,
      work: (name) => this.#runHead(name),
      onError: options.onFatal,
    });
  }

  get lengths(): [name: string, length: number][] {
    return [...this.#queues].map(([name, { length }]) => [name, length]);
  }

  push(name: string, item: HookTask | OwnStep): void {
    this.#queues.get(name)!.push(item);
    if (!this.#blocked.has(name)) this.#work.add(name);
  }

  /** Resolves when the hooks in progress have ended. */
  stop(): Promise<void> {
    return this.#work.stop();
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
      if (delayMs !== undefined) {
        queue.fail();
        return delayMs;
      }
      queue.finish();
      this.#options.onFinished?.(head);
    }
    this.#blocked.delete(name);
    return queue.length > 0 ? 0 : undefined;
  }

  /** Resolves to the delay before the next attempt, if there must be one. */
  async #attempt(task: HookTask, name: string): Promise<number | undefined> {
    const attempt = this.#options.prepare(task, name);
    if (typeof attempt === "number") return attempt;
    this.#queues.get(name)!.splitHead(attempt.count);
    try {
      await attempt.run();
      return undefined;
    } catch (error) {
      if (!(error instanceof HookFailed)) throw error;
      if (task.allowFailure) {
        attempt.logger().warn(`${error.message}. allowFailure permits that`);
        return undefined;
      }
      task.failures += 1;
      const delayMs = this.#options.retryDelayMs(task.failures);
      attempt.logger().error(`${error.message}. It runs again in ${Math.round(delayMs / 1_000)} s`);
      return delayMs;
    }
  }
}
