// The protocol's requests as Lease objects. These labels and annotations are stored in clusters.
import { hash } from "node:crypto";
import { microTime, type Clock } from "../base/index.ts";
import type { Client } from "../client/index.ts";
import type { AttemptOptions, ElectionSettings } from "../election/index.ts";
import { Lease } from "../kinds/index.ts";
import { isLabelValue } from "../resource/index.ts";
import type { ClaimResponse } from "./claims.ts";
import type { ClaimRequest, MemberLease } from "./protocol.ts";

const groupLabel = "keelson.dev/shard-group";
const bucketsAnnotation = "keelson.dev/buckets";
const slotAnnotation = "keelson.dev/shard-slot";
const stateAnnotation = "keelson.dev/shard-state";

interface LeaseAccess {
  readonly client: Client;
  readonly clock: Clock;
  readonly settings: ElectionSettings;
  /** Of this member's own Lease. */
  readonly name: string;
}

/** Claims that cannot be read count as all buckets, until that Lease expires. */
function memberLeaseOf({
  metadata: { name, uid, resourceVersion, annotations = {} },
  spec = {},
}: Lease): MemberLease {
  const { [bucketsAnnotation]: digits = "", [stateAnnotation]: state } = annotations;
  const slot = annotations[slotAnnotation] ?? "";
  return {
    name,
    uid,
    resourceVersion,
    identity: spec.holderIdentity ?? "",
    durationMs: (spec.leaseDurationSeconds ?? 15) * 1_000,
    buckets: BigInt(`0x${/^[\da-f]{64}$/.test(digits) ? digits : "f".repeat(64)}`),
    // Rankings are worked out up to the highest slot, so a huge number would block the event loop.
    slot: /^\d{1,3}$/.test(slot) ? Number(slot) : undefined,
    state: state === "leaving" || state === "left" ? state : "member",
  };
}

/** Sends a member's requests. Each rejects if it fails. */
export class MemberLeases {
  readonly #access: LeaseAccess;
  readonly #labels: Record<string, string>;

  constructor(access: LeaseAccess) {
    const { name } = access.settings;
    this.#access = access;
    this.#labels = { [groupLabel]: isLabelValue(name) ? name : hash("sha256", name).slice(0, 32) };
  }

  async send(request: ClaimRequest, options: AttemptOptions): Promise<ClaimResponse> {
    const {
      client,
      clock,
      name,
      settings: { namespace, labels },
    } = this.#access;
    if (request.type === "list")
      return (await client.list(Lease, { namespace, labels: this.#labels, ...options })).map(
        memberLeaseOf,
      );
    if (request.type === "delete") {
      const { uid, resourceVersion } = request.lease;
      await client.delete(
        Lease,
        { namespace, name: request.lease.name },
        { preconditions: { uid, resourceVersion }, ...options },
      );
      return "deleted";
    }
    const { claim, over } = request;
    const annotations = {
      [bucketsAnnotation]: claim.buckets.toString(16).padStart(64, "0"),
      [slotAnnotation]: String(claim.slot ?? ""),
      [stateAnnotation]: claim.state,
    };
    // Without the UID, an update would create a Lease again that a peer has just deleted.
    const metadata = {
      namespace,
      name,
      uid: over?.uid,
      resourceVersion: over?.resourceVersion,
      labels: { ...labels, ...this.#labels },
      annotations,
    };
    const spec = {
      holderIdentity: claim.identity,
      leaseDurationSeconds: Math.ceil(claim.durationMs / 1_000),
      renewTime: microTime(clock.wallTime()),
    };
    return memberLeaseOf(
      await client[over ? "update" : "create"](Lease, { metadata, spec }, options),
    );
  }
}
