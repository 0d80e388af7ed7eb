import { defaultLogger, systemClock, type Clock, type Logger, type Random } from "../base/index.ts";
import { InformerPool, View, type Selection, type ViewOptions } from "../cache/index.ts";
import {
  ApiClient,
  apiClientOf,
  Connection,
  Discovery,
  type Client,
  type ClientHome,
  type ConnectionOptions,
} from "../client/index.ts";
import { cachedCredentials, type ClusterConfig } from "../config/index.ts";
import { Flow, type Transport } from "../transport/index.ts";

/** What a cluster needs beside its transport. */
export interface ClusterOptions extends Partial<Omit<ConnectionOptions, "transport">> {
  /** Default: no credentials, for a transport that needs none. */
  readonly config?: ClusterConfig;
}

/** Whether the last request got a response, of any status. It is `unknown` before the first. */
type ClusterHealth = "unknown" | "connected" | "unreachable";

/** One connection to an API server, with the discovery and the informers that all its users share. */
export class Cluster implements ClientHome {
  /** Nothing is sent until the first request. */
  static over(transport: Transport, options: ClusterOptions = {}): Cluster {
    const { clock = systemClock, random = Math.random, config = anonymousConfig(clock) } = options;
    // The server sends a bookmark about once a minute, even when nothing changes.
    const { timeoutMs = 30_000, watchIdleMs = 70_000 } = options;
    const { userAgent = "keelson", logger = defaultLogger() } = options;
    const settings = { transport, clock, random, logger, timeoutMs, watchIdleMs, userAgent };
    return new Cluster(new Connection(config, { ...options, ...settings }));
  }

  /** The server's host and port. */
  readonly name: string;
  readonly connection: Connection;
  readonly discovery: Discovery;
  /** The client that `connect` returns. It has no scope of its own, and only it can close. */
  readonly client: ApiClient;
  /** As a scope's `writes`, it lets cached reads see that scope's writes before the watch does. */
  readonly informers: InformerPool;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  readonly closed: AbortSignal;

  private constructor(connection: Connection) {
    this.name = connection.config.server.host;
    this.connection = connection;
    this.clock = connection.clock;
    this.random = connection.random;
    this.logger = connection.logger;
    this.closed = connection.closed;
    this.discovery = new Discovery(connection);
    this.client = new ApiClient(this);
    // An informer outlives its first user, and so must not have that user's scope.
    this.informers = new InformerPool(this.client.with({ flow: new Flow() }));
  }

  get health(): ClusterHealth {
    const code = this.connection.lastCode;
    return code === undefined ? "unknown" : code === 0 ? "unreachable" : "connected";
  }

  /** A live copy of the selected objects. Nothing is sent until it is started. */
  view(selection: Selection, options: Pick<ViewOptions, "logger" | "listener" | "project">): View {
    const { informers, clock, closed } = this;
    return new View(selection, { informers, clock, closed, ...options });
  }
}

function anonymousConfig(clock: Clock): ClusterConfig {
  const credentials = cachedCredentials(async () => ({ headers: {}, tls: {} }), clock);
  return { server: new URL("https://cluster.invalid"), namespace: "default", credentials };
}

/** The cluster behind any client, whatever its scope. */
export function clusterOf(client: Client): Cluster {
  return apiClientOf(client).home as Cluster;
}
