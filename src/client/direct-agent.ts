import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import type { OnReadOpts, Socket } from "node:net";
import type { AgentFactory } from "./proxy-agent.ts";

const slabBytes = 32 * 1024;
const minReadBytes = 2 * 1024;

/** A documented method of an agent, which Node's types leave out. */
interface Connecting {
  createConnection(options: object, ...rest: unknown[]): Socket;
}

/** Agents that reach the server without a proxy. */
export function directAgent(server: URL): AgentFactory {
  return (options) => {
    const agent = server.protocol === "https:" ? new HttpsAgent(options) : new HttpAgent(options);
    const connecting = agent as unknown as Connecting;
    const connect = connecting.createConnection.bind(agent);
    connecting.createConnection = (target, ...rest) => {
      const onread = slabReader((piece) => socket.emit("data", piece));
      const socket = connect({ ...target, onread }, ...rest);
      return socket;
    };
    return agent;
  };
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
