import { isIP } from "node:net";
import {
  checkServerIdentity,
  createSecureContext,
  type ConnectionOptions,
  type SecureContextOptions,
} from "node:tls";
import type { Clock } from "../base/index.ts";
import { hostOf, type Tls } from "../config/index.ts";
import { dialDirectly, type Dial } from "./dial.ts";
import { Exchange, type ExchangeOptions } from "./exchange.ts";
import { RequestLimiter, type RateLimit } from "./request-limiter.ts";
import type { SocketPool, SocketPoolClass } from "./socket-pool.ts";
import type {
  BodySink,
  Lane,
  Transport,
  TransportRequest,
  TransportResponse,
} from "./transport.ts";

interface HttpTransportOptions {
  readonly clock: Clock;
  readonly proxy: Dial | undefined;
  readonly rateLimit: RateLimit | undefined;
  readonly Pool: SocketPoolClass;
}

/** Load balancers drop idle connections without a word, typically after a minute or more. */
export const maxIdleMs = 30_000;
const sweepEveryMs = 5_000;

/** HTTP/1.1 through Node's own parser, on connections made with each request's certificates. */
export class HttpTransport implements Transport {
  readonly #server: URL;
  readonly #options: HttpTransportOptions;
  readonly #limiter: RequestLimiter;
  readonly #pools = new Map<Lane, SocketPool>();
  #tls: Tls | undefined;
  #security: ConnectionOptions | undefined;
  #sweeping: NodeJS.Timeout | undefined;

  constructor(server: URL, options: HttpTransportOptions) {
    this.#server = server;
    this.#options = options;
    this.#limiter = new RequestLimiter({
      ...options,
      hasIdleSocket: () => this.#pools.get("shared")?.hasIdleSocket ?? false,
    });
  }

  request(request: TransportRequest): Promise<TransportResponse> {
    return this.#exchange(request, {});
  }

  stream(request: TransportRequest, sink: BodySink): Promise<TransportResponse> {
    return this.#exchange(request, { sink });
  }

  upgrade(request: TransportRequest): Promise<TransportResponse> {
    return this.#exchange(request, { isUpgrade: true });
  }

  closeIdleConnections({ except }: { readonly except?: Lane } = {}): void {
    for (const [lane, pool] of this.#pools) {
      if (lane === except) continue;
      pool.retire();
      this.#pools.delete(lane);
    }
    if (this.#pools.size > 0) return;
    clearInterval(this.#sweeping);
    this.#sweeping = undefined;
  }

  #exchange(
    request: TransportRequest,
    { sink, isUpgrade }: Pick<ExchangeOptions, "sink" | "isUpgrade">,
  ): Promise<TransportResponse> {
    const { clock, proxy } = this.#options;
    const pool = (): SocketPool => this.#poolFor(request);
    const isProxied = proxy !== undefined;
    const exchange = new Exchange(request, { clock, isProxied, pool, sink, isUpgrade });
    this.#limiter.start(exchange, request);
    return exchange.response;
  }

  #poolFor({ lane, tls }: TransportRequest): SocketPool {
    if (tls !== this.#tls) this.#useCertificates(tls);
    // A timer of Node's, since one of the clock's would keep the process alive.
    this.#sweeping ??= setInterval(this.#sweep, sweepEveryMs).unref();
    this.#sweep();
    let pool = this.#pools.get(lane);
    if (pool === undefined) {
      const { clock, proxy: dial = dialDirectly, Pool } = this.#options;
      const security = this.#security;
      const port = Number(this.#server.port) || (security ? 443 : 80);
      const destination = { host: hostOf(this.#server), port, security };
      pool = new Pool({ destination, dial, clock, keepAlive: lane !== "dedicated" });
      this.#pools.set(lane, pool);
    }
    return pool;
  }

  readonly #sweep = (): void => {
    const oldest = this.#options.clock.now() - maxIdleMs;
    for (const pool of this.#pools.values()) pool.closeIdleSince(oldest);
  };

  #useCertificates(tls: Tls): void {
    const { ca, cert, key, serverName, isInsecure } = tls;
    const expectedName = serverName ?? hostOf(this.#server);
    if (this.#server.protocol === "https:") {
      this.#security = {
        // As in Go, a certificate authority may be an intermediate one, without its root.
        secureContext: createSecureContext({
          ca,
          cert,
          key,
          allowPartialTrustChain: true,
        } as SecureContextOptions),
        rejectUnauthorized: !isInsecure,
        servername: isIP(expectedName) ? "" : expectedName,
        checkServerIdentity: (_host, peer) => checkServerIdentity(expectedName, peer),
      };
    }
    this.#tls = tls;
    this.closeIdleConnections();
  }
}
