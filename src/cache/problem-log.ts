import { LogLimiter, messageOf, type Clock, type Logger } from "../base/index.ts";
import { isApiError } from "../client/index.ts";
import { resourceName, type Kind } from "../resource/index.ts";
import type { Problem } from "./informer.ts";

/** Says in the log when the watches of one kind fail, and when they work again. */
export class ProblemLog {
  readonly #logger: Logger;
  readonly #resource: string;
  readonly #limiter: LogLimiter;
  #loggedProblem: "none" | "unserved" | "other" = "none";

  constructor(kind: Kind, { logger, clock }: { logger: Logger; clock: Clock }) {
    this.#logger = logger;
    this.#resource = resourceName(kind);
    this.#limiter = new LogLimiter(clock);
  }

  report(problem: Problem | undefined, { isServed }: { isServed: boolean }): void {
    const logger = this.#logger;
    const resource = this.#resource;
    const before = this.#loggedProblem;
    if (problem === undefined) {
      this.#loggedProblem = "none";
      if (before !== "none") logger.info({ resource }, `Watching ${resource}`);
    } else if (problem.mayBeIdle) {
      logger.debug({ resource }, `The watch of ${resource} was silent, and is opened anew`);
    } else if (!isServed && isApiError(problem.error, "KindNotServed")) {
      this.#loggedProblem = "unserved";
      if (before !== "unserved") logger.info({ resource }, `Waiting for the CRD of ${resource}`);
    } else {
      const allowed = this.#limiter.allow(isApiError(problem.error) ? problem.error.reason : "");
      if (allowed === undefined) return;
      this.#loggedProblem = "other";
      logger.warn(
        { resource, ...allowed },
        `The watch will be retried. ${messageOf(problem.error)}`,
      );
    }
  }
}
