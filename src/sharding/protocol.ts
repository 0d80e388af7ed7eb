// What a member says of the buckets to the API server, and hears from it.
import type { Buckets } from "./buckets.ts";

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

export type ClaimRequest =
  /** Without `over` it creates the Lease. With it, both the UID and the resourceVersion must match. */
  | { readonly type: "claim"; readonly claim: BucketClaim; readonly over: MemberLease | undefined }
  /** A consistent list. One from the server's watch cache could let two members win a bucket. */
  | { readonly type: "list" }
  /** On condition of its resourceVersion. */
  | { readonly type: "delete"; readonly lease: MemberLease };
