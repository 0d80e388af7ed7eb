import type { Claims } from "./claims.ts";
import type { LeaderLease, LeaderRequest, Outcome, RequestLine, Timing } from "./protocol.ts";

/** What the leader's Lease depends on of the members' Leases. */
type Group = Pick<Claims, "isJoined" | "hasLeft" | "peers" | "heir">;

/**
 * A member's part in the election. A release without sharding knows nothing of claims, and works on
 * every key once it leads. So members work only while they know that no such replica can lead.
 */
export class Seat implements RequestLine<LeaderRequest, LeaderLease | undefined> {
  dueAt = 0;
  /** This member leads until then. */
  leadsUntil = -Infinity;
  /** Until then, the Lease cannot pass to anybody but a member. */
  safeUntil = -Infinity;
  /** It has passed the Lease on, or had none to pass. */
  isDone = false;
  readonly #identity: string;
  readonly #timing: Timing;
  readonly #group: Group;
  #seen: { lease: LeaderLease; askedAt: number; expiresAt: number } | undefined;
  /** The holder has renewed after this time, so nobody can take its place for a whole duration from then. */
  #renewedAfter = -Infinity;
  /** A write that the last response calls for. */
  #write: LeaderRequest | undefined;
  #hasReadSinceLeaving = false;

  constructor(identity: string, { timing, group }: { timing: Timing; group: Group }) {
    this.#identity = identity;
    this.#timing = timing;
    this.#group = group;
  }

  get holder(): string | undefined {
    return this.#seen?.lease.holder || undefined;
  }

  /**
   * A holder that was a member beside us will see us when it leaves, and hand the Lease to a member
   * where it would otherwise release it. Call this after each response, in either lane.
   */
  review(): void {
    const { isJoined, peers, hasLeft } = this.#group;
    const lease = this.#seen?.lease;
    const isMember =
      lease?.holder === this.#identity ||
      peers.some(({ identity, state }) => identity === lease?.holder && state !== "left");
    if (hasLeft && !this.#hasReadSinceLeaving) this.dueAt = 0;
    if (!isJoined) this.safeUntil = -Infinity;
    else if (lease && isMember)
      this.safeUntil = Math.max(
        this.safeUntil,
        this.#renewedAfter + Math.min(this.#timing.renewDeadlineMs, 0.9 * lease.durationMs),
      );
  }

  next(): LeaderRequest | undefined {
    if (this.isDone) return void (this.dueAt = Infinity);
    const write = this.#write;
    this.#write = undefined;
    if (!this.#group.hasLeft || this.#hasReadSinceLeaving) return write ?? { type: "read-leader" };
    this.#hasReadSinceLeaving = true;
    return { type: "read-leader" };
  }

  take(
    outcome: Outcome<LeaderLease | undefined>,
    { request, sentAt, now }: { request: LeaderRequest; sentAt: number; now: number },
  ): void {
    const { periodMs, renewDeadlineMs } = this.#timing;
    if (outcome === "failed") return void (this.dueAt = now + periodMs / 4);
    this.#see(outcome, { sentAt, now });
    const over = outcome;

    if (request.type === "write-leader") {
      this.#renewedAfter = sentAt;
      this.isDone = request.holder !== this.#identity;
      if (this.isDone) return;
      this.leadsUntil = sentAt + renewDeadlineMs;
      this.#write = { type: "write-leader", holder: this.#identity, over };
      this.dueAt = sentAt + periodMs;
      return;
    }

    const { isJoined, peers } = this.#group;
    const { holder = "" } = this;
    const isOurs = holder === this.#identity;
    const holders = peers.filter(({ identity }) => identity === holder);
    const isVacated = holders.length > 0 && holders.every(({ state }) => state === "left");
    if (!isOurs) this.leadsUntil = -Infinity;
    this.dueAt = now;
    if (this.#hasReadSinceLeaving) {
      this.isDone = !(isOurs || isVacated) || over === undefined;
      this.#write = { type: "write-leader", holder: this.#group.heir?.identity ?? "", over };
    } else if (
      isOurs ||
      (isJoined && (holder === "" || isVacated || now >= this.#seen!.expiresAt))
    ) {
      this.#write = { type: "write-leader", holder: this.#identity, over };
    } else {
      const isInNeed = !isJoined || this.safeUntil < now + periodMs;
      this.dueAt = Math.min(
        sentAt + (isInNeed ? periodMs / 4 : periodMs),
        isJoined ? this.#seen!.expiresAt : Infinity,
      );
    }
  }

  /** The holder of a Lease that has been deleted does not know that yet, so its time still has to run out. */
  #see(lease: LeaderLease | undefined, { sentAt, now }: { sentAt: number; now: number }): void {
    const before = this.#seen;
    if (lease === undefined) return;
    const isSame = before?.lease.renewal === lease.renewal && before.lease.holder === lease.holder;
    if (!isSame) this.#renewedAfter = before?.askedAt ?? -Infinity;
    this.#seen = {
      lease,
      askedAt: sentAt,
      expiresAt: isSame ? before.expiresAt : now + lease.durationMs,
    };
  }
}
