import { Agent as HttpAgent, type AgentOptions } from "node:http";
import { Agent as HttpsAgent, type RequestOptions } from "node:https";
import { isIP } from "node:net";
import { checkServerIdentity, createSecureContext, type ConnectionOptions } from "node:tls";
import type { Tls } from "./identity.ts";
import type { AgentFactory } from "./proxy-agent.ts";
import { hostOf } from "./proxy.ts";

/**
 * `shared` carries ordinary requests. `urgent` has sockets of its own, so that a Lease renewal
 * waits for nothing. Each `watch` opens a new connection, as a kept one might be dead unnoticed.
 */
export type Lane = "shared" | "urgent" | "watch";

/** Load balancers drop idle connections without a word, typically after a minute or more. */
const idleSocketMs = 30_000;

/** The kept-alive connections to one server, made with the current certificates. */
export class SocketPools {
  readonly #server: URL;
  readonly #createAgent: AgentFactory;
  readonly #agents = new Map<Lane, HttpAgent>();
  #tls: Tls | undefined;
  #options: RequestOptions & ConnectionOptions = {};

  constructor(server: URL, proxy: AgentFactory | undefined) {
    this.#server = server;
    const Direct = server.protocol === "https:" ? HttpsAgent : HttpAgent;
    this.#createAgent = proxy ?? ((options) => new Direct(options));
  }

  /** What a request needs to get a socket. */
  optionsFor(lane: Lane, tls: Tls): RequestOptions {
    if (tls !== this.#tls) this.#useCertificates(tls);
    let agent = this.#agents.get(lane);
    if (agent === undefined) {
      const options: AgentOptions =
        lane === "watch" ? {} : { keepAlive: true, timeout: idleSocketMs };
      agent = this.#createAgent(options);
      this.#agents.set(lane, agent);
    }
    return { ...this.#options, agent };
  }

  /** When one connection has gone silent, the idle ones are suspect too. */
  dropIdleSockets(): void {
    for (const agent of this.#agents.values()) {
      // Requests in progress finish on their sockets, which are then closed.
      agent.maxFreeSockets = 0;
      for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
    }
    this.#agents.clear();
  }

  #useCertificates(tls: Tls): void {
    const { ca, cert, key, serverName, isInsecure } = tls;
    const { protocol, port } = this.#server;
    const host = hostOf(this.#server);
    const expectedName = serverName ?? host;
    this.#options = {
      protocol,
      defaultPort: protocol === "https:" ? 443 : 80,
      host,
      port: Number(port) || (protocol === "https:" ? 443 : 80),
      ...(protocol === "https:" && {
        secureContext: createSecureContext({ ca, cert, key }),
        rejectUnauthorized: !isInsecure,
        servername: isIP(expectedName) ? "" : expectedName,
        checkServerIdentity: (_host, peer) => checkServerIdentity(expectedName, peer),
      }),
    };
    this.#tls = tls;
    this.dropIdleSockets();
  }
}
