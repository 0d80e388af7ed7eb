import type { ClientRequest } from "node:http";
import { connect as connectTcp, type OnReadOpts, type Socket } from "node:net";
import { connect as connectTls, type ConnectionOptions } from "node:tls";
import { ReadBuffer } from "./read-buffer.ts";

export interface Destination {
  readonly host: string;
  readonly port: number;
  /** Without it, the connection is plain TCP. */
  readonly security: ConnectionOptions | undefined;
}

/** The request that a connection is made for. */
export interface Caller {
  readonly request: ClientRequest;
  /** A request that ends before it has a socket must not leave one talking to a proxy. */
  readonly abandoned: AbortSignal | undefined;
}

/** Gives a socket that is connected, or on its way there. */
export type Dial = (destination: Destination, caller: Caller) => Socket | Promise<Socket>;

export function dialDirectly({ host, port, security }: Destination, { request }: Caller): Socket {
  const reads = new ReadBuffer();
  const onread: OnReadOpts = {
    buffer: reads.next,
    callback(size, buffer) {
      // Bytes that no request waits for would be missing from the next answer, or be taken for it.
      if (!socket.emit("data", buffer.subarray(0, size))) socket.destroy();
      return true;
    },
  };
  request.once("response", (response) => response.once("data", reads.sawBody));
  const address = { host, port, onread };
  const socket = security ? connectTls({ ...security, ...address }) : connectTcp(address);
  return socket;
}
