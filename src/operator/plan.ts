import type { Logger } from "../base/index.ts";
import type { Client } from "../client/index.ts";
import type { Declaration } from "../controller/index.ts";
import type { EventRecorder } from "../events/index.ts";
import type { MonitorOptions, MonitorUpdate } from "../monitor/index.ts";
import type { Kind } from "../resource/index.ts";
import type { LiveSettings } from "../settings/index.ts";
import type { OperatorOptions } from "./options.ts";

export interface TaskContext {
  /** Fires when the task should end. */
  readonly signal: AbortSignal;
  /** In a leader-only task, it refuses writes once leadership is lost. */
  readonly client: Client;
  readonly events: EventRecorder;
  readonly log: Logger;
}

export interface TaskOptions {
  readonly name: string;
  /** With `false` it runs on every replica, from before the election. Default: `true`. */
  readonly leaderOnly?: boolean | undefined;
  /** It may return at any time. If it throws, the operator stops with that error. */
  run(context: TaskContext): void | Promise<void>;
}

export interface OperatorMonitorOptions<T = unknown, V = unknown> extends Omit<
  MonitorOptions<T, V>,
  "client" | "apiVersion" | "logger" | "metrics" | "signal"
> {
  /** With `false` it runs on every replica, from before the election. Default: `true`. */
  readonly leaderOnly?: boolean | undefined;
  /** Awaited for each update, in order. An error is logged, and the next update follows. */
  readonly onUpdate: (update: MonitorUpdate<T, V>, context: TaskContext) => void | Promise<void>;
}

/** All that has been declared about an operator. Nothing in it is running. */
export interface Plan {
  readonly options: OperatorOptions;
  readonly controllers: readonly Declaration[];
  readonly settings: readonly LiveSettings<unknown>[];
  readonly tasks: readonly TaskOptions[];
  readonly monitors: readonly { readonly kind: Kind; readonly options: OperatorMonitorOptions }[];
}
