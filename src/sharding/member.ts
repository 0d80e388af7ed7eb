import { LeaderLease, type Peers, type Timing } from "../election/index.ts";
import { Claims } from "./claims.ts";

/**
 * One replica's whole part in sharding: its claims, its part in the election, and how each limits the other.
 *
 * A release without sharding knows nothing of claims, and works on every key once it leads. So
 * members work only while they know that no such replica can lead.
 */
export class ShardMember implements Peers {
  readonly claims: Claims;
  readonly leaderLease: LeaderLease;
  readonly #identity: string;
  readonly #timing: Timing;
  /** Until then, the leader's Lease cannot pass to anybody but a member. */
  #safeUntil = -Infinity;

  constructor(self: { name: string; identity: string }, timing: Timing) {
    this.#identity = self.identity;
    this.#timing = timing;
    this.claims = new Claims(self, timing);
    this.leaderLease = new LeaderLease(self.identity, { timing, peers: this });
  }

  /** No run starts and no write is sent from then on. */
  get worksUntil(): number {
    return Math.min(this.claims.deadline, this.#safeUntil);
  }

  get mayLead(): boolean {
    return this.claims.isJoined;
  }

  get successor(): string | undefined {
    return this.claims.successor?.identity;
  }

  hasLeft(holder: string): boolean {
    const leases = this.claims.peers.filter(({ identity }) => identity === holder);
    return leases.length > 0 && leases.every(({ state }) => state === "left");
  }

  needsRenewalBy(time: number): boolean {
    return this.#safeUntil < time;
  }

  /** Call before a response is taken too: work that has once lapsed must be aborted, even if the response would extend it. */
  update(now: number): void {
    if (now >= this.worksUntil) this.claims.abortAll();
    if (this.claims.hasLeft) this.leaderLease.handOver();
    this.#reviewLeader();
    if (now < this.worksUntil) this.claims.start();
  }

  /** A leader that was a member beside us will see us when it leaves, and hand the Lease to a member where it would otherwise release it. */
  #reviewLeader(): void {
    const { isJoined, peers } = this.claims;
    const { record, renewedAfter } = this.leaderLease;
    if (!isJoined) this.#safeUntil = -Infinity;
    if (!isJoined || record === undefined) return;
    const isMember =
      record.holder === this.#identity ||
      peers.some(({ identity, state }) => identity === record.holder && state !== "left");
    const safeForMs = Math.min(this.#timing.renewDeadlineMs, 0.9 * record.durationMs);
    if (isMember) this.#safeUntil = Math.max(this.#safeUntil, renewedAfter + safeForMs);
  }
}
