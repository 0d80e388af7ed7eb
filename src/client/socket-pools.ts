import type { Agent as HttpAgent } from "node:http";
import type { RequestOptions } from "node:https";
import { isIP } from "node:net";
import { checkServerIdentity, createSecureContext, type ConnectionOptions } from "node:tls";
import { directAgent } from "./direct-agent.ts";
import type { Tls } from "./identity.ts";
import type { AgentFactory } from "./proxy-agent.ts";
import { hostOf } from "./proxy.ts";

/**
 * `shared` carries ordinary requests. `urgent` has sockets of its own, so that a Lease renewal
 * waits for nothing. Each `watch` opens a new connection, as a kept one might be dead unnoticed.
 */
export type Lane = "shared" | "urgent" | "watch";

/** What a request needs to get a socket. */
export type Route = RequestOptions & { readonly agent: HttpAgent };

/** Load balancers drop idle connections without a word, typically after a minute or more. */
const idleSocketMs = 30_000;

/** The kept-alive connections to one server, made with the current certificates. */
export class SocketPools {
  readonly #server: URL;
  readonly #createAgent: AgentFactory;
  readonly #routes = new Map<Lane, Route>();
  #tls: Tls | undefined;
  #security: ConnectionOptions = {};

  constructor(server: URL, proxy: AgentFactory | undefined) {
    this.#server = server;
    this.#createAgent = proxy ?? directAgent(server);
  }

  routeFor(lane: Lane, tls: Tls): Route {
    if (tls !== this.#tls) this.#useCertificates(tls);
    let route = this.#routes.get(lane);
    if (route === undefined) {
      const { protocol, port } = this.#server;
      const defaultPort = protocol === "https:" ? 443 : 80;
      const keeping = lane === "watch" ? {} : { keepAlive: true, timeout: idleSocketMs };
      const agent = this.#createAgent(keeping);
      const address = { protocol, host: hostOf(this.#server), port: Number(port) || defaultPort };
      route = { agent, defaultPort, ...address, ...this.#security };
      this.#routes.set(lane, route);
    }
    return route;
  }

  /** When one connection has gone silent, the idle ones are suspect too. */
  dropIdleSockets(): void {
    for (const { agent } of this.#routes.values()) {
      // Requests in progress finish on their sockets, which are then closed.
      agent.maxFreeSockets = 0;
      for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
    }
    this.#routes.clear();
  }

  #useCertificates(tls: Tls): void {
    const { ca, cert, key, serverName, isInsecure } = tls;
    const expectedName = serverName ?? hostOf(this.#server);
    if (this.#server.protocol === "https:") {
      this.#security = {
        secureContext: createSecureContext({ ca, cert, key }),
        rejectUnauthorized: !isInsecure,
        servername: isIP(expectedName) ? "" : expectedName,
        checkServerIdentity: (_host, peer) => checkServerIdentity(expectedName, peer),
      };
    }
    this.#tls = tls;
    this.dropIdleSockets();
  }
}
