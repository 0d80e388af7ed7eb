import { randomUUID } from "node:crypto";
import {
  deferred,
  settlesWithin,
  sharedAbortController,
  type Clock,
  type Logger,
  type Timer,
} from "../base/index.ts";
import type { ApiClient } from "../client/index.ts";
import {
  Candidate,
  LeadershipLostError,
  leaseAccess,
  LeaseDriver,
  Term,
  type ElectionSettings,
} from "../election/index.ts";
import type { EventRecorder } from "../events/index.ts";
import type { KeyOwnership, OwnershipListener } from "../queue/index.ts";
import { eachBucket, hasKey, type Buckets } from "./buckets.ts";
import type { ClaimResponse } from "./claims.ts";
import { MemberLeases } from "./leases.ts";
import { ShardMember } from "./member.ts";
import type { ClaimRequest } from "./protocol.ts";

interface Options {
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly recorder: EventRecorder;
  /** Called when this replica has become the leader. The term says when that ends. */
  readonly onLeading: (term: Term) => void;
}

interface Joined {
  readonly member: ShardMember;
  readonly candidate: Candidate;
  readonly claims: LeaseDriver<ClaimRequest, ClaimResponse>;
  readonly identity: string;
  readonly options: Options;
}

/** If handing buckets over takes longer, each goes by itself, so that one slow run holds back only its own. */
const drainTogetherMs = 500;
const farewellMs = 5_000;

/** A `ShardMember` at work: it sends the requests, keeps the time, and tells the controllers what they own. */
export class Shards implements KeyOwnership {
  readonly isShared = true;
  readonly #listeners = new Set<OwnershipListener>();
  readonly #ending = sharedAbortController();
  #joined: Joined | undefined;
  /** Resolves when both lines of requests have ended. */
  #requests: Promise<unknown> = Promise.resolve();
  /** What the listeners have been told. */
  #told = { active: 0n, writable: 0n };
  #deadlineTimer: Timer | undefined;
  #changed = deferred();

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
    return this.#joined?.candidate.leader;
  }

  get isLeader(): boolean {
    return this.#joined?.candidate.isLeader ?? false;
  }

  /** Why the last request for either Lease failed, if it did. */
  get problem(): unknown {
    return this.#joined?.claims.problem ?? this.#joined?.candidate.problem;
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
    if (hasKey(this.#told.writable, key)) return this.#joined?.identity;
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
    const access = { ...options, ...leaseAccess(options.client), onChange: () => this.#sync() };
    const leases = new MemberLeases({ ...access, settings, name });
    const claims = new LeaseDriver(member.claims, {
      ...access,
      renewDeadlineMs,
      send: (request, attempt) => leases.send(request, attempt),
    });
    const candidate = new Candidate(settings, { ...access, lease: member.leaderLease });
    this.#joined = { member, candidate, claims, identity, options };
    const { signal } = this.#ending;
    this.#requests = Promise.all([claims.run(signal), candidate.run(signal, options.onLeading)]);
  }

  /** Gives up the buckets one by one, and resolves when all their runs have ended. The Leases are still renewed. */
  async leave(): Promise<void> {
    const claims = this.#joined?.member.claims;
    this.#joined?.candidate.declineTerms();
    claims?.setState("leaving");
    this.#sync();
    while (claims && claims.draining !== 0n && !this.#ending.signal.aborted)
      await this.#changed.promise;
  }

  /** Release only if no work is left running: otherwise the Leases must expire. */
  async stop({ release }: { release: boolean }): Promise<void> {
    if (this.#joined === undefined) return;
    const { member, candidate, options } = this.#joined;
    const { clock, logger } = options;
    candidate.endTerm();
    if (release) {
      member.claims.setState("left");
      this.#sync();
    }
    if (!release || !(await settlesWithin(this.#requests, { timeoutMs: farewellMs, clock })))
      logger.warn("This replica's Lease is left to expire");
    this.#ending.abort(new Error("The operator has stopped"));
    this.#deadlineTimer?.cancel();
    this.#changed.resolve();
    await this.#requests;
  }

  /** Reads the clock, since no timer fires while the event loop is blocked. */
  #isInTime(): boolean {
    return (
      this.#joined !== undefined &&
      this.#joined.options.clock.now() < this.#joined.member.worksUntil
    );
  }

  /** Brings the listeners and the timer in line with the member. */
  #sync(): void {
    if (this.#joined === undefined || this.#ending.signal.aborted) return;
    const {
      member,
      options: { clock, logger },
    } = this.#joined;
    member.update(clock.now());
    const before = this.#told;
    const { active, writable } = member.claims;
    this.#told = { active, writable };
    this.#deadlineTimer?.cancel();
    this.#deadlineTimer =
      writable === 0n
        ? undefined
        : clock.after(member.worksUntil - clock.now(), () => this.#sync());

    const won = active & ~before.active;
    const lost = before.active & ~active;
    const revoked = before.writable & ~writable & member.claims.draining;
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
    this.#joined.claims.wake();
    this.#joined.candidate.driver.wake();
    this.#changed.resolve();
    this.#changed = deferred();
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
    const done = (drained: Buckets): void => {
      member.claims.drained(drained);
      this.#sync();
    };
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
