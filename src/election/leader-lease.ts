import type {
  LeaderRecord,
  LeaderRequest,
  Outcome,
  RequestLine,
  SentRequest,
  Timing,
} from "./protocol.ts";

/** What a candidate knows of the other replicas, apart from the leader's Lease. */
export interface Peers {
  /** Whether this replica may take the Lease. */
  readonly mayLead: boolean;
  /** To whom a leader that stops hands the Lease. Without one, it is released. */
  readonly successor: string | undefined;
  /** Whether that holder has said that it has stopped, so that its Lease need not expire. */
  hasLeft(holder: string): boolean;
  /** Whether this replica's work would stop by then, unless it sees the leader renew. */
  needsRenewalBy(time: number): boolean;
}

/** In a plain election, replicas know each other only through the Lease. */
const unknownPeers: Peers = {
  mayLead: true,
  successor: undefined,
  hasLeft: () => false,
  needsRenewalBy: () => false,
};

/** One replica's part in the election, by client-go's rules. Every election of Keelson's runs on this. */
export class LeaderLease implements RequestLine<LeaderRequest, LeaderRecord | undefined> {
  dueAt = 0;
  isAboutToWrite = false;
  /** This replica leads until then. */
  leadsUntil = -Infinity;
  /** The holder has renewed after this time, so nobody can take its place for a whole duration from then. */
  renewedAfter = -Infinity;
  /** The Lease names this replica, or a write that would make it so has been sent since the last read. */
  mayHold = false;
  readonly #identity: string;
  readonly #timing: Timing;
  readonly #peers: Peers;
  #seen: { record: LeaderRecord; askedAt: number; expiresAt: number } | undefined;
  /** A write that the last response calls for. */
  #write: LeaderRequest | undefined;
  #handover: "unasked" | "asked" | "reading" | "done" = "unasked";
  #wasOvertaken = false;

  constructor(
    identity: string,
    { timing, peers = unknownPeers }: { timing: Timing; peers?: Peers },
  ) {
    this.#identity = identity;
    this.#timing = timing;
    this.#peers = peers;
  }

  /** As last seen. */
  get record(): LeaderRecord | undefined {
    return this.#seen?.record;
  }

  get holder(): string | undefined {
    return this.record?.holder || undefined;
  }

  /** Passes the Lease on, if a fresh read shows that it is ours to pass, and then ends the line. */
  handOver(): void {
    if (this.#handover !== "unasked") return;
    this.#handover = "asked";
    this.dueAt = 0;
  }

  next(): LeaderRequest | undefined {
    if (this.#handover === "done") {
      this.dueAt = Infinity;
      return undefined;
    }
    const write = this.#handover === "asked" ? undefined : this.#write;
    if (this.#handover === "asked") this.#handover = "reading";
    this.#write = undefined;
    this.mayHold ||= write !== undefined;
    return write ?? { type: "read-leader" };
  }

  take(outcome: Outcome<LeaderRecord | undefined>, sent: SentRequest<LeaderRequest>): void {
    this.isAboutToWrite = false;
    if (outcome === "failed") this.#afterFailure(sent);
    else {
      this.#see(outcome, sent);
      if (sent.request.type === "write-leader") this.#afterWrite(outcome, sent);
      else this.#afterRead(outcome, sent);
    }
    if (this.#handover === "asked") this.dueAt = 0;
  }

  #afterFailure(sent: SentRequest<LeaderRequest>): void {
    const { request, now, retryAfterMs = 0, isLostRace = false } = sent;
    const { periodMs } = this.#timing;
    // On a slow server a leader has no time to read first. It is a new request, with a renewTime of its own.
    const isRenewal = request.type === "write-leader" && this.#handover === "unasked";
    if (isRenewal && !isLostRace && now < this.leadsUntil) this.#write = { ...request };
    // To wait for as long as the server asks could cost a leader its term.
    const isHurried = now < this.leadsUntil || this.#handover === "reading";
    const isSoon = isHurried || this.#peers.needsRenewalBy(now + 2 * periodMs);
    this.dueAt = now + Math.max(isSoon ? periodMs / 4 : periodMs, isHurried ? 0 : retryAfterMs);
    // A renewal that was abandoned at the stop can land between the handover's read and its write.
    // Only one can, so a second lost race has another cause, and is not worth hurrying for.
    if (this.#handover !== "reading" || !isLostRace || this.#wasOvertaken) return;
    this.#wasOvertaken = true;
    this.dueAt = now;
  }

  #afterWrite(over: LeaderRecord | undefined, { sentAt }: SentRequest<LeaderRequest>): void {
    this.renewedAfter = sentAt;
    if (this.holder !== this.#identity) {
      this.#handover = "done";
      return;
    }
    // Our deadline counts from before the write was sent. The others count from when they see it,
    // which is later, so ours always passes first.
    this.leadsUntil = sentAt + this.#timing.renewDeadlineMs;
    this.#write = { type: "write-leader", holder: this.#identity, over };
    this.dueAt = sentAt + this.#timing.periodMs;
  }

  #afterRead(over: LeaderRecord | undefined, { sentAt, now }: SentRequest<LeaderRequest>): void {
    const { periodMs } = this.#timing;
    const { holder } = this;
    const { mayLead } = this.#peers;
    const isOurs = holder === this.#identity;
    const isVacated = holder !== undefined && this.#peers.hasLeft(holder);
    if (!isOurs) this.leadsUntil = -Infinity;
    this.dueAt = now;
    if (this.#handover === "reading") {
      if (!(isOurs || isVacated) || over === undefined) this.#handover = "done";
      this.#write = { type: "write-leader", holder: this.#peers.successor ?? "", over };
      return;
    }
    const expiresAt = holder === undefined || isVacated ? -Infinity : this.#seen!.expiresAt;
    if (isOurs || (mayLead && now >= expiresAt)) {
      this.#write = { type: "write-leader", holder: this.#identity, over };
      this.isAboutToWrite = true;
      return;
    }
    const pauseMs = this.#peers.needsRenewalBy(now + periodMs) ? periodMs / 4 : periodMs;
    this.dueAt = Math.min(sentAt + pauseMs, mayLead ? expiresAt : Infinity);
  }

  /**
   * Clocks differ between machines, so `renewTime` is never compared with ours. A record expires when
   * we have seen it unchanged for its own duration. That also holds for a Lease that has been
   * deleted, whose holder does not know it yet.
   */
  #see(record: LeaderRecord | undefined, { sentAt, now }: SentRequest<LeaderRequest>): void {
    const before = this.#seen;
    this.mayHold = record?.holder === this.#identity;
    if (record === undefined) return;
    const isSame =
      before?.record.renewal === record.renewal && before.record.holder === record.holder;
    if (!isSame) this.renewedAfter = before?.askedAt ?? -Infinity;
    const expiresAt = isSame ? before.expiresAt : now + record.durationMs;
    this.#seen = { record, askedAt: sentAt, expiresAt };
  }
}
