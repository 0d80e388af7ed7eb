import { Agent, type ClientRequestArgs } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Clock } from "../base/index.ts";
import type { Destination, Dial, DialOptions } from "./dial.ts";

export interface SocketPoolOptions {
  readonly destination: Destination;
  readonly dial: Dial;
  readonly clock: Clock;
  /** Without it, each request has a connection of its own. */
  readonly keepAlive: boolean;
}

/** The connections to one destination, in the form that Node takes as a request's `agent`. */
export interface SocketPool {
  readonly protocol: string;
  readonly destination: Destination;
  readonly hasIdleSocket: boolean;
  /** Closes the sockets that have been idle since this time on the clock, or longer. */
  closeIdleSince(time: number): void;
  /** Closes the idle sockets now, and the others when their requests have ended. */
  retire(): void;
}

export type SocketPoolClass = new (options: SocketPoolOptions) => SocketPool;

/** Makes one pool's connections. Each resumes the last TLS session, which saves a full handshake. */
export function resumingDial({ destination, dial, keepAlive }: SocketPoolOptions) {
  let session: Buffer | undefined;
  const prepare = (socket: Socket): Socket =>
    socket
      .setNoDelay(true)
      // Probes also keep a quiet watch open through NAT and through load balancers that count packets.
      .setKeepAlive(true, keepAlive ? 1_000 : 15_000)
      // A request hears of its socket's error by itself, and an idle socket only closes.
      .on("error", () => (session = undefined))
      .on("session", (issued: Buffer) => (session = issued));
  return (options: DialOptions): Socket | Promise<Socket> => {
    const security = destination.security && { session, ...destination.security };
    const dialled = dial({ ...destination, security }, options);
    return dialled instanceof Promise ? dialled.then(prepare) : prepare(dialled);
  };
}

/** Node's own agent, with our way of connecting. */
export class NodeAgentPool extends Agent implements SocketPool {
  declare protocol: string;
  readonly destination: Destination;
  readonly #clock: Clock;
  readonly #dial: ReturnType<typeof resumingDial>;
  readonly #idleSince = new WeakMap<Duplex, number>();
  #isRetired = false;

  constructor(options: SocketPoolOptions) {
    super({ keepAlive: options.keepAlive });
    this.protocol = options.destination.security ? "https:" : "http:";
    this.destination = options.destination;
    this.#clock = options.clock;
    this.#dial = resumingDial(options);
  }

  get hasIdleSocket(): boolean {
    return Object.keys(this.freeSockets).length > 0;
  }

  override createConnection(
    options: ClientRequestArgs,
    done: (error: Error | null, socket: Duplex) => void,
  ): Duplex | undefined {
    const dialled = this.#dial(options as DialOptions);
    if (!(dialled instanceof Promise)) return dialled;
    dialled.then((socket) => done(null, socket), done as (error: Error) => void);
    return undefined;
  }

  override keepSocketAlive(socket: Duplex): boolean {
    super.keepSocketAlive(socket.on("data", closeOnData));
    this.#idleSince.set(socket, this.#clock.now());
    // A request that was ended before it got its socket gives that back too, perhaps unconnected.
    return !this.#isRetired && (socket as Socket).bytesRead > 0;
  }

  override reuseSocket(socket: Duplex, request: Parameters<Agent["reuseSocket"]>[1]): void {
    super.reuseSocket(socket.off("data", closeOnData), request);
  }

  closeIdleSince(time: number): void {
    for (const socket of Object.values(this.freeSockets).flat()) {
      if (socket && this.#idleSince.get(socket)! <= time) socket.destroy();
    }
  }

  retire(): void {
    this.#isRetired = true;
    this.closeIdleSince(Infinity);
  }
}

/** Bytes on an idle connection belong to no request, and would be taken for the next response. */
export function closeOnData(this: Duplex): void {
  this.destroy();
}
