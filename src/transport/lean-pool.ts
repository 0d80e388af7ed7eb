import { Agent, type ClientRequest } from "node:http";
import type { Socket } from "node:net";
import { ignore, type Clock } from "../base/index.ts";
import type { Destination, DialOptions } from "./dial.ts";
import {
  closeOnData,
  resumingDial,
  type SocketPool,
  type SocketPoolOptions,
} from "./socket-pool.ts";

interface PooledSocket {
  readonly socket: Socket;
  /** The request that has the socket, if any. */
  request: ClientRequest | undefined;
  idleSince: number;
}

/**
 * Does the work of `NodeAgentPool` for less CPU. Node's agent serves any number of destinations,
 * and works out for each request which one it means. This has only one.
 */
export class LeanPool extends Agent implements SocketPool {
  /** These two are read by Node. */
  declare protocol: string;
  declare keepAlive: boolean;
  readonly destination: Destination;
  readonly #clock: Clock;
  readonly #dial: ReturnType<typeof resumingDial>;
  /** The one that was used last is at the end. */
  #idle: PooledSocket[] = [];
  #isRetired = false;

  constructor(options: SocketPoolOptions) {
    super();
    this.protocol = options.destination.security ? "https:" : "http:";
    this.keepAlive = options.keepAlive;
    this.destination = options.destination;
    this.#clock = options.clock;
    this.#dial = resumingDial(options);
  }

  get hasIdleSocket(): boolean {
    return this.#idle.length > 0;
  }

  /** Node calls this for each request, with the request's options. */
  addRequest(request: ClientRequest, options: DialOptions): void {
    let pooled = this.#idle.pop();
    while (pooled !== undefined && !pooled.socket.writable) pooled = this.#idle.pop();
    if (pooled === undefined) return this.#connect(request, options);
    pooled.request = request;
    request.reusedSocket = true;
    request.onSocket(pooled.socket.off("data", closeOnData).ref());
  }

  /** A mock such as nock calls this for a request that it lets pass. */
  override createConnection(): Socket {
    const abandoning = new AbortController();
    const dialled = this.#dial({ abandoned: abandoning.signal });
    if (!(dialled instanceof Promise)) return dialled;
    dialled.then((socket) => socket.destroy(), ignore);
    abandoning.abort();
    throw new Error(
      "An HTTP mock cannot pass a request on through a proxy. Mock the request, or unset the proxy",
    );
  }

  closeIdleSince(time: number): void {
    while (this.#idle.length > 0 && this.#idle[0]!.idleSince <= time) {
      this.#idle.shift()?.socket.destroy();
    }
  }

  retire(): void {
    this.#isRetired = true;
    this.closeIdleSince(Infinity);
  }

  #connect(request: ClientRequest, options: DialOptions): void {
    const adopt = (socket: Socket): void => {
      const pooled: PooledSocket = { socket, request, idleSince: 0 };
      this.#follow(pooled);
      request.onSocket(socket);
    };
    const dialled = this.#dial(options);
    if (dialled instanceof Promise) dialled.then(adopt, (error) => request.emit("error", error));
    else adopt(dialled);
  }

  #follow(pooled: PooledSocket): void {
    pooled.socket.on("free", () => this.#release(pooled));
    pooled.socket.on("close", () => (this.#idle = this.#idle.filter((other) => other !== pooled)));
  }

  #release(pooled: PooledSocket): void {
    const { socket, request } = pooled;
    pooled.request = undefined;
    // A request that was ended before it got its socket gives that back too, perhaps unconnected.
    const isUsable = this.keepAlive && request?.socket === socket;
    if (this.#isRetired || !isUsable) return void socket.destroy();
    // Node's link to the last request would keep that and its response in memory.
    (socket as { _httpMessage?: unknown })._httpMessage = null;
    pooled.idleSince = this.#clock.now();
    this.#idle.push(pooled);
    socket.on("data", closeOnData).unref();
  }
}
