import type { Clock, Logger } from "../base/index.ts";
import { InformerPool, View, type Selection, type ViewOptions } from "../cache/index.ts";
import {
  ApiClient,
  apiClientOf,
  Discovery,
  type Client,
  type ClientHome,
  type Connection,
} from "../client/index.ts";
import { Flow } from "../transport/index.ts";

/** One connection to an API server, with the discovery and the informers that all its users share. */
export class Cluster implements ClientHome {
  readonly connection: Connection;
  readonly discovery: Discovery;
  /** The client that `connect` returns. It has no scope of its own, and only it can close. */
  readonly client: ApiClient;
  /** As a scope's `writes`, it lets cached reads see that scope's writes before the watch does. */
  readonly informers: InformerPool;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly closed: AbortSignal;

  constructor(connection: Connection) {
    this.connection = connection;
    this.clock = connection.clock;
    this.logger = connection.logger;
    this.closed = connection.closed;
    this.discovery = new Discovery(connection);
    this.client = new ApiClient(this);
    // An informer outlives its first user, and so must not have that user's scope.
    this.informers = new InformerPool(this.client.with({ flow: new Flow() }));
  }

  /** A live copy of the selected objects. Nothing is sent until it is started. */
  view(selection: Selection, options: Pick<ViewOptions, "logger" | "listener" | "project">): View {
    const { informers, clock, closed } = this;
    return new View(selection, { informers, clock, closed, ...options });
  }
}

/** The cluster behind any client, whatever its scope. */
export function clusterOf(client: Client): Cluster {
  return apiClientOf(client).home as Cluster;
}
