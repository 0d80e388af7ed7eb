import { microTime, type Clock } from "../base/index.ts";
import { isApiError, type Client } from "../client/index.ts";
import { Lease } from "../kinds/index.ts";
import type { AttemptOptions } from "./driver.ts";
import type { LeaderRecord, LeaderRequest } from "./protocol.ts";
import type { ElectionSettings } from "./settings.ts";

type LeaseSpec = NonNullable<Lease["spec"]>;

export type LeaseClient = Pick<Client, "get" | "create" | "patch">;

/** The protocol's requests as reads and writes of the Lease, in client-go's format. */
export class LeaderRequests {
  /** As last read or written. */
  lease: Lease | undefined;
  readonly #client: LeaseClient;
  readonly #settings: ElectionSettings & { clock: Clock };
  #lastWrite: { request: LeaderRequest; spec: LeaseSpec } | undefined;

  constructor(client: LeaseClient, settings: ElectionSettings & { clock: Clock }) {
    this.#client = client;
    this.#settings = settings;
  }

  async send(request: LeaderRequest, options: AttemptOptions): Promise<LeaderRecord | undefined> {
    const lease = await this.#send(request, options);
    if (lease === undefined) return undefined;
    this.lease = lease;
    const { spec = {} } = lease;
    const seconds = spec.leaseDurationSeconds;
    return {
      resourceVersion: lease.metadata.resourceVersion,
      holder: spec.holderIdentity ?? "",
      renewal: spec.renewTime ?? "",
      durationMs: seconds ? seconds * 1_000 : this.#settings.leaseDurationMs,
    };
  }

  async #send(request: LeaderRequest, options: AttemptOptions): Promise<Lease | undefined> {
    const { namespace, name, labels } = this.#settings;
    const key = { namespace, name };
    if (request.type === "read-leader") return this.#client.get(Lease, key, options);

    const earlier = this.#lastWrite?.request === request ? this.#lastWrite : undefined;
    const spec = earlier?.spec ?? this.#specFor(request.holder);
    this.#lastWrite = { request, spec };
    const metadata = { resourceVersion: request.over?.resourceVersion, labels };
    try {
      return await (request.over === undefined
        ? this.#client.create(Lease, { metadata: { ...key, labels }, spec }, options)
        : this.#client.patch(Lease, key, { merge: { metadata, spec }, ...options }));
    } catch (error) {
      if (earlier === undefined || !isApiError(error, "Conflict", "AlreadyExists")) throw error;
      // The write that came first may be this one's earlier attempt, whose response is slow or lost.
      const stored = await this.#client.get(Lease, key, options);
      const { holderIdentity, renewTime } = stored?.spec ?? {};
      if (holderIdentity !== spec.holderIdentity || renewTime !== spec.renewTime) throw error;
      return stored;
    }
  }

  #specFor(holder: string): LeaseSpec {
    const { leaseDurationMs, clock } = this.#settings;
    const now = microTime(clock.wallTime());
    if (holder === "") return { holderIdentity: "", leaseDurationSeconds: 1, renewTime: now };
    const { acquireTime = now, leaseTransitions = 0, holderIdentity } = this.lease?.spec ?? {};
    const isTakeover = this.lease !== undefined && holderIdentity !== holder;
    return {
      holderIdentity: holder,
      leaseDurationSeconds: Math.ceil(leaseDurationMs / 1_000),
      renewTime: now,
      acquireTime: isTakeover ? now : acquireTime,
      leaseTransitions: leaseTransitions + (isTakeover ? 1 : 0),
    };
  }
}
