import {
  deferred,
  messageOf,
  onAbort,
  sharedAbortController,
  unlessAborted,
} from "../base/index.ts";
import type { ApiClient } from "../client/index.ts";
import type { EventRecorder } from "../events/index.ts";
import { formatKey } from "../resource/index.ts";
import { LeaseDriver, type DriverOptions } from "./driver.ts";
import { LeaderLease } from "./leader-lease.ts";
import { LeaderRequests, type LeaseClient } from "./leader-requests.ts";
import type { LeaderRecord, LeaderRequest } from "./protocol.ts";
import type { ElectionSettings } from "./settings.ts";
import { LeadershipLostError, Term } from "./term.ts";

interface CandidateOptions extends DriverOptions {
  readonly client: LeaseClient;
  readonly recorder: EventRecorder | undefined;
  /** For a replica that knows its peers. Default: one that knows none. */
  readonly lease?: LeaderLease;
  /** Called around each response. */
  readonly onChange?: () => void;
}

/** What an election needs of a client. Its requests wait for no others. */
export function leaseAccess(client: ApiClient): {
  client: ApiClient;
  onDeadConnection: () => void;
} {
  return {
    client: client.with({ lane: "urgent" }),
    onDeadConnection: () => client.connection.closeIdleConnections(),
  };
}

/** A `LeaderLease` at work: it sends the requests, and makes a `Term` of each stretch of leadership. */
export class Candidate {
  readonly driver: LeaseDriver<LeaderRequest, LeaderRecord | undefined>;
  readonly #settings: ElectionSettings;
  readonly #options: CandidateOptions;
  readonly #lease: LeaderLease;
  readonly #requests: LeaderRequests;
  readonly #campaigning = sharedAbortController();
  #campaign: Promise<void> | undefined;
  #onTerm: ((term: Term) => void) | undefined;
  #term: Term | undefined;
  #awaitedLeader: string | undefined;

  constructor(settings: ElectionSettings, options: CandidateOptions) {
    const { identity, leaseDurationMs, renewDeadlineMs, retryPeriodMs: periodMs } = settings;
    const timing = { leaseDurationMs, renewDeadlineMs, periodMs };
    this.#settings = settings;
    this.#options = options;
    this.#lease = options.lease ?? new LeaderLease(identity, { timing });
    this.#requests = new LeaderRequests(options.client, { ...settings, clock: options.clock });
    this.driver = new LeaseDriver(this.#lease, {
      ...options,
      renewDeadlineMs,
      send: (request, attempt) => this.#requests.send(request, attempt),
      onChange: () => {
        options.onChange?.();
        this.#syncTerm();
        this.#noteStandby();
      },
    });
  }

  get isLeader(): boolean {
    return this.#term?.isCurrent ?? false;
  }

  /** The holder of the Lease when it was last read. */
  get leader(): string | undefined {
    return this.#lease.holder;
  }

  /** Why the last request failed, if it did. */
  get problem(): unknown {
    return this.driver.problem;
  }

  /** Leads whenever it can. Resolves when the Lease has been handed over, or the signal has fired. */
  run(signal: AbortSignal, onTerm: (term: Term) => void): Promise<void> {
    this.#onTerm = onTerm;
    return this.driver.run(signal);
  }

  /** Stands for one term. Resolves on becoming the leader, or with nothing when the signal fires first. */
  async campaign(signal: AbortSignal): Promise<Term | undefined> {
    const won = deferred<Term>();
    if (signal.aborted) return undefined;
    this.#campaign = this.run(this.#campaigning.signal, (term) => {
      this.declineTerms();
      onAbort(term.signal, () => this.#campaigning.abort());
      won.resolve(term);
    });
    await unlessAborted(won.promise, signal);
    if (this.#term !== undefined) return this.#term;
    this.declineTerms();
    this.#campaigning.abort();
    return undefined;
  }

  /** No further term begins. One that has begun goes on. */
  declineTerms(): void {
    this.#onTerm = undefined;
  }

  endTerm(): void {
    this.declineTerms();
    this.#term?.end(new LeadershipLostError("This replica has resigned as the leader"));
  }

  /** Ends a `campaign`. Release only if no work is left running: otherwise the Lease must expire. */
  async resign({ release }: { release: boolean }): Promise<void> {
    const { clock, logger } = this.#options;
    const mayHold = this.#term === undefined ? this.#lease.mayHold : this.isLeader;
    this.endTerm();
    this.#campaigning.abort();
    await this.#campaign;
    if (!mayHold) return;
    if (!release) return logger.warn("The Lease is left to expire, as work is still running");

    // One try is enough, as a stop must not wait for a server that is gone.
    const givingUp = sharedAbortController();
    // It takes a read and a write, and each may be slow.
    const timeoutMs = this.#settings.renewDeadlineMs / 2;
    const before = this.#lease.record;
    let timer = clock.after(timeoutMs, () => {
      if (this.#lease.record === before) givingUp.abort();
      else timer = clock.after(timeoutMs, () => givingUp.abort());
    });
    this.#lease.handOver();
    await this.driver.run(givingUp.signal, () => givingUp.abort());
    timer.cancel();
    if (!givingUp.signal.aborted) return;
    logger.warn(
      `The Lease is left to expire. ${messageOf(this.problem ?? "The server has not responded")}`,
    );
  }

  #syncTerm(): void {
    const { clock } = this.#options;
    const { leadsUntil } = this.#lease;
    if (this.#term?.isCurrent) {
      if (clock.now() < leadsUntil) this.#term.extendTo(leadsUntil);
      else this.#term.end(this.#lost(`is now held by ${this.leader ?? "nobody"}`));
      return;
    }
    if (this.#onTerm === undefined || clock.now() >= leadsUntil) return;
    const late = `was not renewed within ${this.#settings.renewDeadlineMs} ms`;
    const term = new Term(clock, () => this.#lost(late, this.problem));
    this.#term = term;
    term.extendTo(leadsUntil);
    this.#announce("became leader");
    onAbort(term.signal, () => this.#announce("stopped leading"));
    this.#onTerm(term);
  }

  /** A replica that campaigns starts nothing until it leads, so its log would otherwise be empty. */
  #noteStandby(): void {
    const { leader } = this;
    const { identity } = this.#settings;
    const isWaiting = this.#campaign !== undefined && this.#onTerm !== undefined;
    if (!isWaiting || [undefined, identity, this.#awaitedLeader].includes(leader)) return;
    this.#awaitedLeader = leader;
    const message = `${identity} is on standby, as ${leader} is the leader`;
    this.#options.logger.info({ lease: formatKey(this.#settings) }, message);
  }

  #lost(what: string, cause?: unknown): Error {
    const message = `Leadership is lost: the Lease ${formatKey(this.#settings)} ${what}`;
    return new LeadershipLostError(message, cause === undefined ? {} : { cause });
  }

  #announce(what: string): void {
    const { logger, recorder } = this.#options;
    const message = `${this.#settings.identity} ${what}`;
    logger.info({ lease: formatKey(this.#settings) }, message);
    const { lease } = this.#requests;
    if (lease) recorder?.about(lease).record({ type: "Normal", reason: "LeaderElection", message });
  }
}
