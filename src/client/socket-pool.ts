import type { ClientRequest } from "node:http";
import type { Socket } from "node:net";
import { ignore, type Clock } from "../base/index.ts";
import type { Caller, Destination, Dial, Wishes } from "./dial.ts";

export interface SocketPoolOptions {
  readonly destination: Destination;
  readonly dial: Dial;
  readonly clock: Clock;
  /** Without it, each request has a connection of its own. */
  readonly keepAlive: boolean;
}

interface Line {
  readonly socket: Socket;
  /** The request that has the socket, if any. */
  user: ClientRequest | undefined;
  idleSince: number;
}

/** Load balancers drop idle connections without a word, typically after a minute or more. */
export const maxIdleMs = 30_000;
const sweepEveryMs = 5_000;
const probeAfterMs = 1_000;

/**
 * The `agent` of requests to one destination. Node's own serves any number of them, and to tell
 * them apart costs it a quarter of a request's CPU. `Admission` bounds the number of sockets.
 */
export class SocketPool {
  /** These two are read by Node. */
  readonly protocol: string;
  readonly keepAlive: boolean;
  readonly destination: Destination;
  readonly #options: SocketPoolOptions;
  /** The one that was used last is at the end. */
  #idle: Line[] = [];
  #session: Buffer | undefined;
  #sweeping: NodeJS.Timeout | undefined;
  #isRetired = false;

  constructor(options: SocketPoolOptions) {
    this.#options = options;
    this.destination = options.destination;
    this.protocol = options.destination.security ? "https:" : "http:";
    this.keepAlive = options.keepAlive;
  }

  /** Node calls this for each request, with the request's options. */
  addRequest(request: ClientRequest, { wishes }: { wishes: Wishes }): void {
    const line = this.#takeIdle();
    if (line === undefined) return this.#dial({ request, ...wishes });
    line.user = request;
    request.reusedSocket = true;
    request.onSocket(line.socket.ref());
  }

  /** Closes the idle sockets now, and the others when their requests have ended. */
  retire(): void {
    this.#isRetired = true;
    clearTimeout(this.#sweeping);
    for (const { socket } of this.#idle.splice(0)) socket.destroy();
  }

  #closeExpired(): void {
    const oldest = this.#options.clock.now() - maxIdleMs;
    while (this.#idle.length > 0 && this.#idle[0]!.idleSince <= oldest) {
      this.#idle.shift()?.socket.destroy();
    }
  }

  /** On a timer of Node's, since the clock's would keep the process alive. */
  readonly #sweep = (): void => {
    this.#closeExpired();
    this.#sweeping = this.#idle.length > 0 ? this.#sweeping?.refresh() : undefined;
  };

  #takeIdle(): Line | undefined {
    this.#closeExpired();
    let line = this.#idle.pop();
    while (line !== undefined && !line.socket.writable) line = this.#idle.pop();
    return line;
  }

  #dial(caller: Caller): void {
    const { host, port, security } = this.destination;
    const resuming = security && { session: this.#session, ...security };
    const dialled = this.#options.dial({ host, port, security: resuming }, caller);
    if (!(dialled instanceof Promise)) return this.#adopt(dialled, caller.request);
    dialled.then(
      (socket) => this.#adopt(socket, caller.request),
      (error: unknown) => caller.request.emit("error", error),
    );
  }

  #adopt(socket: Socket, request: ClientRequest): void {
    const line: Line = { socket, user: request, idleSince: 0 };
    socket.setNoDelay(true).setKeepAlive(this.keepAlive, probeAfterMs);
    // A request hears of its socket's error by itself, and an idle socket only closes.
    socket.on("error", ignore);
    socket.on("session", (session: Buffer) => (this.#session = session));
    socket.on("free", () => this.#release(line));
    socket.on("close", (hadError) => {
      if (hadError) this.#session = undefined;
      this.#idle = this.#idle.filter((other) => other !== line);
    });
    request.onSocket(socket);
  }

  #release(line: Line): void {
    const { socket, user } = line;
    line.user = undefined;
    // A request that was ended before it got its socket gives that back too, perhaps unconnected.
    if (this.#isRetired || !this.keepAlive || user?.socket !== socket) return void socket.destroy();
    // Node's link to the last request would keep that and its answer in memory.
    (socket as { _httpMessage?: unknown })._httpMessage = null;
    line.idleSince = this.#options.clock.now();
    this.#idle.push(line);
    socket.unref();
    this.#sweeping ??= setTimeout(this.#sweep, sweepEveryMs).unref();
  }
}
