import { connect as connectTcp, type Socket } from "node:net";
import { connect as connectTls, type ConnectionOptions } from "node:tls";

export interface Destination {
  readonly host: string;
  readonly port: number;
  /** Without it, the connection is plain TCP. */
  readonly security: ConnectionOptions | undefined;
}

export interface DialOptions {
  /** Fires if the request ends before it has a socket, which must then stop talking to a proxy. */
  readonly abandoned: AbortSignal | undefined;
}

/** Gives a socket that is connected, or on its way there. */
export type Dial = (destination: Destination, options: DialOptions) => Socket | Promise<Socket>;

export function dialDirectly({ host, port, security }: Destination): Socket {
  return security ? connectTls({ ...security, host, port }) : connectTcp({ host, port });
}
