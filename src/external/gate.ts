import { TokenBucket } from "../base/index.ts";
import type { Definition } from "./define.ts";

/** A key that has been told when to come back. */
export interface Ticket {
  dueAt?: number | undefined;
}

/**
 * The rate limit of one external type, for all keys of a replica. Nothing waits in it. Those that it
 * turns away get one time each, in the order in which they came, and no newcomer passes before them.
 */
export class Gate {
  readonly #bucket: TokenBucket | undefined;
  readonly #refillMs: number;
  #closedUntil = -Infinity;
  #lastDueAt = -Infinity;

  constructor(rateLimit: Definition["rateLimit"], now: number) {
    this.#refillMs = rateLimit ? 1_000 / rateLimit.qps : 0;
    this.#bucket =
      rateLimit && new TokenBucket({ burst: rateLimit.burst, refillMs: this.#refillMs }, now);
  }

  /** The other system has asked for a pause. */
  closeUntil(time: number): void {
    this.#closedUntil = Math.max(this.#closedUntil, time);
  }

  /** Gives 0 if a call may be made now, and otherwise the time until the ticket is due. */
  pass(ticket: Ticket, now: number): number {
    const { dueAt } = ticket;
    if (dueAt !== undefined && dueAt > now) return dueAt - now;
    const isClosed = now < this.#closedUntil;
    const isTurn = dueAt !== undefined || this.#lastDueAt < now;
    if (!isClosed && isTurn && (this.#bucket?.take(now) ?? true)) {
      ticket.dueAt = undefined;
      return 0;
    }
    const freeAt = isClosed ? this.#closedUntil : now + (isTurn ? this.#bucket!.msUntilNext : 0);
    // A holder whose token is not there yet keeps its place.
    ticket.dueAt =
      dueAt !== undefined && !isClosed
        ? freeAt
        : Math.max(freeAt, this.#lastDueAt + this.#refillMs);
    this.#lastDueAt = Math.max(this.#lastDueAt, ticket.dueAt);
    return Math.max(1, ticket.dueAt - now);
  }
}
