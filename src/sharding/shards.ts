import { randomUUID } from "node:crypto";
import {
  deferred,
  LogLimiter,
  messageOf,
  retryAfterOf,
  settlesWithin,
  sharedAbortController,
  sleep,
  type Clock,
  type Logger,
  type Timer,
} from "../base/index.ts";
import { isApiError, type ApiClient } from "../client/index.ts";
import { LeadershipLostError, Term, type ElectionSettings } from "../election/index.ts";
import type { KeyOwnership, OwnershipListener } from "../queue/index.ts";
import { formatKey } from "../resource/index.ts";
import { eachBucket, hasKey, type Buckets } from "./buckets.ts";
import { Leases } from "./leases.ts";
import { ShardMember } from "./member.ts";
import type { RequestLine } from "./protocol.ts";

interface Options {
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly logger: Logger;
  /** Called when this replica has become the leader. The term says when that ends. */
  readonly onLeading: (term: Term) => void;
}

/** If handing buckets over takes longer, each goes by itself, so that one slow run holds back only its own. */
const drainTogetherMs = 500;
const farewellMs = 5_000;

/** A `ShardMember` at work: it sends the requests, keeps the time, and tells the controllers what they own. */
export class Shards implements KeyOwnership {
  readonly isShared = true;
  /** Why the last request failed, if it did. */
  problem: unknown;
  readonly #listeners = new Set<OwnershipListener>();
  readonly #ending = sharedAbortController();
  #joined:
    | { member: ShardMember; settings: ElectionSettings; options: Options; lanes: Promise<unknown> }
    | undefined;
  /** What the listeners have been told. */
  #told = { active: 0n, writable: 0n };
  #term: Term | undefined;
  #deadlineTimer: Timer | undefined;
  #changed = deferred();
  #isLeaving = false;

  get ownsAny(): boolean {
    return this.#told.active !== 0n;
  }

  get counts(): { buckets: number; members: number } {
    const { peers = [], isJoined = false } = this.#joined?.member.claims ?? {};
    return {
      buckets: this.#isInTime() ? eachBucket(this.#told.active).length : 0,
      members: peers.filter(({ state }) => state !== "left").length + Number(isJoined),
    };
  }

  get leader(): string | undefined {
    return this.#joined?.member.seat.holder;
  }

  /** Whether it waits for buckets that are its share, or for the right to work on them. */
  get isMoving(): boolean {
    const claims = this.#joined?.member.claims;
    return (
      claims === undefined ||
      !claims.isJoined ||
      claims.active !== claims.wanted() ||
      claims.draining !== 0n
    );
  }

  owns(key: string): boolean {
    return hasKey(this.#told.active, key) && this.#isInTime();
  }

  holderOf(key: string): string | undefined {
    if (hasKey(this.#told.writable, key)) return this.#joined?.settings.identity;
    return this.#joined?.member.claims.peers.find(({ buckets }) => hasKey(buckets, key))?.identity;
  }

  assertMayWrite(key: string): void {
    if (this.#isInTime() && hasKey(this.#told.writable, key)) return;
    this.#sync();
    throw new LeadershipLostError(`This replica no longer holds the bucket of ${key}`);
  }

  subscribe(listener: OwnershipListener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  join(settings: ElectionSettings, options: Options): void {
    const { identity, leaseDurationMs, renewDeadlineMs, retryPeriodMs } = settings;
    const name = `${settings.name.slice(0, 200)}-shard-${randomUUID().slice(0, 13)}`;
    // A member learns of the leader's renewals by reading, so it needs several rounds within each deadline.
    const member = new ShardMember(
      { name, identity },
      { leaseDurationMs, renewDeadlineMs, periodMs: Math.min(retryPeriodMs, renewDeadlineMs / 5) },
    );
    const leases = new Leases({
      ...options,
      client: options.client.with({ lane: "urgent", signal: this.#ending.signal }),
      settings,
      name,
    });
    const joined = (this.#joined = {
      member,
      settings,
      options,
      lanes: Promise.resolve<unknown>(undefined),
    });
    joined.lanes = Promise.all([
      this.#drive(member.claims, (request) => leases.sendClaim(request)),
      this.#drive(member.seat, (request) => leases.sendLeader(request)),
    ]);
  }

  /** Gives up the buckets one by one, and resolves when all their runs have ended. The Leases are still renewed. */
  async leave(): Promise<void> {
    const claims = this.#joined?.member.claims;
    this.#isLeaving = true;
    claims?.setState("leaving");
    this.#sync();
    while (claims && claims.draining !== 0n && !this.#ending.signal.aborted)
      await this.#changed.promise;
  }

  /** Release only if no work is left running: otherwise the Leases must expire. */
  async stop({ release }: { release: boolean }): Promise<void> {
    if (this.#joined === undefined) return;
    const {
      member,
      lanes,
      options: { clock, logger },
    } = this.#joined;
    this.#isLeaving = true;
    this.#term?.end(new LeadershipLostError("This replica has resigned as the leader"));
    if (release) {
      member.claims.setState("left");
      this.#sync();
      if (!(await settlesWithin(lanes, { timeoutMs: farewellMs, clock })))
        logger.warn("This replica's Lease is left to expire");
    }
    this.#ending.abort(new Error("The operator has stopped"));
    this.#deadlineTimer?.cancel();
    this.#changed.resolve();
    await lanes;
  }

  /** Reads the clock, since no timer fires while the event loop is blocked. */
  #isInTime(): boolean {
    return (
      this.#joined !== undefined &&
      this.#joined.options.clock.now() < this.#joined.member.worksUntil
    );
  }

  async #drive<Request, Response>(
    lane: RequestLine<Request, Response>,
    send: (request: Request) => Promise<Response>,
  ): Promise<void> {
    const { clock, logger } = this.#joined!.options;
    const { signal } = this.#ending;
    const limiter = new LogLimiter(clock);
    const onError = async (error: unknown): Promise<"failed"> => {
      if (signal.aborted || isApiError(error, "Conflict", "AlreadyExists", "NotFound"))
        return "failed";
      this.problem = error;
      const allowed = limiter.allow("lease");
      if (allowed) logger.warn(allowed, `A Lease will be tried again. ${messageOf(error)}`);
      if (retryAfterOf(error) > 0) await sleep(retryAfterOf(error), { clock, signal });
      return "failed";
    };
    while (!signal.aborted) {
      const sentAt = clock.now();
      if (sentAt < lane.dueAt) {
        await settlesWithin(this.#changed.promise, {
          timeoutMs: lane.dueAt - sentAt,
          clock,
          signal,
        });
        continue;
      }
      const request = lane.next(sentAt);
      if (request === undefined) return;
      const outcome = await send(request).then(
        (response) => ((this.problem = undefined), response),
        onError,
      );
      this.#sync();
      lane.take(outcome, { request, sentAt, now: clock.now() });
      this.#sync();
    }
  }

  /** Brings the listeners, the term and the timer in line with the member. */
  #sync(): void {
    if (this.#joined === undefined || this.#ending.signal.aborted) return;
    const {
      member,
      options: { clock, logger },
    } = this.#joined;
    member.update(clock.now());
    const [before, { active, writable }] = [this.#told, member.claims];
    this.#told = { active, writable };
    this.#deadlineTimer?.cancel();
    this.#deadlineTimer =
      writable === 0n
        ? undefined
        : clock.after(member.worksUntil - clock.now(), () => this.#sync());

    const [won, lost, revoked] = [
      active & ~before.active,
      before.active & ~active,
      before.writable & ~writable & member.claims.draining,
    ];
    if (revoked !== 0n) {
      const reason = new LeadershipLostError(
        "This replica's Lease, or the leader's, was not renewed in time",
      );
      logger.warn(`${reason.message}. Its work is aborted until both are`);
      void this.#tellLost(revoked, reason);
    }
    if (lost !== 0n) void this.#drain(lost);
    if (won !== 0n)
      for (const listener of this.#listeners) listener.onWon((key) => hasKey(won, key));
    if ((won | lost) !== 0n) logger.info(this.counts, "This replica's share has changed");
    this.#syncTerm();
    this.#changed.resolve();
    this.#changed = deferred();
  }

  #syncTerm(): void {
    const {
      member: { seat },
      settings,
      options: { clock, onLeading },
    } = this.#joined!;
    const lost = (): Error =>
      new LeadershipLostError(
        `Leadership is lost: the Lease ${formatKey(settings)} was not renewed in time`,
      );
    if (clock.now() >= seat.leadsUntil) return this.#term?.end(lost());
    if (this.#term?.isCurrent) return this.#term.extendTo(seat.leadsUntil);
    if (this.#isLeaving) return;
    this.#term = new Term(clock, lost);
    this.#term.extendTo(seat.leadsUntil);
    onLeading(this.#term);
  }

  #tellLost(buckets: Buckets, reason?: Error): Promise<unknown> {
    return Promise.all(
      [...this.#listeners].map((listener) =>
        listener.onLost((key) => hasKey(buckets, key), reason),
      ),
    );
  }

  async #drain(buckets: Buckets): Promise<void> {
    const {
      member,
      options: { clock },
    } = this.#joined!;
    const done = (drained: Buckets): void => (member.claims.drained(drained), this.#sync());
    if (
      await settlesWithin(this.#tellLost(buckets), {
        timeoutMs: drainTogetherMs,
        clock,
        signal: this.#ending.signal,
      })
    )
      return done(buckets);
    await Promise.all(
      eachBucket(buckets).map((bucket) => this.#tellLost(bucket).then(() => done(bucket))),
    );
  }
}
