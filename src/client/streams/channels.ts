import { randomBytes } from "node:crypto";
import type { Duplex, Writable } from "node:stream";
import * as dependencies from "#dependencies";
import { callAll, onAbort, type Clock, type Signal, type Timer } from "../../base/index.ts";
import type { TransportResponse } from "../../transport/index.ts";
import { actionFailed } from "../api-error.ts";
import type { ApiRequest } from "../api-request.ts";
import { badResponse } from "../connection.ts";

/** The framing of `ws`, without its handshake, which goes through our transport. */
interface Framing {
  Receiver: new (options: { maxPayload: number }) => Writable;
  Sender: new (socket: Duplex) => {
    send(data: Buffer, options: object, done?: (error?: Error | null) => void): void;
    ping(data: Buffer, mask: boolean): void;
    pong(data: Buffer, mask: boolean): void;
    close(code: number, reason: string, mask: boolean, done: () => void): void;
  };
}

export interface StreamAccess {
  readonly send: (request: ApiRequest) => Promise<TransportResponse>;
  /** Those of the client's scope. They end the stream too, and not only its opening. */
  readonly signals: readonly Signal[];
  readonly clock: Clock;
}

interface Listener {
  onMessage(channel: number, data: Buffer): void;
  /** Called once. Without an error, the server has closed the stream in good order. */
  onEnd(error: unknown): void;
}

interface Channels {
  /** Nothing is read before this. */
  listen(listener: Listener): void;
  send(channel: number, data: Uint8Array, done?: (error?: Error | null) => void): void;
  pause(): void;
  resume(): void;
  close(): void;
}

/** As kubectl does, so that a proxy does not take a silent stream for idle. */
const pingEveryMs = 5_000;

/** A WebSocket in Kubernetes' channel protocol, in which the first byte of a message names its channel. */
export async function openChannels(
  request: ApiRequest,
  { protocol, send, signals, clock }: StreamAccess & { protocol: string },
): Promise<Channels> {
  const { Receiver, Sender } = dependencies.webSocket() as Framing;
  const upgrade = {
    connection: "Upgrade",
    upgrade: "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": randomBytes(16).toString("base64"),
    "sec-websocket-protocol": protocol,
  };
  const { socket } = await send({ ...request, upgrade, accept: "*/*", lane: "dedicated" });
  if (socket === undefined)
    throw badResponse(
      request.action,
      "it is not a WebSocket. A proxy may have dropped the Upgrade header",
    );

  const receiver = new Receiver({ maxPayload: 32 * 1024 * 1024 });
  const sender = new Sender(socket);
  let nextPing: Timer | undefined;
  const pingLater = (): void => {
    nextPing = clock.after(pingEveryMs, () => {
      sender.ping(Buffer.of(), true);
      pingLater();
    });
  };
  pingLater();
  const broken = (why: string): Error =>
    actionFailed(request.action, {
      code: 0,
      reason: "Unreachable",
      text: `the stream broke: ${why}`,
    });
  let onEnd: Listener["onEnd"] | undefined;
  const end = (error: unknown): void => {
    const tell = onEnd;
    onEnd = undefined;
    nextPing?.cancel();
    if (error !== undefined) socket.destroy();
    else sender.close(1000, "", true, () => socket.destroy());
    tell?.(error);
  };
  socket.on("error", (error) => end(broken(error.message)));

  return {
    listen(listener) {
      onEnd = (error) => listener.onEnd(error);
      const stops = [request.signal, ...signals].map((signal) =>
        onAbort(signal, () => end(signal?.reason)),
      );
      socket.on("close", () => {
        callAll(stops)();
        receiver.end();
      });
      receiver
        .on(
          "message",
          (data: Buffer) =>
            data.length > 0 && onEnd && listener.onMessage(data[0]!, data.subarray(1)),
        )
        .on("ping", (data: Buffer) => sender.pong(data, true))
        .on("conclude", (code: number) =>
          end(code === 1000 ? undefined : broken(`it was closed with code ${code}`)),
        )
        .on("error", (error) => end(broken(error.message)))
        .on("finish", () => end(broken("the connection was closed")));
      socket
        .on("data", (chunk: Buffer) => receiver.writable && receiver.write(chunk))
        .on("end", () => socket.destroy());
    },
    send: (channel, data, done) =>
      sender.send(
        Buffer.concat([Buffer.of(channel), data]),
        { binary: true, mask: true, fin: true },
        done,
      ),
    pause: () => void socket.pause(),
    resume() {
      if (onEnd !== undefined) socket.resume();
    },
    close: () => end(undefined),
  };
}
