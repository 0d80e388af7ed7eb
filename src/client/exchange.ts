import { request as httpRequest } from "node:http";
import type { ClientRequest, IncomingHttpHeaders, IncomingMessage } from "node:http";
import type { RequestOptions } from "node:https";
import type { Socket } from "node:net";
import { deferred, onAbort, type Clock, type Timer } from "../base/index.ts";
import { maxObjectBytes } from "./body-readers.ts";
import { MalformedJson } from "./json-cursor.ts";
import type { Abandonable } from "./proxy-agent.ts";

export interface Answer {
  readonly code: number;
  readonly headers: IncomingHttpHeaders;
  readonly warnings: readonly string[];
  /** Empty when it was streamed. */
  readonly body: string;
}

/** Takes a successful answer's body as it arrives. */
export interface BodySink {
  /** Once the body has begun, the longest silence. It replaces the request's timeout. */
  readonly idleMs: number;
  onOpen?(): void;
  /** Nothing more is read until a returned promise resolves. */
  onChunk(chunk: Buffer): Promise<void> | void;
}

export interface ExchangeOptions {
  readonly clock: Clock;
  readonly timeoutMs: number;
  readonly isProxied: boolean;
  readonly signals: readonly (AbortSignal | undefined)[];
  readonly body?: Buffer | undefined;
  readonly sink?: BodySink | undefined;
  /** Called at the last moment before the first byte is sent. It throws to call that off. */
  readonly beforeSend?: (() => void) | undefined;
}

/** The connection failed or went silent. */
export class TransportFailure extends Error {
  readonly type: "timeout" | "stale-socket" | "broken";

  constructor(type: TransportFailure["type"], cause: Error) {
    super(cause.message || (cause as NodeJS.ErrnoException).code, { cause });
    this.type = type;
  }
}

/** One HTTP request and its answer. However it ends, it leaves no timer or listener behind. */
export class Exchange {
  readonly #options: ExchangeOptions;
  readonly #outcome = deferred<Answer>();
  readonly #stopListening: (() => void)[] = [];
  readonly #abandoning: AbortController | undefined;
  #request: ClientRequest | undefined;
  #timer: Timer;
  #heardAt = 0;
  #sinkIsBusy: Promise<void> | undefined;
  #isOver = false;

  /** The timeout runs from now, so that it covers the wait for a free connection. */
  constructor(options: ExchangeOptions) {
    this.#options = options;
    this.#abandoning = options.isProxied ? new AbortController() : undefined;
    this.#timer = options.clock.after(options.timeoutMs, () => this.#timeOut(options.timeoutMs));
    for (const signal of options.signals) {
      if (!this.#isOver) this.#stopListening.push(onAbort(signal, () => this.fail(signal?.reason)));
    }
  }

  get answer(): Promise<Answer> {
    return this.#outcome.promise;
  }

  start(requestOptions: () => RequestOptions): void {
    this.#guarded(() => {
      // The agent decides between HTTP and HTTPS.
      const abandoned = this.#abandoning?.signal;
      const request = httpRequest(
        Object.assign(requestOptions(), { abandoned } satisfies Abandonable),
      );
      this.#request = request;
      request.on("response", (response) => this.#guarded(() => this.#receive(response)));
      request.on("error", (error: NodeJS.ErrnoException) => {
        const isStale = request.reusedSocket && error.code === "ECONNRESET" && this.#heardAt === 0;
        this.fail(new TransportFailure(isStale ? "stale-socket" : "broken", error));
      });
      if (this.#options.beforeSend === undefined) request.end(this.#options.body);
      else request.once("socket", (socket) => this.#sendWhenConnected(request, socket));
    });
  }

  fail(error: unknown): void {
    if (!this.#end()) return;
    if (!this.#request?.socket) this.#abandoning?.abort();
    this.#request?.destroy();
    this.#outcome.reject(error);
  }

  #sendWhenConnected(request: ClientRequest, socket: Socket): void {
    const send = (): void =>
      this.#guarded(() => {
        this.#options.beforeSend?.();
        request.end(this.#options.body);
      });
    if ("secureConnecting" in socket && socket.secureConnecting) socket.once("secureConnect", send);
    else if (socket.connecting) socket.once("connect", send);
    else send();
  }

  #receive(response: IncomingMessage): void {
    const { statusCode: code = 0, headers } = response;
    const sink = code === 200 ? this.#options.sink : undefined;
    const chunks: Buffer[] = [];
    let size = 0;
    this.#heardAt = this.#options.clock.now();
    response.on("error", (error) => this.fail(new TransportFailure("broken", error)));
    response.on("data", (chunk: Buffer) => {
      if (sink !== undefined) this.#guarded(() => this.#feed(sink, { chunk, response }));
      else if ((size += chunk.length) <= maxObjectBytes) chunks.push(chunk);
      else this.fail(new MalformedJson("the answer is larger than the limit of 32 MiB"));
    });
    response.on("end", () => {
      const warnings = (headers.warning && response.headersDistinct.warning) || [];
      const answer = { code, headers, warnings, body: Buffer.concat(chunks).toString() };
      const finish = (): void => {
        if (this.#end()) this.#outcome.resolve(answer);
      };
      if (this.#sinkIsBusy === undefined) finish();
      else void this.#sinkIsBusy.then(finish);
    });
    if (sink === undefined) return;
    this.#timer.cancel();
    this.#watchForSilence(sink.idleMs);
    sink.onOpen?.();
  }

  #feed(sink: BodySink, { chunk, response }: { chunk: Buffer; response: IncomingMessage }): void {
    const { clock } = this.#options;
    this.#heardAt = clock.now();
    const busy = sink.onChunk(chunk);
    if (busy === undefined) return;
    response.pause();
    this.#sinkIsBusy = busy.then(
      () => {
        this.#sinkIsBusy = undefined;
        this.#heardAt = clock.now();
        response.resume();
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
    this.fail(new TransportFailure("timeout", new Error(`no answer for ${afterMs} ms`)));
  }

  #guarded(action: () => void): void {
    try {
      if (!this.#isOver) action();
    } catch (error) {
      this.fail(error);
    }
  }

  #end(): boolean {
    if (this.#isOver) return false;
    this.#isOver = true;
    this.#timer.cancel();
    for (const stop of this.#stopListening) stop();
    return true;
  }
}
