// What the state machines of this folder say to the API server, and hear from it. They do no I/O
// and read no clock, so that a simulation can drive them. All times are monotonic.
import type { Buckets } from "./buckets.ts";

export interface Timing {
  /** How long others wait for a Lease that does not change. */
  readonly leaseDurationMs: number;
  /** How long after sending a renewal that succeeded its sender may work. It is less than that. */
  readonly renewDeadlineMs: number;
  readonly periodMs: number;
}

/** What a member says in its own Lease. */
export interface BucketClaim {
  readonly identity: string;
  readonly buckets: Buckets;
  /** Its share follows from this. It has none until it has listed its peers. */
  readonly slot: number | undefined;
  /** One that is `leaving` wants no buckets. One that has `left` does no work at all, not even a leader's. */
  readonly state: "member" | "leaving" | "left";
  readonly durationMs: number;
}

export interface MemberLease extends BucketClaim {
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
}

export interface LeaderLease {
  readonly resourceVersion: string;
  /** Empty if it has been released. */
  readonly holder: string;
  readonly durationMs: number;
  /** Differs after each renewal. */
  readonly renewal: string;
}

export type ClaimRequest =
  /** Without `over` it creates the Lease. With it, both the UID and the resourceVersion must match. */
  | { readonly type: "claim"; readonly claim: BucketClaim; readonly over: MemberLease | undefined }
  /** A consistent list. One from the server's watch cache could let two members win a bucket. */
  | { readonly type: "list" }
  /** On condition of its resourceVersion. */
  | { readonly type: "delete"; readonly lease: MemberLease };

export type LeaderRequest =
  | { readonly type: "read-leader" }
  | {
      readonly type: "write-leader";
      readonly holder: string;
      readonly over: LeaderLease | undefined;
    };

/** `failed`: it was refused, or its outcome is unknown and it may still land. */
export type Outcome<T> = T | "failed";

/** One line of requests, of which one at a time is in flight. */
export interface RequestLine<Request, Response> {
  /** When to ask for the next request. */
  readonly dueAt: number;
  next(now: number): Request | undefined;
  take(
    outcome: Outcome<Response>,
    exchange: { request: Request; sentAt: number; now: number },
  ): void;
}
