import {
  deferred,
  ignore,
  LogLimiter,
  messageOf,
  retryAfterOf,
  settlesWithin,
  type Clock,
  type Logger,
} from "../base/index.ts";
import { isApiError, untilAborted } from "../client/index.ts";
import { hedged } from "./hedge.ts";
import type { RequestLine } from "./protocol.ts";

export interface AttemptOptions {
  readonly signal: AbortSignal;
  readonly timeoutMs: number;
}

export interface DriverOptions {
  readonly clock: Clock;
  readonly logger: Logger;
  /** A request got no response while a later one did, so other connections may be dead too. */
  readonly onDeadConnection?: () => void;
}

interface Options<Request, Response> extends DriverOptions {
  readonly renewDeadlineMs: number;
  readonly send: (request: Request, options: AttemptOptions) => Promise<Response>;
  /** Called before and after the line takes an outcome. */
  readonly onChange: () => void;
}

/** Sends the requests of one line when they are due, and gives it their outcomes. */
export class LeaseDriver<Request, Response> {
  /** Why the last request failed, if it did. */
  problem: unknown;
  readonly #line: RequestLine<Request, Response>;
  readonly #options: Options<Request, Response>;
  readonly #limiter: LogLimiter;
  #wake: () => void = ignore;

  constructor(line: RequestLine<Request, Response>, options: Options<Request, Response>) {
    this.#line = line;
    this.#options = options;
    this.#limiter = new LogLimiter(options.clock);
  }

  /** Call when the line's next request may have become due sooner. */
  wake(): void {
    this.#wake();
  }

  /** Resolves when the line has ended, or the signal has fired. */
  async run(signal: AbortSignal, onProblem = this.#warn): Promise<void> {
    const { clock, onChange } = this.#options;
    while (!signal.aborted) {
      const sentAt = clock.now();
      if (sentAt < this.#line.dueAt) {
        const woken = deferred();
        this.#wake = woken.resolve;
        await settlesWithin(woken.promise, { timeoutMs: this.#line.dueAt - sentAt, clock, signal });
        continue;
      }
      const request = this.#line.next();
      if (request === undefined) return;
      let failure = {};
      const outcome = await this.#send(request, signal).catch((error: unknown) => {
        failure = { retryAfterMs: retryAfterOf(error), isLostRace: isLostRace(error) };
        if (error === this.problem) onProblem(error);
        return "failed" as const;
      });
      onChange();
      this.#line.take(outcome, { request, sentAt, now: clock.now(), ...failure });
      if (outcome !== "failed" && !this.#line.isAboutToWrite) this.problem = undefined;
      onChange();
    }
  }

  /** With these times, a holder outlasts two lost requests in a row, and a server that is only slow. */
  #send(request: Request, stopping: AbortSignal): Promise<Response> {
    const { clock, send, renewDeadlineMs, onDeadConnection = ignore } = this.#options;
    const timeoutMs = Math.ceil(renewDeadlineMs / 2);
    const attempt = (overtaken: AbortSignal): Promise<Response> =>
      untilAborted([stopping, overtaken], (signal) =>
        send(request, { signal, timeoutMs }).catch((error: unknown) => {
          if (!signal.aborted && !isLostRace(error)) this.problem = error;
          throw error;
        }),
      );
    return hedged(attempt, { clock, afterMs: timeoutMs / 2, onOvertaken: onDeadConnection });
  }

  readonly #warn = (error: unknown): void => {
    const allowed = this.#limiter.allow("lease");
    if (allowed)
      this.#options.logger.warn(allowed, `A Lease will be tried again. ${messageOf(error)}`);
  };
}

/** It only says that another replica was first. A create that gets a 404 lacks its namespace. */
function isLostRace(error: unknown): boolean {
  if (isApiError(error, "NotFound")) return error.verb !== "create";
  return isApiError(error, "Conflict", "AlreadyExists");
}
