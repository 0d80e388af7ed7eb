import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import type { Duplex } from "node:stream";
import * as dependencies from "#dependencies";
import { ignore, messageOf } from "../../base/index.ts";
import { serveSpdyExec, type ExecStreams } from "./spdy.ts";

/** Stands in for the commands that are run in Pods. By default a command prints nothing and exits with 0. */
export type ExecHandler = (call: {
  readonly namespace: string;
  readonly name: string;
  readonly container: string;
  readonly command: readonly string[];
  readonly stdin: string;
}) => ExecOutcome | Promise<ExecOutcome>;

/** What an `ExecHandler` gives. */
export type ExecOutcome =
  | { readonly stdout?: string; readonly stderr?: string; readonly exitCode?: number }
  | undefined
  | void;

/** The part of `ws` that is used here. */
interface WebSocketServing {
  readonly WebSocketServer: new (options: { noServer: true }) => {
    handleUpgrade(
      request: IncomingMessage,
      socket: Duplex,
      head: Buffer,
      onOpen: (opened: { send(data: Buffer): void; close(code: number): void }) => void,
    ): void;
  };
}

async function streamsOf(run: () => ReturnType<ExecHandler>): Promise<ExecStreams> {
  const failure = (details: object): string => JSON.stringify({ status: "Failure", ...details });
  try {
    const { stdout = "", stderr = "", exitCode = 0 } = (await run()) ?? {};
    const exit = {
      reason: "NonZeroExitCode",
      details: { causes: [{ reason: "ExitCode", message: String(exitCode) }] },
    };
    return { stdout, stderr, error: exitCode === 0 ? '{"status":"Success"}' : failure(exit) };
  } catch (error) {
    const message = `The exec handler has thrown: ${messageOf(error)}`;
    return {
      stdout: "",
      stderr: "",
      error: failure({ reason: "InternalError", code: 500, message }),
    };
  }
}

/** The part of a kubelet's API that serves `exec`, on loopback. */
export async function startExecServer(
  { cert, key }: { cert: string; key: string },
  handle: ExecHandler,
): Promise<{ port: number; stop: () => void }> {
  const server = createServer({ cert, key }, (_request, response) =>
    response.writeHead(404).end("The stand-in kubelet serves only exec"),
  );
  const { WebSocketServer } = dependencies.webSocket() as WebSocketServing;
  const webSockets = new WebSocketServer({ noServer: true });
  const sockets = new Set<Duplex>();
  server.on("upgrade", (request, socket, head) => {
    sockets.add(socket.on("error", ignore).on("close", () => sockets.delete(socket)));
    const { pathname, searchParams: query } = new URL(request.url ?? "", "https://kubelet");
    const [, verb, namespace = "", name = "", container = ""] = pathname.split("/");
    const command = query.getAll("command");
    const run = (stdin: Buffer): Promise<ExecStreams> =>
      streamsOf(() => handle({ namespace, name, container, command, stdin: stdin.toString() }));

    if (verb !== "exec") socket.end("HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
    else if (request.headers.upgrade?.startsWith("SPDY"))
      serveSpdyExec(socket, { query, run }).catch(() => socket.destroy());
    // Protocol v4 is passed on as a WebSocket. It cannot close standard input, so none is waited for.
    else {
      webSockets.handleUpgrade(request, socket, head, (opened) => {
        void run(Buffer.of()).then(({ stdout, stderr, error }) => {
          for (const [index, data] of [stdout, stderr, error].entries())
            opened.send(Buffer.concat([Buffer.of(index + 1), Buffer.from(data)]));
          return opened.close(1000);
        });
      });
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    stop() {
      server.close();
      server.closeAllConnections();
      for (const socket of sockets) socket.destroy();
    },
  };
}
