import { canonicalJson, microTime, type Clock } from "../base/index.ts";
import { isApiError, type Client } from "../client/index.ts";
import { Lease } from "../kinds/index.ts";
import type { ElectionSettings } from "./settings.ts";

export type LeaseClient = Pick<Client, "get" | "create" | "patch">;

/** Reads and writes the Lease, always on condition that it is as last seen. */
export class LeaseLock {
  readonly #client: LeaseClient;
  readonly #settings: ElectionSettings & { clock: Clock };
  readonly #timeoutMs: number;
  #seen: { lease: Lease; changedAt: number } | undefined;

  constructor(client: LeaseClient, settings: ElectionSettings & { clock: Clock }) {
    this.#client = client;
    this.#settings = settings;
    this.#timeoutMs = Math.ceil(settings.renewDeadlineMs / 2);
  }

  get lease(): Lease | undefined {
    return this.#seen?.lease;
  }

  get holder(): string | undefined {
    return this.lease?.spec?.holderIdentity || undefined;
  }

  /** Takes or renews the Lease. `false` if it is somebody else's. */
  async tryHold(signal: AbortSignal): Promise<boolean> {
    const { identity, namespace, name, labels } = this.#settings;
    const options = { signal, timeoutMs: this.#timeoutMs };
    if (
      this.holder === identity &&
      (await this.#write(leaseSpec(this.lease, this.#settings), options))
    )
      return true;

    const lease = await this.#client.get(Lease, { namespace, name }, options);
    if (lease !== undefined) this.#see(lease);
    if (!this.#isFree()) return false;
    const spec = leaseSpec(this.lease, this.#settings);
    if (lease !== undefined) return this.#write(spec, options);
    try {
      this.#see(
        await this.#client.create(Lease, { metadata: { namespace, name, labels }, spec }, options),
      );
      return true;
    } catch (error) {
      if (isApiError(error, "AlreadyExists")) return false;
      throw error;
    }
  }

  /** Lets the next candidate take over at once, if a fresh read still names this one. */
  async release(): Promise<void> {
    const { identity, namespace, name, clock } = this.#settings;
    const options = { timeoutMs: this.#timeoutMs };
    // A renewal that was called off may still land between the read and the write.
    for (let attempt = 0; attempt < 2; attempt++) {
      const lease = await this.#client.get(Lease, { namespace, name }, options);
      if (lease?.spec?.holderIdentity !== identity) return;
      this.#see(lease);
      const renewTime = microTime(clock.wallTime());
      if (await this.#write({ holderIdentity: "", leaseDurationSeconds: 1, renewTime }, options))
        return;
    }
  }

  /**
   * Clocks differ between machines, so `renewTime` is never compared with ours. A record expires
   * when we have seen it unchanged for its own duration. That also holds for a Lease that has
   * been deleted, whose holder does not know it yet.
   */
  #isFree(): boolean {
    const { identity, clock, leaseDurationMs } = this.#settings;
    if (this.#seen === undefined || this.holder === undefined || this.holder === identity)
      return true;
    const seconds = this.#seen.lease.spec?.leaseDurationSeconds;
    return clock.now() - this.#seen.changedAt >= (seconds ? seconds * 1_000 : leaseDurationMs);
  }

  async #write(
    spec: Lease["spec"],
    options: { signal?: AbortSignal; timeoutMs: number },
  ): Promise<boolean> {
    const { labels } = this.#settings;
    const resourceVersion = this.lease?.metadata.resourceVersion;
    const merge = { metadata: { resourceVersion, labels }, spec };
    try {
      this.#see(await this.#client.patch(Lease, this.#settings, { merge, ...options }));
      return true;
    } catch (error) {
      if (isApiError(error, "Conflict", "NotFound")) return false;
      throw error;
    }
  }

  #see(lease: Lease): void {
    const before = this.#seen;
    const isSame = before && canonicalJson(before.lease.spec) === canonicalJson(lease.spec);
    this.#seen = { lease, changedAt: isSame ? before.changedAt : this.#settings.clock.now() };
  }
}

/** The record by which `identity` holds a Lease that was last seen as given. */
export function leaseSpec(
  lease: Lease | undefined,
  settings: ElectionSettings & { clock: Clock },
): NonNullable<Lease["spec"]> {
  const { identity, leaseDurationMs, clock } = settings;
  const now = microTime(clock.wallTime());
  const { acquireTime = now, leaseTransitions = 0 } = lease?.spec ?? {};
  const isTakeover = lease !== undefined && lease.spec?.holderIdentity !== identity;
  return {
    holderIdentity: identity,
    leaseDurationSeconds: Math.ceil(leaseDurationMs / 1_000),
    renewTime: now,
    acquireTime: isTakeover ? now : acquireTime,
    leaseTransitions: leaseTransitions + (isTakeover ? 1 : 0),
  };
}
