import { Claims } from "./claims.ts";
import type { Timing } from "./protocol.ts";
import { Seat } from "./seat.ts";

/** One replica's whole part in the protocol: its claims, its seat, and how each limits the other. */
export class ShardMember {
  readonly claims: Claims;
  readonly seat: Seat;

  constructor(self: { name: string; identity: string }, timing: Timing) {
    this.claims = new Claims(self, timing);
    this.seat = new Seat(self.identity, { timing, group: this.claims });
  }

  /** No run starts and no write is sent from then on. */
  get worksUntil(): number {
    return Math.min(this.claims.deadline, this.seat.safeUntil);
  }

  /** Call before a response is taken too: work that has once lapsed must be aborted, even if the response would extend it. */
  update(now: number): void {
    if (now >= this.worksUntil) this.claims.abortAll();
    this.seat.review();
    if (now < this.worksUntil) this.claims.start();
  }
}
