import { randomUUID } from "node:crypto";
import {
  fitBytes,
  isInstance,
  logError,
  LogLimiter,
  messageOf,
  onAbort,
  retryAfterOf,
  TimeoutError,
  TokenBucket,
  type Cancellation,
  type Timer,
} from "../../base/index.ts";
import { OwnerDeletedError } from "../../children/index.ts";
import { classOf, isNamespaceTerminating, type Trace } from "../../client/index.ts";
import {
  ExpectedWaitError,
  PostponedError,
  RetryableError,
  TerminalError,
} from "../../resource/index.ts";
import { describeFailure } from "../errors.ts";
import type { Attempt, RunOutcome } from "../keys/scheduler.ts";
import { subjectIn, type RunNote } from "../notes.ts";
import type { ControllerMetrics, RunResult } from "../stats.ts";
import { newFights, noteRun, type LoopWarning } from "../keys/loops.ts";
import type { RunHost, RunInput } from "./run-input.ts";
import { Run } from "./run.ts";

/** Wraps each run in a span. `fail` takes the class of an error, never its text. */
export type RunTracer = <T>(
  attributes: { controller: string; key: string; cluster: string | undefined },
  work: (span: RunSpan) => Promise<T>,
) => Promise<T>;

interface RunSpan {
  readonly trace: Trace | undefined;
  readonly fail: (errorClass: string) => void;
  /** Ties a log line to the span. */
  readonly logFields?: object | undefined;
}

interface RunnerHost extends RunHost {
  readonly metrics: ControllerMetrics;
  readonly tracer: RunTracer;
  /** Fires on lost leadership and at the shutdown deadline. */
  readonly halted: AbortSignal;
  readonly queueDepth: () => number;
}

type Job = Pick<RunInput, "object" | "presence" | "failed" | "record" | "triggers">;
type NotedJob = Job & { readonly note: RunNote };
type Ending = { readonly result: RunResult; readonly outcome: RunOutcome };

const runEnded = new Error("The run has ended. Await everything that uses its context");

/** Runs a key under its timeout, and makes the way it ended visible: log, Event and stats. */
export class Runner {
  lastError: string | undefined;
  readonly #host: RunnerHost;
  readonly #limiter: LogLimiter;
  /** Over all keys: one outage can fail thousands, and an error's text can differ each time. */
  readonly #logBudget: TokenBucket;
  #linesSuppressed = 0;

  constructor(host: RunnerHost) {
    this.#host = host;
    this.#limiter = new LogLimiter(host.clock);
    this.#logBudget = new TokenBucket({ burst: 100, refillMs: 1_000 }, host.clock.now());
  }

  async run(job: Job, { aborting, waitedMs }: Attempt): Promise<RunOutcome> {
    const { declaration, clock, tracer, logger, report, queueDepth, halted, history } = this.#host;
    const { record, triggers } = job;
    const { key } = record;
    const controller = declaration.name;
    const id = randomUUID().slice(0, 8);
    const startedAt = clock.now();
    const note: RunNote = {
      id,
      startedAt: clock.wallTime(),
      triggers,
      reads: undefined,
      writes: undefined,
      result: "",
      error: undefined,
      durationMs: 0,
    };
    const logFields = { key, run: id };
    if (record.run !== undefined) record.run.note = note;
    const timer = this.#startTimeout(aborting);
    if (timer !== undefined) onAbort(aborting, () => timer.cancel());
    if (record.rewrites !== undefined) {
      const client = this.#host.client.with({ signal: aborting });
      for (const fight of await newFights(record, { ...this.#host, client }))
        this.#reportLoop({ note, ...job }, fight);
    }

    const { result, outcome } = await tracer(
      { controller, key, cluster: this.#host.member?.name },
      async ({ trace, fail, logFields: ofSpan }): Promise<Ending> => {
        if (ofSpan !== undefined) Object.assign(logFields, ofSpan);
        const run = new Run(this.#host, { aborting, trace, note, logFields, ...job });
        try {
          const againAfterMs = await run.execute();
          record.failure = undefined;
          const asked = againAfterMs === undefined ? "success" : "requeue_after";
          return { result: asked, outcome: { type: "done", againAfterMs } };
        } catch (thrown) {
          const error: unknown = aborting.aborted ? aborting.reason : thrown;
          // Of all the reasons to abort a run, only its timeout is the run's own failure.
          if (halted.aborted || (aborting.aborted && !isInstance(error, TimeoutError))) {
            return { result: "requeue", outcome: { type: "done", againAfterMs: 0 } };
          }
          if (isInstance(error, PostponedError) || isInstance(error, ExpectedWaitError))
            note.waitsFor = messageOf(error);
          if (isInstance(error, PostponedError))
            return {
              result: "requeue",
              outcome: { type: "postponed", againAfterMs: error.retryAfterMs! },
            };
          if (isMoot(error, job)) {
            logger.debug(logFields, `The run was given up. ${messageOf(error)}`);
            return { result: "requeue", outcome: { type: "retry" } };
          }
          const serverWaitMs = isInstance(error, RetryableError) ? 0 : retryAfterOf(error);
          record.notBefore = Math.max(record.notBefore, clock.now() + serverWaitMs);
          fail(classOf(error));
          note.error = fitBytes(describeFailure(error).message, 1_000);
          if (history.keepsDetails) note.thrown = run.forLog(error);
          history.noteFailure(key, error);
          const ending = this.#afterError(error, { run, note, logFields, ...job });
          return { result: "error", outcome: run.needsStatusRetry ? { type: "retry" } : ending };
        }
      },
    );
    // A write that the run left in flight must not land on top of the next run's.
    aborting.abort(runEnded);
    record.defaultTrigger = result === "error" ? "retry" : "requeue";

    const durationMs = clock.now() - startedAt;
    note.durationMs = durationMs;
    note.result = result;
    const loop = noteRun(record, { note, history, clock });
    if (loop !== undefined) this.#reportLoop({ note, ...job }, loop);
    logger.debug(
      { triggers, result, durationMs: Math.round(durationMs), ...logFields },
      "Reconciled",
    );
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

  #reportLoop({ record, object, note }: NotedJob, warning: LoopWarning): void {
    const { logger, recorder, metrics, history } = this.#host;
    record.hasReportedLoop = true;
    metrics.loop(1);
    const allowed = this.#allowInLog(`${record.key} ${warning.reason}`);
    if (allowed) logger.warn({ key: record.key, ...allowed }, warning.message);
    recorder.about(subjectIn(note, { object, history })).record({ type: "Warning", ...warning });
  }

  #startTimeout(aborting: Cancellation): Timer | undefined {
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
  #allowInLog(topic: string): object | undefined {
    const allowed = this.#limiter.allow(topic);
    if (allowed === undefined) return undefined;
    if (!this.#logBudget.take(this.#host.clock.now())) {
      this.#linesSuppressed += 1;
      return undefined;
    }
    const otherLinesSuppressed = this.#linesSuppressed || undefined;
    this.#linesSuppressed = 0;
    return { otherLinesSuppressed, ...allowed };
  }

  #afterError(
    error: unknown,
    job: NotedJob & Pick<RunInput, "logFields"> & { run: Run },
  ): RunOutcome {
    const { logger, recorder, metrics, history } = this.#host;
    const { record, triggers, object, run, note, logFields } = job;
    const key = record.key;
    const failures = record.retries + 1;
    const isTerminal = isInstance(error, TerminalError);
    this.lastError = classOf(error);
    record.failure = { error: this.lastError, failures, isTerminal, note };
    if (isTerminal) metrics.terminalError(1);

    const allowed = this.#allowInLog(`${key} ${messageOf(error).slice(0, 200)}`);
    const next = isTerminal ? "waits for the next change" : "will be retried";
    if (allowed && isInstance(error, ExpectedWaitError))
      logger.warn({ ...logFields, reason: error.reason, ...allowed }, messageOf(error));
    else if (allowed)
      logError(
        logger,
        { ...logFields, triggers, failures, err: run.forLog(error), ...allowed },
        `The run failed, and ${next}`,
      );
    recorder
      .about(subjectIn(note, { object, history }))
      .record({ type: "Warning", ...describeFailure(error) });
    if (isTerminal) return { type: "done", againAfterMs: run.pollAfterMs };
    return {
      type: "retry",
      afterMs: isInstance(error, RetryableError) ? error.retryAfterMs : undefined,
    };
  }
}

/** The object is about to go, and the watch will say so. A clean-up that fails always matters. */
function isMoot(error: unknown, { object: { metadata }, presence }: Job): boolean {
  if (metadata.deletionTimestamp !== undefined || presence === "vanished") return false;
  return isInstance(error, OwnerDeletedError) || isNamespaceTerminating(error, metadata.namespace);
}
