// What the state machines that keep Leases say to the API server, and hear from it. They do no I/O
// and read no clock, so that a simulation can drive them. All times are monotonic.

export interface Timing {
  /** How long others wait for a Lease that does not change. */
  readonly leaseDurationMs: number;
  /** How long after sending a renewal that succeeded its sender may work. It is less than that. */
  readonly renewDeadlineMs: number;
  readonly periodMs: number;
}

/** The leader's Lease, as it was read or written. */
export interface LeaderRecord {
  readonly resourceVersion: string;
  /** Empty if it has been released. */
  readonly holder: string;
  readonly durationMs: number;
  /** Differs after each renewal. */
  readonly renewal: string;
}

export type LeaderRequest =
  | { readonly type: "read-leader" }
  /** Without `over` it creates the Lease. With it, the resourceVersion must match. */
  | {
      readonly type: "write-leader";
      readonly holder: string;
      readonly over: LeaderRecord | undefined;
    };

/** `failed`: it was refused, or its outcome is unknown and it may still land. */
export type Outcome<T> = T | "failed";

export interface SentRequest<Request> {
  readonly request: Request;
  readonly sentAt: number;
  readonly now: number;
  /** The `Retry-After` of a failure. */
  readonly retryAfterMs?: number;
  /** The failure says that somebody else has written first. */
  readonly isLostRace?: boolean;
}

/** One line of requests, of which one at a time is in flight. */
export interface RequestLine<Request, Response> {
  /** When to ask for the next request. */
  readonly dueAt: number;
  /** The last response was to a read that calls for a write, so it does not yet show that all is well. */
  readonly isAboutToWrite?: boolean;
  /** `undefined` when the line has ended. */
  next(): Request | undefined;
  take(outcome: Outcome<Response>, attempt: SentRequest<Request>): void;
}
