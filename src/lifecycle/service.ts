import { sharedAbortController, unlessStopped } from "../base/index.ts";

/**
 * The stages of a group, in the order in which they start. They stop in the reverse order.
 *
 * - `servers`: what the rest reports through, such as the health endpoints and the Event pipeline.
 * - `settings`: configuration that must be loaded before any cache or task starts.
 * - `caches`: watches, which a standby keeps warm.
 * - `replica`: work on every replica.
 * - `leader`: work that may use the replica's, and so ends before it.
 */
export const stages = ["servers", "settings", "caches", "replica", "leader"] as const;
export type Stage = (typeof stages)[number];

/** Something that starts and stops with a group. It gets `Shared`, and adds a `Report` to the group's inspection. */
export interface Service<Shared, Report> {
  readonly stage: Stage;
  /** Called when it is added to a group. It starts nothing. */
  create(host: Shared & ServiceHandle<Shared, Report>): RunningService<Report>;
}

export interface RunningService<Report = never> {
  /** The next stage waits for this, so it must also resolve when `host.stopping` fires. */
  start?(): void | Promise<void>;
  /**
   * Called once, also if `start` never was. The stages `leader` and `replica` are the work, and get
   * the shutdown deadline. The others must bound their own waits, or end them when `host.halted` fires.
   */
  stop?(stop: Stop): void | Promise<void>;
  checks?(probe: Probe): HealthCheck[];
  inspect?(): Report;
}

export interface Stop {
  /** Whether all work had finished in time. */
  readonly isDrained: boolean;
  /** The process goes on without it, so nothing of it may stay behind, not even a counter's last value. */
  readonly isRemoved: boolean;
}

/**
 * `readiness` reports on the whole operator. `routing` says whether its webhooks can be called, and
 * is what a Service goes by, so that a controller's trouble does not take the webhooks down.
 */
export type Probe = "liveness" | "readiness" | "routing";

/** One line of `/healthz` or `/readyz`. */
export interface HealthCheck {
  readonly name: string;
  /** Absent if the check passes. It never holds an error's text. */
  readonly problem?: string | undefined;
}

/** What a group offers each of its services. The signals are the service's own, as it can be removed alone. */
export interface ServiceHandle<Shared, Report> {
  /** Fires when no new work is to start. */
  readonly stopping: AbortSignal;
  /** Fires when work in progress is to be aborted: when the group is halted, and at the shutdown deadline. */
  readonly halted: AbortSignal;
  /** Reports a failure that the whole tree of groups cannot go on with. */
  readonly fail: (error: unknown) => void;
  /** Keeps a registry's remover, or any other, and calls it when the service has stopped. */
  readonly untilStop: (remove: () => void) => void;
  readonly group: Group<Shared, Report>;
}

/** A `ServiceGroup`, as its services see it. */
export interface Group<Shared, Report> {
  readonly stopping: AbortSignal;
  /** It starts with its stage, or at once if that has begun. The remover resolves when it has stopped. */
  add(service: Service<Shared, Report>): () => Promise<void>;
  /** A group that can be stopped alone, and at the latest stops with this one. */
  child(overrides?: Partial<Shared>): Group<Shared, Report>;
  /** Resolves when all stages have started, or the stop has begun. */
  start(): Promise<void>;
  /** Begins the stop, and resolves when all work has ended, however long that takes. */
  drain(): Promise<void>;
  /** Begins the stop, and aborts the work in progress. */
  halt(reason: unknown): void;
  /** Lets the work finish within the deadline, and then stops all other services. */
  stop(): Promise<void>;
}

/** Work that goes on from the start until its signal fires at the stop. If it throws, that is a failure of its service. */
export function inBackground(
  { fail }: { readonly fail: (error: unknown) => void },
  work: (signal: AbortSignal) => void | Promise<void>,
): { start(): void; stop(): Promise<void> } {
  const stopping = sharedAbortController();
  let running: Promise<void> | undefined;
  return {
    start() {
      const { signal } = stopping;
      running = (async () => work(signal))().catch(unlessStopped(signal)).catch(fail);
    },
    async stop() {
      stopping.abort();
      await running;
    },
  };
}
