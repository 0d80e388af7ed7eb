import type { Outcome, RequestLine, SentRequest, Timing } from "../election/index.ts";
import type { Buckets } from "./buckets.ts";
import type { BucketClaim, ClaimRequest, MemberLease } from "./protocol.ts";
import { Rankings, slotsOf } from "./shares.ts";

export type ClaimResponse = MemberLease | readonly MemberLease[] | "deleted";

interface Peer {
  readonly lease: MemberLease;
  /** Its own deadline has passed by then, unless its Lease changes. */
  readonly expiresAt: number;
  /** Somebody has deleted its Lease, which it may not know yet. */
  readonly isVanished: boolean;
}

/**
 * One member's buckets. It writes its claims into its own Lease, and then lists all Leases. It
 * starts a bucket only if that list shows its claim and no other. Of two members that claim a
 * bucket, the later one's list shows both, so they can never both start it.
 */
export class Claims implements RequestLine<ClaimRequest, ClaimResponse> {
  dueAt = 0;
  /** Runs may start for these. */
  active: Buckets = 0n;
  /** Those, and buckets that are being handed over in good order, whose runs may still write. */
  writable: Buckets = 0n;
  /** They stay claimed until `drained` says that their runs have ended. */
  draining: Buckets = 0n;
  /** Whether the last list had this member's Lease. */
  isJoined = false;
  /** It has stored `left`, and listed its peers after that. */
  hasLeft = false;
  /** When the last renewal stops counting. */
  deadline = -Infinity;
  readonly #self: { readonly name: string; readonly identity: string };
  readonly #timing: Timing;
  #state: BucketClaim["state"] = "member";
  #own: MemberLease | undefined;
  /** `#own` is the response to our last write, so no earlier write can still land and take a claim back. */
  #isConfirmed = false;
  /** Claimed by us alone in a list that followed our last write. */
  #won: Buckets = 0n;
  #peers = new Map<string, Peer>();
  readonly #rankings = new Rankings();
  #share: { slot?: number; among?: string; buckets: Buckets } = { buckets: 0n };
  /** Wanted, and free when we last looked. */
  #asking: Buckets = 0n;
  #step: "claim" | "list" = "claim";
  #expired: MemberLease[] = [];
  /** After a delete has failed, the next waits until then. */
  #deletesFrom = -Infinity;
  #renewedAt = -Infinity;

  constructor(self: { name: string; identity: string }, timing: Timing) {
    this.#self = self;
    this.#timing = timing;
  }

  /** As last listed, without this member. */
  get peers(): MemberLease[] {
    return [...this.#peers.values()].map(({ lease }) => lease);
  }

  /** The peer that should lead next. The one that has renewed last is the least likely to be dead. */
  get successor(): MemberLease | undefined {
    const peers = [...this.#peers.values()]
      .toSorted((a, b) => b.expiresAt - a.expiresAt)
      .map(({ lease }) => lease);
    return (
      peers.find(({ state }) => state === "member") ??
      peers.find(({ state }) => state === "leaving")
    );
  }

  /** Ends all work at once, whatever state the runs are in. */
  abortAll(): void {
    this.draining |= this.active;
    this.active = 0n;
    this.writable = 0n;
  }

  drained(buckets: Buckets): void {
    this.draining &= ~buckets;
    this.writable &= ~buckets;
    if (this.#step === "claim") this.dueAt = 0;
  }

  /** `left` may follow only when all work has ended. */
  setState(state: "leaving" | "left"): void {
    this.#state = state;
    this.#asking = 0n;
    this.draining |= this.active;
    this.active = 0n;
    this.dueAt = 0;
  }

  next(): ClaimRequest | undefined {
    const lease = this.#expired.pop();
    if (lease !== undefined) return { type: "delete", lease };
    if (this.hasLeft) {
      this.dueAt = Infinity;
      return undefined;
    }
    if (this.#step === "list") return { type: "list" };

    const { leaseDurationMs, periodMs } = this.#timing;
    // One that has left stays only until its peers have seen that. If it vanished, they would wait for its deadline.
    const durationMs = this.#state === "left" ? 3 * periodMs : leaseDurationMs;
    this.#isConfirmed = false;
    this.#won = 0n;
    const claim = {
      identity: this.#self.identity,
      state: this.#state,
      slot: this.#share.slot,
      durationMs,
      buckets: this.active | this.draining | this.#asking,
    };
    return { type: "claim", claim, over: this.#own };
  }

  take(
    outcome: Outcome<ClaimResponse>,
    { request, sentAt, now, retryAfterMs = 0 }: SentRequest<ClaimRequest>,
  ): void {
    const { renewDeadlineMs, periodMs } = this.#timing;
    if (request.type === "delete") {
      if (outcome === "deleted") this.#peers.delete(request.lease.name);
      else this.#deletesFrom = now + Math.max(periodMs, retryAfterMs);
      return;
    }
    this.#step = request.type === "claim" ? "list" : "claim";
    this.dueAt = outcome === "failed" ? now + Math.max(periodMs / 4, retryAfterMs) : now;
    if (outcome === "failed") return;
    if (request.type === "list") return this.#takeList(outcome as MemberLease[], now);

    this.#own = outcome as MemberLease;
    this.#isConfirmed = true;
    this.#renewedAt = sentAt;
    this.deadline = sentAt + renewDeadlineMs;
  }

  /** Starts what the last list allows. Call it only while the member may work. */
  start(): void {
    const won = this.#won & this.#asking & ~this.draining;
    this.active |= won;
    this.writable |= won;
  }

  #takeList(leases: readonly MemberLease[], now: number): void {
    const { name } = this.#self;
    const own = leases.find((each) => each.name === name);
    if (own === undefined || own.uid !== this.#own?.uid) {
      this.abortAll();
      this.deadline = -Infinity;
    }
    this.#isConfirmed &&= own?.resourceVersion === this.#own?.resourceVersion;
    this.#own = own;
    this.isJoined = own !== undefined;
    this.#notePeers(
      leases.filter((each) => each !== own),
      now,
    );

    const peers = [...this.#peers.values()];
    const endOf = ({ expiresAt }: Peer): number => Math.max(expiresAt, this.#deletesFrom);
    this.#expired = peers
      .filter((peer) => !peer.isVanished && endOf(peer) <= now)
      .map(({ lease }) => lease);
    if (this.#state === "left") {
      this.hasLeft = own === undefined || (own.state === "left" && this.#isConfirmed);
      // Nobody else would remove them.
      if (this.hasLeft && peers.every(({ lease }) => lease.state === "left"))
        this.#expired = [...leases];
      return;
    }

    this.#reviewShare();
    const wanted = this.wanted();
    this.#asking = wanted & ~peers.reduce((all, { lease }) => all | lease.buckets, 0n);
    this.#won = this.#isConfirmed && own ? own.buckets & this.#asking : 0n;
    this.draining |= this.active & ~wanted;
    this.active &= wanted;
    const isOutdated =
      !this.#isConfirmed ||
      own?.buckets !== (this.active | this.draining | this.#asking) ||
      own.slot !== this.#share.slot ||
      own.state !== this.#state;
    const isWaiting = (wanted & ~this.active & ~this.#asking) !== 0n;
    const pauseMs = isWaiting ? this.#timing.periodMs / 4 : this.#timing.periodMs;
    this.dueAt =
      isOutdated || this.#expired.length > 0
        ? now
        : Math.min(this.#renewedAt + pauseMs, ...peers.map(endOf));
  }

  #notePeers(leases: readonly MemberLease[], now: number): void {
    const before = this.#peers;
    this.#peers = new Map();
    for (const [name, peer] of before)
      if (peer.expiresAt > now && peer.lease.state !== "left")
        this.#peers.set(name, { ...peer, isVanished: true });
    for (const lease of leases) {
      const known = before.get(lease.name);
      // Clocks differ between machines, so a Lease expires when we have seen it unchanged for its duration.
      const expiresAt =
        known?.lease.resourceVersion === lease.resourceVersion
          ? known.expiresAt
          : now + lease.durationMs;
      this.#peers.set(lease.name, { lease, expiresAt, isVanished: false });
    }
  }

  #reviewShare(): void {
    if (this.#state !== "member") return;
    const { name } = this.#self;
    const members = this.peers.filter(({ state }) => state === "member");
    const byName = slotsOf([...members, { name, slot: this.#own?.slot }]);
    const slot = byName.get(name)!;
    const slots = [...byName.values()];
    const among = slots.join();
    if (this.#share.slot !== slot || this.#share.among !== among)
      this.#share = { slot, among, buckets: this.#rankings.shareOf(slot, slots) };
  }

  wanted(): Buckets {
    return this.#state === "member" ? this.#share.buckets : 0n;
  }
}
