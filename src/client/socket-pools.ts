import { isIP } from "node:net";
import { checkServerIdentity, createSecureContext, type ConnectionOptions } from "node:tls";
import type { Clock } from "../base/index.ts";
import { hostOf, type Tls } from "../config/index.ts";
import { dialDirectly, type Dial } from "./dial.ts";
import { SocketPool } from "./socket-pool.ts";

/**
 * `shared` carries ordinary requests. `urgent` has sockets of its own, so that a Lease renewal
 * waits for nothing. Each `watch` opens a new connection, as a kept one might be dead unnoticed.
 */
export type Lane = "shared" | "urgent" | "watch";

/** The connections to one server, made with the current certificates. */
export class SocketPools {
  readonly #server: URL;
  readonly #dial: Dial;
  readonly #clock: Clock;
  readonly #pools = new Map<Lane, SocketPool>();
  #tls: Tls | undefined;
  #security: ConnectionOptions | undefined;

  constructor(server: URL, { proxy, clock }: { proxy: Dial | undefined; clock: Clock }) {
    this.#server = server;
    this.#dial = proxy ?? dialDirectly;
    this.#clock = clock;
  }

  poolFor(lane: Lane, tls: Tls): SocketPool {
    if (tls !== this.#tls) this.#useCertificates(tls);
    let pool = this.#pools.get(lane);
    if (pool === undefined) {
      const security = this.#security;
      const port = Number(this.#server.port) || (security ? 443 : 80);
      pool = new SocketPool({
        destination: { host: hostOf(this.#server), port, security },
        dial: this.#dial,
        clock: this.#clock,
        keepAlive: lane !== "watch",
      });
      this.#pools.set(lane, pool);
    }
    return pool;
  }

  /** When one connection has gone silent, the idle ones are suspect too. */
  dropIdleSockets(): void {
    for (const pool of this.#pools.values()) pool.retire();
    this.#pools.clear();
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
