import {
  backoffDelay,
  deferred,
  digest,
  ignore,
  messageOf,
  sharedAbortController,
  sleep,
  unlessAborted,
  type Clock,
  type Logger,
} from "../base/index.ts";
import type { Entry } from "../cache/index.ts";
import { actionFailed, isApiError, type ApiClient } from "../client/index.ts";
import { Cluster, clusterIdOf, probeTimeoutMs, untilUnreachable } from "../cluster/index.ts";
import type { ClusterConfig } from "../config/index.ts";
import { ExpectedWaitError, type Labels } from "../resource/index.ts";
import type { SecretData } from "./secret.ts";
import { Waits } from "./waits.ts";

/** `idle`: nothing uses it. `removed`: its Secret has gone. */
type MemberState = "idle" | "connecting" | "connected" | "unreachable" | "invalid" | "removed";

/** What a fleet does for each of its members. */
export interface MemberHost {
  readonly clock: Clock;
  readonly logger: Logger;
  readonly load: (data: SecretData, member: Member) => ClusterConfig;
  readonly open: (config: ClusterConfig, member: Member) => Cluster;
  /** Makes a first request when it is that member's turn. */
  readonly inTurn: <T>(attempt: () => Promise<T>) => Promise<T>;
  /** Logs a warning, and records it on the Secret. */
  readonly report: (member: Member, warning: { reason: string; message: string }) => void;
}

const reconnecting = { initialMs: 250, maxMs: 8_000, jitter: 0.25 };
const steadyAfterMs = 30_000;
/** A change of state runs the key at once, so this only keeps its Event from ageing out. */
const remindAfterMs = 300_000;

/** One Secret, and the connection to its cluster for as long as anybody holds it. */
export class Member {
  /** The Secret's `namespace/name`. */
  readonly name: string;
  readonly waits: Waits;
  secret: Entry;
  state: MemberState = "idle";
  /** The reason of the last failure to connect, or what is wrong with the Secret. It has no values. */
  problem: string | undefined;
  /** The cluster's ID when it was last connected, if the credentials may read that. */
  id: string | undefined;
  /** The server's host and port. */
  host: string | undefined;
  /** When the present state of `connecting` began. */
  connectingSince = 0;
  /** Attempts to connect that await their response, also while the cluster is `unreachable`. */
  attempts = 0;
  readonly #host: MemberHost;
  readonly #holders = new Set<() => void>();
  #dataDigest: string | undefined;
  #isChecked = false;
  /** A config that no connection has used yet. */
  #config: ClusterConfig | undefined;
  #cluster: Cluster | undefined;
  #ending: AbortController | undefined;
  #decided = deferred();

  constructor(secret: Entry, host: MemberHost) {
    this.name = secret.key;
    this.secret = secret;
    this.#host = host;
    this.waits = new Waits(host.clock);
  }

  get labels(): Labels {
    return this.secret.labels ?? {};
  }

  get connected(): Cluster | undefined {
    return this.state === "connected" ? this.#cluster : undefined;
  }

  /** Resolves when it is no longer `connecting`. */
  get decided(): Promise<void> {
    return this.#decided.promise;
  }

  /** Its requests fail at once unless the cluster is connected or connecting. */
  get client(): ApiClient {
    if (this.state === "connected" || this.state === "connecting") return this.#cluster!.client;
    const { clock, logger } = this.#host;
    const text = this.unavailability().message;
    const fail = (): Promise<never> =>
      Promise.reject(
        actionFailed({ verb: "get", target: "/" }, { code: 0, reason: "Unreachable", text }),
      );
    const transport = { request: fail, stream: fail, upgrade: fail, closeIdleConnections: ignore };
    return Cluster.over(transport, { clock, logger }).client;
  }

  /** Such as `is unreachable (Timeout)`. */
  get trouble(): string {
    if (this.state === "invalid") return "has an invalid Secret";
    if (this.state === "unreachable") return `is unreachable (${this.problem})`;
    return this.state === "removed" ? "has been removed" : "is being connected";
  }

  unavailability(): ExpectedWaitError {
    const reason = this.state === "invalid" ? "ClusterInvalid" : "ClusterUnreachable";
    const retryAfterMs =
      this.state === "invalid" || this.state === "unreachable" ? remindAfterMs : 1_000;
    return new ExpectedWaitError(`The cluster ${this.name} ${this.trouble}`, {
      reason,
      retryAfterMs,
    });
  }

  /** It stays connected until the last holder has called the result. Each is told when its state or its Secret changes. */
  hold(onChange: () => void): () => void {
    this.check();
    if (this.state === "idle") this.#start();
    this.#holders.add(onChange);
    return () => {
      if (!this.#holders.delete(onChange) || this.#holders.size > 0) return;
      if (this.#ending !== undefined) this.#end("idle");
    };
  }

  /** Reads the Secret, unless that has been done since it last changed. */
  check(): void {
    if (this.#isChecked || this.state === "removed") return;
    this.#isChecked = true;
    const dataDigest = digest(this.#data);
    if (dataDigest === this.#dataDigest) return this.#tell();
    this.#dataDigest = dataDigest;
    try {
      this.#config = this.#host.load(this.#data, this);
    } catch (error) {
      this.problem = messageOf(error);
      this.#end("invalid");
      return this.reportInvalid();
    }
    this.host = this.#config.server.host;
    this.problem = undefined;
    // The holders hear of new credentials only when the attempt with them has ended.
    if (this.#holders.size > 0) this.#start();
    else this.state = "idle";
  }

  reportInvalid(): void {
    if (this.state === "invalid")
      this.#host.report(this, {
        reason: "ClusterInvalid",
        message: `This cluster cannot be used: ${this.problem}`,
      });
  }

  /** Call `check` soon after. */
  update(secret: Entry): void {
    this.secret = secret;
    this.#isChecked = false;
  }

  remove(): void {
    this.#end("removed");
  }

  get #data(): SecretData {
    return (this.secret.read() as { data?: SecretData }).data ?? {};
  }

  #start(): void {
    if (this.state !== "connecting") this.#decided = deferred();
    this.state = "connecting";
    this.connectingSince = this.#host.clock.now();
    this.#ending?.abort();
    this.#ending = sharedAbortController();
    const { signal } = this.#ending;
    try {
      this.#replaceCluster();
    } catch (error) {
      this.problem = messageOf(error);
      this.#end("invalid");
      return this.reportInvalid();
    }
    void this.#run(signal);
  }

  #end(state: "idle" | "invalid" | "removed"): void {
    this.state = state;
    this.#ending?.abort();
    this.#ending = undefined;
    this.#closeCluster();
    this.#decided.resolve();
    this.#tell();
  }

  #closeCluster(): void {
    this.#cluster?.connection.close(this.unavailability());
    this.#cluster = undefined;
  }

  /** To close it ends all requests and caches at once, so that nothing waits for a server that has gone. */
  #replaceCluster(): void {
    const { load, open } = this.#host;
    this.#closeCluster();
    this.#cluster = open(this.#config ?? load(this.#data, this), this);
    this.#config = undefined;
  }

  async #run(signal: AbortSignal): Promise<void> {
    const { clock } = this.#host;
    for (let failures = 1; !signal.aborted; failures++) {
      const cluster = this.#cluster!;
      let error: unknown;
      try {
        const id = await this.#attempt(cluster, signal);
        if (signal.aborted) return;
        this.#noteConnected(id);
        const connectedAt = clock.now();
        error = await untilUnreachable(cluster, signal);
        // A server may let us connect and then fail each probe. Each round relists its caches.
        if (clock.now() - connectedAt >= steadyAfterMs) failures = 1;
      } catch (thrown) {
        error = thrown;
      }
      // The Secret may have changed for the worse in this very moment.
      this.check();
      if (signal.aborted) return;
      this.#noteUnreachable(error);
      await sleep(backoffDelay(failures, reconnecting), { clock, signal });
    }
  }

  async #attempt(cluster: Cluster, signal: AbortSignal): Promise<string | undefined> {
    this.attempts += 1;
    try {
      const identifying = this.#host.inTurn(() => identify(cluster, signal));
      return await unlessAborted(identifying, signal);
    } finally {
      this.attempts -= 1;
    }
  }

  #noteConnected(id: string | undefined): void {
    const { logger, report } = this.#host;
    const message =
      "This Secret now leads to a different cluster. Nothing is deleted in the earlier one";
    if (id !== undefined && id !== (this.id ?? id))
      report(this, { reason: "ClusterChanged", message });
    logger[this.state === "unreachable" ? "info" : "debug"](
      { cluster: this.name },
      "The cluster is connected",
    );
    this.id = id;
    this.problem = undefined;
    this.state = "connected";
    this.#decided.resolve();
    this.#tell();
  }

  #noteUnreachable(error: unknown): void {
    this.problem = isApiError(error) ? error.reason : "Unknown";
    if (this.state === "unreachable") return;
    this.#host.logger.warn(
      { cluster: this.name },
      `The cluster is unreachable. ${messageOf(error)}`,
    );
    this.state = "unreachable";
    this.#replaceCluster();
    this.#decided.resolve();
    this.#tell();
  }

  #tell(): void {
    for (const onChange of this.#holders) onChange();
  }
}

/** It goes over the probe's connection, so that an idle cluster needs no other. */
function identify({ client }: Cluster, signal: AbortSignal): Promise<string | undefined> {
  return clusterIdOf(client.with({ lane: "probe" }), { signal, timeoutMs: probeTimeoutMs }).catch(
    (error: unknown) => {
      if (!isApiError(error, "Forbidden")) throw error;
      return undefined;
    },
  );
}
