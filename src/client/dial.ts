import type { ClientRequest } from "node:http";
import { connect as connectTcp, type OnReadOpts, type Socket } from "node:net";
import { connect as connectTls, type ConnectionOptions } from "node:tls";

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

const slabBytes = 32 * 1024;
const minReadBytes = 2 * 1024;

export function dialDirectly({ host, port, security }: Destination): Socket {
  const onread = slabReader((piece) => {
    // Bytes that no request waits for would be missing from the next answer, or be taken for it.
    if (!socket.emit("data", piece)) socket.destroy();
  });
  const address = { host, port, onread };
  const socket = security ? connectTls({ ...security, ...address }) : connectTcp(address);
  return socket;
}

/**
 * Node allocates memory for each read, which is a tenth of what a watch event costs. Here reads
 * follow each other in a slab. No byte of it is written twice, so a piece may be kept.
 */
function slabReader(onPiece: (piece: Buffer) => void): OnReadOpts {
  let room = Buffer.allocUnsafeSlow(slabBytes);
  return {
    buffer: () => room,
    callback(size) {
      const piece = room.subarray(0, size);
      room =
        room.length - size < minReadBytes ? Buffer.allocUnsafeSlow(slabBytes) : room.subarray(size);
      onPiece(piece);
      return true;
    },
  };
}
