import {
  LogLimiter,
  messageOf,
  onAbort,
  retryAfterOf,
  settlesWithin,
  sleep,
  type Clock,
  type Logger,
} from "../base/index.ts";
import type { ApiClient } from "../client/index.ts";
import type { EventRecorder } from "../events/index.ts";
import { formatKey } from "../resource/index.ts";
import { LeaseLock, type LeaseClient } from "./lease-lock.ts";
import type { ElectionSettings } from "./settings.ts";
import { LeadershipLostError, Term } from "./term.ts";

interface CandidateOptions {
  readonly client: LeaseClient;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly recorder: EventRecorder | undefined;
  /** A renewal got no response while a later one did, so other connections may be dead too. */
  readonly onDeadConnection?: () => void;
}

/** What an election needs of a client. Its requests wait for no others. */
export function leaseAccess(
  client: ApiClient,
): Pick<CandidateOptions, "client" | "onDeadConnection"> {
  return {
    client: client.with({ lane: "urgent" }),
    onDeadConnection: () => client.connection.closeIdleConnections(),
  };
}

/** One replica's part in an election, by the same rules as client-go's. */
export class Candidate {
  readonly settings: ElectionSettings;
  /** Why the last attempt on the Lease failed, if it did. */
  problem: unknown;
  readonly #options: CandidateOptions;
  readonly #lock: LeaseLock;
  readonly #limiter: LogLimiter;
  #term: Term | undefined;
  #renewing: Promise<void> | undefined;
  #mayHold = false;

  constructor(settings: ElectionSettings, options: CandidateOptions) {
    this.settings = settings;
    this.#options = options;
    this.#lock = new LeaseLock(options.client, { ...settings, clock: options.clock });
    this.#limiter = new LogLimiter(options.clock);
  }

  get isLeader(): boolean {
    return this.#term?.isCurrent ?? false;
  }

  /** The holder of the Lease when it was last read. */
  get leader(): string | undefined {
    return this.#lock.holder;
  }

  /** Resolves on becoming the leader, or with nothing when the signal fires first. */
  async campaign(signal: AbortSignal): Promise<Term | undefined> {
    const { clock } = this.#options;
    const { retryPeriodMs, renewDeadlineMs } = this.settings;
    while (!signal.aborted) {
      // Our deadline counts from before the write is sent. Other candidates count from when they
      // see it, which is later, so ours always passes first.
      const deadline = clock.now() + renewDeadlineMs;
      const isHeld = await this.#attempt(signal);
      // A claim that was aborted in flight may have been stored, and must then be released at the stop.
      this.#mayHold = isHeld || (signal.aborted && this.problem === undefined);
      if (isHeld && clock.now() < deadline) return this.#begin(deadline);
      await sleep(Math.max(retryPeriodMs * (1 + 1.2 * Math.random()), retryAfterOf(this.problem)), {
        clock,
        signal,
      });
    }
    return undefined;
  }

  /** Stops renewing. Release only if no work is left running: otherwise the Lease must expire. */
  async resign({ release }: { release: boolean }): Promise<void> {
    const mayHold = this.#term === undefined ? this.#mayHold : this.isLeader;
    this.#term?.end(new LeadershipLostError("This replica has resigned as the leader"));
    await this.#renewing;
    if (!release || !mayHold) return;
    await this.#lock.release().catch((error: unknown) => {
      this.#options.logger.warn(`The Lease is left to expire. ${messageOf(error)}`);
    });
  }

  #begin(deadline: number): Term {
    const term = new Term(this.#options.clock, () => {
      const message = `was not renewed within ${this.settings.renewDeadlineMs} ms`;
      return this.#lost(message, this.problem);
    });
    this.#term = term;
    term.extendTo(deadline);
    this.#announce("became leader");
    this.#renewing = this.#renew(term).then(() => this.#announce("stopped leading"));
    return term;
  }

  async #renew(term: Term): Promise<void> {
    const { clock } = this.#options;
    let pauseMs = this.settings.retryPeriodMs;
    for (;;) {
      await sleep(pauseMs, { clock, signal: term.signal });
      if (!term.isCurrent) return;
      const dueAt = clock.now() + this.settings.retryPeriodMs;
      await this.#renewOnce(term);
      pauseMs = dueAt - clock.now();
    }
  }

  /**
   * Tries until it succeeds or the term ends. A late response may mean a dead connection or a slow
   * server, so that attempt is left to go on while the next one starts. The first success counts.
   */
  async #renewOnce(term: Term): Promise<void> {
    const { clock, onDeadConnection } = this.#options;
    const { retryPeriodMs, renewDeadlineMs, identity } = this.settings;
    const round = new AbortController();
    const { signal } = round;
    const stopListening = onAbort(term.signal, () => round.abort());
    const inFlight = new Set<number>();
    const attempt = async (): Promise<void> => {
      const deadline = clock.now() + renewDeadlineMs;
      inFlight.add(deadline);
      const isHeld = await this.#attempt(signal);
      inFlight.delete(deadline);
      if (isHeld) {
        term.extendTo(deadline);
        if ([...inFlight].some((earlier) => earlier < deadline)) onDeadConnection?.();
        round.abort();
      } else if (!signal.aborted && this.leader !== identity) {
        term.end(this.#lost(`is now held by ${this.leader ?? "nobody"}`));
      }
    };
    const attempts: Promise<void>[] = [];
    while (!signal.aborted && term.isCurrent) {
      const latest = attempt();
      attempts.push(latest);
      const hasEnded = await settlesWithin(latest, {
        timeoutMs: renewDeadlineMs / 4,
        clock,
        signal,
      });
      if (hasEnded) await sleep(retryPeriodMs / 4, { clock, signal });
    }
    await Promise.all(attempts);
    stopListening();
  }

  async #attempt(signal: AbortSignal): Promise<boolean> {
    try {
      const isHeld = await this.#lock.tryHold(signal);
      this.problem = undefined;
      return isHeld;
    } catch (error) {
      if (signal.aborted) return false;
      this.problem = error;
      const allowed = this.#limiter.allow("lease");
      if (allowed)
        this.#options.logger.warn(allowed, `The Lease will be tried again. ${messageOf(error)}`);
      return false;
    }
  }

  #lost(what: string, cause?: unknown): Error {
    const message = `Leadership is lost: the Lease ${formatKey(this.settings)} ${what}`;
    return new LeadershipLostError(message, cause === undefined ? {} : { cause });
  }

  #announce(what: string): void {
    const { logger, recorder } = this.#options;
    const message = `${this.settings.identity} ${what}`;
    logger.info({ lease: formatKey(this.settings) }, message);
    const { lease } = this.#lock;
    if (lease) recorder?.about(lease).record({ type: "Normal", reason: "LeaderElection", message });
  }
}
