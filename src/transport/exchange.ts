import http, { type ClientRequest, type IncomingMessage, type RequestOptions } from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { deferred, onAbort, type Clock, type Timer } from "../base/index.ts";
import { inflate } from "./inflate.ts";
import { ReadBuffer } from "./read-buffer.ts";
import type { SocketPool } from "./socket-pool.ts";
import {
  TransportFailure,
  type BodySink,
  type TransportRequest,
  type TransportResponse,
} from "./transport.ts";

export interface ExchangeOptions {
  readonly clock: Clock;
  readonly isProxied: boolean;
  readonly pool: () => SocketPool;
  readonly sink?: BodySink | undefined;
  readonly isUpgrade?: boolean | undefined;
}

const maxBodyBytes = 32 * 1024 * 1024;

/** One HTTP request and its response. However it ends, it leaves no timer or listener behind. */
export class Exchange {
  readonly #sending: TransportRequest;
  readonly #options: ExchangeOptions;
  readonly #outcome = deferred<TransportResponse>();
  readonly #stopListening: (() => void)[] = [];
  readonly #abandoning: AbortController | undefined;
  #request: ClientRequest | undefined;
  #inflating: Readable | undefined;
  #onConnected: (() => void) | undefined;
  #timer: Timer | undefined;
  #heardAt = 0;
  #sinkIsBusy: Promise<void> | undefined;
  readonly #createdAt: number;
  #queuedMs = 0;
  isOver = false;

  constructor(sending: TransportRequest, options: ExchangeOptions) {
    this.#sending = sending;
    this.#options = options;
    this.#createdAt = options.clock.now();
    this.#abandoning = options.isProxied ? new AbortController() : undefined;
    for (const signal of sending.signals) {
      if (this.isOver) break;
      this.#stopListening.push(onAbort(signal, () => this.fail(signal.reason)));
    }
  }

  get response(): Promise<TransportResponse> {
    return this.#outcome.promise;
  }

  /** Starts the timeout, unless it runs already. */
  startTimeout(): void {
    const { clock } = this.#options;
    const { timeoutMs } = this.#sending;
    if (!this.isOver) this.#timer ??= clock.after(timeoutMs, () => this.#timeOut(timeoutMs));
  }

  /** Whether it has to wait for a new connection. If so, it calls back when that wait has ended. */
  start(onConnected?: () => void): boolean {
    // A signal ends its requests one by one, and each frees a place for one that waits. That may be
    // this one, whose own listener has not been called yet.
    for (const signal of this.#sending.signals) if (signal.aborted) this.fail(signal.reason);
    if (this.#timer !== undefined) this.#queuedMs = this.#options.clock.now() - this.#createdAt;
    this.startTimeout();
    this.#guarded(() => this.#open());
    if (this.isOver || this.#request?.reusedSocket) return false;
    this.#onConnected = onConnected;
    return true;
  }

  fail(error: unknown): void {
    if (!this.#end()) return;
    if (!this.#request?.socket) this.#abandoning?.abort();
    this.#request?.destroy();
    this.#inflating?.destroy();
    this.#outcome.reject(error);
  }

  #open(): void {
    const { method, path, headers, beforeSend } = this.#sending;
    const agent = this.#options.pool();
    const { protocol } = agent;
    const { host, port } = agent.destination;
    const abandoned = this.#abandoning?.signal;
    const reads =
      this.#sending.lane === "dedicated" && this.#options.sink ? new ReadBuffer() : undefined;
    const options = { agent, protocol, host, port, method, path, headers, abandoned, reads };
    // `request` is looked up each time, as instrumentation and mocks replace it.
    const { security } = agent.destination;
    const request = (security ? https : http).request(options as unknown as RequestOptions);
    this.#request = request;
    if (this.#options.isUpgrade) {
      request.on("upgrade", ({ statusCode: code = 0 }, socket, head) => {
        socket.unshift(head);
        const response = { code, retryAfter: undefined, warnings: [], body: Buffer.of(), socket };
        if (this.#end()) this.#outcome.resolve(response);
        else socket.destroy();
      });
    }
    request.on("response", (response) => {
      if (reads) response.once("data", (chunk: Buffer) => reads.sawBody(chunk));
      this.#guarded(() => this.#receive(response));
    });
    request.on("error", (error: NodeJS.ErrnoException) => {
      const isStale = request.reusedSocket && error.code === "ECONNRESET" && this.#heardAt === 0;
      this.fail(new TransportFailure(isStale ? "stale-socket" : "broken", error));
    });
    // A mock replaces the agent, and its socket connects only once it has the whole request.
    const isMocked = (request as { agent?: unknown }).agent !== agent;
    if (isMocked || (request.reusedSocket && beforeSend === undefined)) this.#send();
    else request.on("socket", (socket) => this.#sendWhenConnected(socket));
  }

  #sendWhenConnected(socket: Socket): void {
    const send = (): void => this.#guarded(() => this.#send());
    if ("secureConnecting" in socket && socket.secureConnecting) socket.once("secureConnect", send);
    else if (socket.connecting) socket.once("connect", send);
    else send();
  }

  #send(): void {
    const { beforeSend, body } = this.#sending;
    beforeSend?.();
    this.#request?.end(body, "latin1");
    this.#reportConnected();
  }

  #reportConnected(): void {
    const onConnected = this.#onConnected;
    this.#onConnected = undefined;
    onConnected?.();
  }

  #receive(response: IncomingMessage): void {
    const code = response.statusCode ?? 0;
    const { headersDistinct: headers } = response;
    const retryAfter = headers["retry-after"]?.[0];
    const warnings = headers.warning ?? [];
    const isGzip = headers["content-encoding"]?.[0] === "gzip";
    const sink = code === 200 ? this.#options.sink : undefined;
    const chunks: Buffer[] = [];
    let size = 0;
    this.#heardAt = this.#options.clock.now();
    response.on("error", (error) => this.fail(new TransportFailure("broken", error)));
    const source = isGzip ? this.#inflate(response) : response;
    source.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (sink !== undefined) this.#guarded(() => this.#feed(sink, { chunk, source }));
      else if (size <= maxBodyBytes) chunks.push(chunk);
      else this.#failAs("bad-response", "it is larger than the limit of 32 MiB");
    });
    source.on("end", () => {
      const body = chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
      const finish = (): void => {
        if (this.#end())
          this.#outcome.resolve({
            code,
            retryAfter,
            warnings,
            contentType: headers["content-type"]?.[0],
            body,
          });
      };
      if (this.#sinkIsBusy === undefined) finish();
      else void this.#sinkIsBusy.then(finish);
    });
    if (sink === undefined) return;
    this.#timer?.cancel();
    this.#watchForSilence(sink.idleMs);
    sink.onOpen?.({ isGzip });
  }

  #inflate(response: IncomingMessage): Readable {
    response.on("data", () => (this.#heardAt = this.#options.clock.now()));
    return (this.#inflating = inflate(response).on("error", () => {
      this.#failAs("bad-response", "it is not valid gzip");
    }));
  }

  #feed(sink: BodySink, { chunk, source }: { chunk: Buffer; source: Readable }): void {
    const { clock } = this.#options;
    this.#heardAt = clock.now();
    const busy = sink.onChunk(chunk);
    if (busy === undefined) return;
    source.pause();
    this.#sinkIsBusy = busy.then(
      () => {
        this.#sinkIsBusy = undefined;
        this.#heardAt = clock.now();
        source.resume();
      },
      (error: unknown) => this.fail(error),
    );
  }

  #watchForSilence(idleMs: number): void {
    const { clock } = this.#options;
    const silentMs = this.#sinkIsBusy === undefined ? clock.now() - this.#heardAt : 0;
    if (silentMs >= idleMs) this.#timeOut(idleMs);
    else this.#timer = clock.after(idleMs - silentMs, () => this.#watchForSilence(idleMs));
  }

  #timeOut(afterMs: number): void {
    const queue = "in Keelson's own queue, behind this client's other requests or its rateLimit";
    if (this.#request === undefined) {
      return this.#failAs(
        "queue-timeout",
        `it was never sent, having waited ${afterMs} ms ${queue}`,
      );
    }
    const wasDelayed = this.#heardAt === 0 && this.#queuedMs > afterMs / 10;
    const waited = wasDelayed
      ? `, of which it waited ${Math.round(this.#queuedMs)} ms ${queue}`
      : "";
    this.#failAs("timeout", `no response for ${afterMs} ms${waited}`);
  }

  #failAs(type: TransportFailure["type"], message: string): void {
    this.fail(new TransportFailure(type, new Error(message)));
  }

  #guarded(action: () => void): void {
    try {
      if (!this.isOver) action();
    } catch (error) {
      this.fail(error);
    }
  }

  #end(): boolean {
    if (this.isOver) return false;
    this.isOver = true;
    this.#timer?.cancel();
    for (const stop of this.#stopListening) stop();
    this.#reportConnected();
    return true;
  }
}
