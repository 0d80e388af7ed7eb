import { connect as connectTcp, type OnReadOpts, type Socket } from "node:net";
import { connect as connectTls, type ConnectionOptions } from "node:tls";
import type { ReadBuffer } from "./read-buffer.ts";

export interface Destination {
  readonly host: string;
  readonly port: number;
  /** Without it, the connection is plain TCP. */
  readonly security: ConnectionOptions | undefined;
}

export interface DialOptions {
  /** Fires if the request ends before it has a socket, which must then stop talking to a proxy. */
  readonly abandoned: AbortSignal | undefined;
  /** For a socket that will serve this request alone. A dial is free to ignore it. */
  readonly reads?: ReadBuffer | undefined;
}

/** Gives a socket that is connected, or on its way there. */
export type Dial = (destination: Destination, options: DialOptions) => Socket | Promise<Socket>;

export function dialDirectly(
  { host, port, security }: Destination,
  { reads }: DialOptions,
): Socket {
  const onread: OnReadOpts | undefined = reads && {
    buffer: reads.next,
    callback: (size, buffer) => {
      socket.emit("data", buffer.subarray(0, size));
      return true;
    },
  };
  const address = { host, port, onread };
  const socket: Socket = security ? connectTls({ ...security, ...address }) : connectTcp(address);
  return socket;
}
