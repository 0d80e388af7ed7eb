import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer, type Server } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import {
  Cancellation,
  ignore,
  isInstance,
  logError,
  messageOf,
  settlesWithin,
  sleep,
  systemClock,
  type Logger,
  type Metrics,
} from "../../base/index.ts";
import { plainPathOf } from "../registration/path-policy.ts";
import { BodyReader, Refusal } from "./body.ts";
import type { Callers } from "./callers.ts";
import { RouteMetrics } from "./metrics.ts";

/** Answers a review with JSON, or rejects with a `Refusal`. `aborting` fires when the caller has gone. */
export type Route = (
  body: string,
  call: { readonly aborting: Cancellation; readonly isFromApiServer: boolean },
) => Promise<string>;

interface Options {
  readonly routes: ReadonlyMap<string, Route>;
  readonly callers: Pick<Callers, "isFromApiServer" | "noteAbandoned">;
  readonly metrics: Metrics;
  readonly logger: Logger;
  readonly clientCa: string | undefined;
}

/** The API server keeps an idle connection for 90 s, and does not retry a call that meets its close. */
const idleMs = 120_000;
const headersMs = 5_000;
const quietMs = 500;
const maxDrainMs = 3_000;
/** Whatever its characters, a response of this length fits into a socket's buffer of 16 KiB. */
const smallResponseLength = 5_000;
const ended = new Error("The review has ended. Await everything that uses its context");

/** HTTPS for the API server's calls. It knows nothing of what they mean. */
export class WebhookServer {
  readonly #options: Options;
  readonly #server: Server;
  readonly #bodies = new BodyReader(systemClock);
  readonly #meters: ReadonlyMap<string, RouteMetrics>;
  readonly #sockets = new Set<Socket>();
  #isClosing = false;
  #inFlight = 0;
  #lastCallAt = -Infinity;
  #onIdle = ignore;

  constructor(options: Options) {
    this.#options = options;
    this.#meters = new Map(
      [...options.routes.keys()].map((path) => [path, new RouteMetrics(options.metrics, path)]),
    );
    const asksForCertificate = options.clientCa !== undefined;
    this.#server = createServer(
      {
        requestCert: asksForCertificate,
        rejectUnauthorized: asksForCertificate,
        handshakeTimeout: headersMs,
        headersTimeout: headersMs,
        connectionsCheckingInterval: 1_000,
        keepAliveTimeout: idleMs,
      },
      (request, response) => void this.#serve(request, response),
    );
    this.#server.maxConnections = 2_000;
    this.#server.setTimeout(idleMs);
    this.#server.on("connection", (socket: Socket) =>
      this.#sockets.add(socket.on("close", () => this.#sockets.delete(socket))),
    );
    this.#server.on("clientError", (error: NodeJS.ErrnoException, socket) => {
      // The API server opens connections that it uses only later.
      const isUnused =
        error.code === "ERR_HTTP_REQUEST_TIMEOUT" && (socket as Socket).bytesRead === 0;
      if (!isUnused) socket.destroy();
    });
  }

  async listen(address: { port: number; host: string | undefined }): Promise<number> {
    await once(this.#server.listen({ port: address.port, host: address.host }), "listening").catch(
      (cause: unknown) => {
        throw new Error(`Cannot serve webhooks: ${messageOf(cause)}. Choose another webhook port`, {
          cause,
        });
      },
    );
    return (this.#server.address() as AddressInfo).port;
  }

  /** Open connections keep the certificate that they began with. */
  useCertificate({ cert, key }: { cert: string; key: string }): void {
    this.#server.setSecureContext({ cert, key, ca: this.#options.clientCa });
  }

  /** Lets the calls in progress end. Each has its own timeout. */
  async close(): Promise<void> {
    this.#isClosing = true;
    await this.#untilQuiet();
    const closed = new Promise((resolve) => this.#server.close(resolve));
    const idle = new Promise<void>((resolve) => (this.#onIdle = resolve));
    if (this.#inFlight > 0) await settlesWithin(idle, { timeoutMs: 10_000, clock: systemClock });
    for (const socket of this.#sockets) socket.destroy();
    await closed;
    for (const meter of this.#meters.values()) meter.stop();
  }

  /**
   * The API server keeps its connections to a Pod that has left the Service, and a call fails if we
   * close one as it is being sent. So busy connections get the time to be ended by a response.
   */
  async #untilQuiet(): Promise<void> {
    const clock = systemClock;
    const deadline = clock.now() + maxDrainMs;
    const leftMs = (): number => Math.min(this.#lastCallAt + quietMs, deadline) - clock.now();
    while (leftMs() > 0) await sleep(leftMs(), { clock });
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { routes, callers } = this.#options;
    const called = (request.url ?? "").split("?", 1)[0]!;
    // The private part of a path stays out of logs and metrics.
    const path = routes.has(called) ? called : plainPathOf(called);
    const route = routes.get(path);
    let isFromApiServer = false;
    const done = new Cancellation();
    const end = this.#meters.get(path)?.begin();
    this.#inFlight += 1;
    if (route !== undefined) this.#lastCallAt = systemClock.now();
    response.on("close", () => {
      done.abort(ended);
      if (isFromApiServer && !response.writableEnded) callers.noteAbandoned(path);
      if (route !== undefined) this.#lastCallAt = systemClock.now();
      if (--this.#inFlight === 0) this.#onIdle();
    });

    let code = 200;
    let body = "ok";
    try {
      isFromApiServer = route !== undefined && (await callers.isFromApiServer(called));
      const isKnown =
        route === undefined ? called === "/healthz" : isFromApiServer || called === path;
      if (!isKnown) throw new Refusal(404, "There is no webhook at this path");
      if (route !== undefined && request.method !== "POST")
        throw new Refusal(405, "A review is sent with POST");
      if (route !== undefined)
        body = await route(await this.#bodies.read(request, done), {
          aborting: done,
          isFromApiServer,
        });
    } catch (err) {
      const isRefusal = isInstance(err, Refusal);
      if (!isRefusal && err !== ended)
        logError(this.#options.logger, { err, webhook: path }, "A review could not be served");
      [code, body] = isRefusal ? [err.code, err.message] : [500, "The review could not be served"];
    }
    end?.(code);
    const headers = {
      "content-type": code === 200 && route ? "application/json" : "text/plain",
      "content-length": Buffer.byteLength(body),
    };
    if (this.#isClosing || (code !== 200 && !request.readableEnded))
      response.setHeader("connection", "close");
    endInTwo(response.writeHead(code, headers), body);
  }
}

/**
 * If the next request arrives before Node has seen a large response drain, Node pauses its parser
 * while TLS still feeds it, and then resets the connection. So the last byte follows the drain.
 */
function endInTwo(response: ServerResponse, body: string): void {
  if (body.length < smallResponseLength) return void response.end(body);
  const bytes = Buffer.from(body);
  response.write(bytes.subarray(0, -1), () => response.end(bytes.subarray(-1)));
}
