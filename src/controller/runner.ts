import { randomUUID } from "node:crypto";
import {
  LogLimiter,
  messageOf,
  onAbort,
  sharedAbortController,
  TokenBucket,
  type Timer,
} from "../base/index.ts";
import type { ClientHooks } from "../client/index.ts";
import type { Attempt, WorkOutcome } from "../queue/index.ts";
import { classOf, TerminalError, TimeoutError } from "./errors.ts";
import { InvalidSpecError, Run, type RunHost, type RunInput } from "./run.ts";
import type { ControllerMetrics, RunResult } from "./stats.ts";

/** Wraps each run in a span. `fail` takes the class of an error, never its text. */
export type RunTracer = <T>(
  attributes: { controller: string; key: string },
  work: (span: { trace: ClientHooks["trace"]; fail: (errorClass: string) => void }) => Promise<T>,
) => Promise<T>;

export interface RunnerHost extends RunHost {
  readonly metrics: ControllerMetrics;
  readonly tracer: RunTracer;
  /** Fires on lost leadership and at the shutdown deadline. */
  readonly signal: AbortSignal;
  readonly queueDepth: () => number;
}

export interface Failure {
  /** Never the error's text. */
  readonly error: string;
  readonly failures: number;
  readonly isTerminal: boolean;
}

type Job = Pick<RunInput, "key" | "object" | "isInScope" | "state" | "triggers">;
type Ending = { readonly result: RunResult; readonly outcome: WorkOutcome };

/** The object has changed under a run whose controller has `abortOnChange`. */
class Superseded extends Error {}

const runEnded = new Error("The run has ended. Await everything that uses its context");

/** Runs a key under its timeout, and makes the way it ended visible: log, Event and stats. */
export class Runner {
  readonly failing = new Map<string, Failure>();
  lastError: string | undefined;
  readonly #host: RunnerHost;
  readonly #limiter: LogLimiter;
  /** Over all keys: one outage can fail thousands, and an error's text can differ each time. */
  readonly #logBudget: TokenBucket;
  #linesSuppressed = 0;
  readonly #running = new Map<string, AbortController>();

  constructor(host: RunnerHost) {
    this.#host = host;
    this.#limiter = new LogLimiter(host.clock);
    this.#logBudget = new TokenBucket({ burst: 100, refillMs: 1_000 }, host.clock.now());
    onAbort(host.signal, () => {
      for (const run of this.#running.values()) run.abort(host.signal.reason);
    });
  }

  supersede(key: string): void {
    this.#running.get(key)?.abort(new Superseded("The object has changed"));
  }

  async run(job: Job, attempt: Attempt): Promise<WorkOutcome> {
    const { declaration, clock, tracer, logger, report, queueDepth } = this.#host;
    const { key, triggers } = job;
    const controller = declaration.name;
    const id = randomUUID().slice(0, 8);
    const aborting = sharedAbortController();
    const startedAt = clock.now();
    const timer = this.#startTimeout(aborting);
    onAbort(aborting.signal, () => timer?.cancel());
    this.#running.set(key, aborting);

    const { result, outcome } = await tracer(
      { controller, key },
      async ({ trace, fail }): Promise<Ending> => {
        const { signal } = aborting;
        const run = new Run(this.#host, { id, signal, trace, ...job });
        try {
          const againAfterMs = await run.execute();
          this.failing.delete(key);
          const asked = againAfterMs === undefined ? "success" : "requeue_after";
          return { result: asked, outcome: { type: "done", againAfterMs } };
        } catch (thrown) {
          const error: unknown = signal.aborted ? signal.reason : thrown;
          if (error instanceof Superseded || this.#host.signal.aborted) {
            return { result: "requeue", outcome: { type: "done", againAfterMs: 0 } };
          }
          fail(classOf(error));
          const ending = this.#afterError(error, { ...job, id, failures: attempt.failures + 1 });
          return { result: "error", outcome: run.isStatusOwed ? { type: "retry" } : ending };
        }
      },
    );
    // A write that the run left in flight must not land on top of the next run's.
    aborting.abort(runEnded);
    this.#running.delete(key);
    job.state.fallback = result === "error" ? "retry" : "requeue";

    const durationMs = clock.now() - startedAt;
    logger.debug(
      { key, run: id, triggers, result, durationMs: Math.round(durationMs) },
      "Reconciled",
    );
    const { waitedMs } = attempt;
    report({
      type: "reconcile",
      controller,
      key,
      result,
      durationMs,
      waitedMs,
      queueDepth: queueDepth(),
      triggers,
    });
    return outcome;
  }

  #startTimeout(aborting: AbortController): Timer | undefined {
    const {
      declaration: { timeoutMs },
      clock,
      metrics,
    } = this.#host;
    if (timeoutMs === 0) return undefined;
    return clock.after(timeoutMs, () => {
      metrics.timeout(1);
      aborting.abort(new TimeoutError(`The run took longer than its timeoutMs of ${timeoutMs}`));
    });
  }

  /** Fields to add to the line, or `undefined` if it is to be left out. */
  #admitToLog(topic: string): object | undefined {
    const admitted = this.#limiter.admit(topic);
    if (admitted === undefined) return undefined;
    if (!this.#logBudget.take(this.#host.clock.now())) return void (this.#linesSuppressed += 1);
    const otherLinesSuppressed = this.#linesSuppressed || undefined;
    this.#linesSuppressed = 0;
    return { otherLinesSuppressed, ...admitted };
  }

  #afterError(error: unknown, run: Job & { id: string; failures: number }): WorkOutcome {
    const { logger, recorder, metrics } = this.#host;
    const { key, id, failures, triggers, object } = run;
    const isTerminal = error instanceof TerminalError;
    this.lastError = classOf(error);
    this.failing.set(key, { error: this.lastError, failures, isTerminal });
    if (isTerminal) metrics.terminalError(1);

    const admitted = this.#admitToLog(`${key} ${messageOf(error).slice(0, 200)}`);
    const next = isTerminal ? "waits for the next change" : "will be retried";
    if (admitted)
      logger.error(
        { key, run: id, triggers, failures, err: error, ...admitted },
        `The run failed, and ${next}`,
      );
    recorder.about(object).record({
      type: "Warning",
      reason: error instanceof InvalidSpecError ? "InvalidSpec" : "ReconcileFailed",
      message: isTerminal
        ? error.message
        : `The run failed with ${this.lastError}. The operator's log has the details`,
    });
    return isTerminal ? { type: "done" } : { type: "retry" };
  }
}
