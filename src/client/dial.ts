import type { ClientRequest } from "node:http";
import { connect as connectTcp, type OnReadOpts, type Socket } from "node:net";
import { connect as connectTls, type ConnectionOptions } from "node:tls";
import { systemClock } from "../base/index.ts";
import { Batcher } from "./batcher.ts";
import { ReadBuffer } from "./read-buffer.ts";

export interface Destination {
  readonly host: string;
  readonly port: number;
  /** Without it, the connection is plain TCP. */
  readonly security: ConnectionOptions | undefined;
}

/** What a request asks of a connection that is made for it. */
export interface Wishes {
  /** A request that ends before it has a socket must not leave one talking to a proxy. */
  readonly abandoned: AbortSignal | undefined;
  /** Whether what is read may wait for more. Only for a request with a connection of its own. */
  readonly mayWait: (() => boolean) | undefined;
}

export interface Caller extends Wishes {
  readonly request: ClientRequest;
}

/** Gives a socket that is connected, or on its way there. */
export type Dial = (destination: Destination, caller: Caller) => Socket | Promise<Socket>;

export function dialDirectly({ host, port, security }: Destination, caller: Caller): Socket {
  const { request, mayWait } = caller;
  const reads = new ReadBuffer();
  const batcher = new Batcher({
    // Real time: a test that holds its clock still must get its changes all the same.
    clock: systemClock,
    mayWait: () => mayWait !== undefined && reads.isReused && mayWait(),
    deliver(bytes) {
      // Bytes that no request waits for would be missing from the next answer, or be taken for it.
      if (!socket.emit("data", bytes)) socket.destroy();
    },
  });
  const onread: OnReadOpts = {
    buffer: reads.next,
    callback: (size, buffer) => (batcher.push((buffer as Buffer).subarray(0, size)), true),
  };
  request.once("response", (response) => response.once("data", reads.sawBody));
  const address = { host, port, onread };
  const socket: Socket = security ? connectTls({ ...security, ...address }) : connectTcp(address);
  // Before Node's own listeners, which take the parser away.
  for (const ending of ["end", "error"]) socket.prependListener(ending, batcher.flush);
  return socket.on("close", batcher.discard);
}
