import { sharedAbortController, unlessStopped } from "../base/index.ts";
import type { Kind } from "../resource/index.ts";
import type { Inspection } from "./inspection.ts";
import type { OperatorOptions, Permission } from "./options.ts";
import type { SharedResources } from "./shared-resources.ts";

/**
 * The stages of an operator, in the order in which they start. They stop in the reverse order.
 *
 * - `servers`: what the rest reports through, such as the health endpoints and the Event pipeline.
 * - `settings`: configuration that must be loaded before any cache or task starts.
 * - `caches`: the controllers' watches. A standby keeps them warm.
 * - `replica`: work on every replica. With an election, this stage ends when the Lease is won.
 * - `leader`: work on the leader alone.
 */
export const stages = ["servers", "settings", "caches", "replica", "leader"] as const;
export type Stage = (typeof stages)[number];

/**
 * A part of an operator, as declared. It does no I/O and needs no cluster, so that
 * `keelson manifests` can ask what it needs.
 */
export interface Service {
  readonly stage: Stage;
  /** What it needs of RBAC, for an operator with these options that is deployed in `namespace`. */
  permissions?(deployment: { options: OperatorOptions; namespace: string }): Permission[];
  /** The kinds that it watches, whose CRDs must be installed. */
  readonly kinds?: readonly Kind[];
  /** The kinds on each of whose objects it writes `status.observedGeneration`. */
  readonly observed?: readonly Kind[];
  /** Warnings about permissions that are not derived, and may have to be granted by hand. */
  readonly warnings?: readonly string[];
  /** Called for each `operator.run`, before any service is started. */
  create(host: ServiceHost): RunningService;
}

export interface RunningService {
  /** The next stage waits for this, so it must also resolve when `host.stopping` fires. */
  start?(): void | Promise<void>;
  /** Called once, also if `start` never was. The stages `leader` and `replica` are the work, and get
   * the shutdown deadline. The others must bound their own waits, and learn from `isDrained`
   * whether all work had finished in time. */
  stop?(stop: { readonly isDrained: boolean }): void | Promise<void>;
  checks?(probe: Probe): Check[];
  /** Its part of `operator.inspect()`. The lists of several services are joined. */
  inspect?(): Partial<Inspection>;
}

/**
 * `readiness` reports on the whole operator. `routing` says whether its webhooks can be called, and
 * is what a Service goes by, so that a controller's trouble does not take the webhooks down.
 */
export type Probe = "liveness" | "readiness" | "routing";

/** One line of `/healthz` or `/readyz`. */
export interface Check {
  readonly name: string;
  /** Absent if the check passes. It never holds an error's text. */
  readonly problem?: string | undefined;
}

/** What the manager offers its services. */
export interface ManagerHandle {
  /** Fires when no new work is to start. */
  readonly stopping: AbortSignal;
  /** Fires when work in progress is to be aborted: on `halt`, and at the shutdown deadline. */
  readonly halted: AbortSignal;
  /** Stops the operator in good order, after which `run` rejects with the error. */
  readonly fail: (error: unknown) => void;
  /** Like `fail`, but work in progress gets no time to finish. */
  readonly halt: (error: unknown) => void;
  readonly checks: (probe: Probe) => Check[];
  readonly inspect: () => Inspection;
}

export interface ServiceHost extends ManagerHandle, SharedResources {}

/** Work that goes on from the start until its signal fires at the stop. If it throws, the operator stops. */
export function inBackground(
  { fail }: ManagerHandle,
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
