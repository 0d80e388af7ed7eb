import { request as httpRequest } from "node:http";
import type { ClientRequest, IncomingMessage, RequestOptions } from "node:http";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { deferred, onAbort, type Clock, type Timer } from "../base/index.ts";
import { MalformedJson, maxObjectBytes } from "../json/index.ts";
import { readHeaders } from "./answer-headers.ts";
import type { Wishes } from "./dial.ts";
import { inflate } from "./inflate.ts";
import type { SocketPool } from "./socket-pool.ts";

export interface Answer {
  readonly code: number;
  readonly retryAfter: string | undefined;
  readonly warnings: readonly string[];
  /** Empty when it was streamed. */
  readonly body: Buffer;
}

/** Takes a successful answer's body as it arrives. */
export interface BodySink {
  /** Once the body has begun, the longest silence. It replaces the request's timeout. */
  readonly idleMs: number;
  onOpen?(): void;
  /** Whether chunks may come in batches, a few milliseconds late. Only for the lane `watch`. */
  readonly mayWait?: (() => boolean) | undefined;
  /** Nothing more is read until a returned promise resolves. */
  onChunk(chunk: Buffer): Promise<void> | void;
}

export interface ExchangeOptions {
  readonly clock: Clock;
  readonly timeoutMs: number;
  readonly isProxied: boolean;
  readonly signals: readonly (AbortSignal | undefined)[];
  readonly method: string;
  readonly path: string;
  /** Names and values in turn. */
  readonly headers: readonly unknown[];
  /** Text is ASCII, which Node sends in one piece with the headers. */
  readonly body: string | Buffer | undefined;
  readonly pool: () => SocketPool;
  readonly sink: BodySink | undefined;
  /** Called at the last moment before the first byte is sent. It throws to call that off. */
  readonly beforeSend: (() => void) | undefined;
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
  #inflating: Readable | undefined;
  #onConnected: (() => void) | undefined;
  #timer: Timer | undefined;
  #heardAt = 0;
  #sinkIsBusy: Promise<void> | undefined;
  #isOver = false;

  constructor(options: ExchangeOptions) {
    this.#options = options;
    this.#abandoning = options.isProxied ? new AbortController() : undefined;
    for (const signal of options.signals) {
      if (signal === undefined || this.#isOver) continue;
      this.#stopListening.push(onAbort(signal, () => this.fail(signal.reason)));
    }
  }

  get answer(): Promise<Answer> {
    return this.#outcome.promise;
  }

  /** Starts the timeout, unless it runs already. */
  startTimeout(): void {
    const { clock, timeoutMs } = this.#options;
    if (!this.#isOver) this.#timer ??= clock.after(timeoutMs, () => this.#timeOut(timeoutMs));
  }

  /** Whether it has to wait for a new connection. If so, it calls back when that wait has ended. */
  start(onConnected?: () => void): boolean {
    // When a signal fires, those that it ends first make room for others that it has yet to end.
    for (const signal of this.#options.signals) if (signal?.aborted) this.fail(signal.reason);
    this.startTimeout();
    this.#guarded(() => this.#open());
    if (this.#isOver || this.#request?.reusedSocket) return false;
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
    const { method, path, headers, sink } = this.#options;
    const agent = this.#options.pool();
    const { host, port } = agent.destination;
    const wishes: Wishes = { abandoned: this.#abandoning?.signal, mayWait: sink?.mayWait };
    const options = {
      agent,
      protocol: agent.protocol,
      host,
      port,
      method,
      path,
      headers,
      wishes,
    };
    // The pool decides between HTTP and HTTPS.
    const request = (this.#request = httpRequest(options as unknown as RequestOptions));
    request.on("response", (response) => this.#guarded(() => this.#receive(response)));
    request.on("error", (error: NodeJS.ErrnoException) => {
      const isStale = request.reusedSocket && error.code === "ECONNRESET" && this.#heardAt === 0;
      this.fail(new TransportFailure(isStale ? "stale-socket" : "broken", error));
    });
    if (request.reusedSocket && this.#options.beforeSend === undefined) this.#send();
    else request.on("socket", (socket) => this.#sendWhenConnected(socket));
  }

  #sendWhenConnected(socket: Socket): void {
    const send = (): void => this.#guarded(() => this.#send());
    if ("secureConnecting" in socket && socket.secureConnecting) socket.once("secureConnect", send);
    else if (socket.connecting) socket.once("connect", send);
    else send();
  }

  #send(): void {
    const { beforeSend, body } = this.#options;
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
    const { isGzip, retryAfter, warnings } = readHeaders(response.rawHeaders);
    const sink = code === 200 ? this.#options.sink : undefined;
    const chunks: Buffer[] = [];
    let size = 0;
    this.#heardAt = this.#options.clock.now();
    response.on("error", (error) => this.fail(new TransportFailure("broken", error)));
    const source = isGzip ? this.#inflate(response) : response;
    source.on("data", (chunk: Buffer) => {
      if (sink !== undefined) this.#guarded(() => this.#feed(sink, { chunk, source }));
      else if ((size += chunk.length) <= maxObjectBytes) chunks.push(chunk);
      else this.fail(new MalformedJson("the answer is larger than the limit of 32 MiB"));
    });
    source.on("end", () => {
      const body = chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
      const answer = { code, retryAfter, warnings, body };
      const finish = (): void => {
        if (this.#end()) this.#outcome.resolve(answer);
      };
      if (this.#sinkIsBusy === undefined) finish();
      else void this.#sinkIsBusy.then(finish);
    });
    if (sink === undefined) return;
    this.#timer?.cancel();
    this.#watchForSilence(sink.idleMs);
    sink.onOpen?.();
  }

  #inflate(response: IncomingMessage): Readable {
    response.on("data", () => (this.#heardAt = this.#options.clock.now()));
    return (this.#inflating = inflate(response).on("error", () => {
      this.fail(new MalformedJson("it is not valid gzip"));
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
    this.#timer?.cancel();
    for (const stop of this.#stopListening) stop();
    this.#reportConnected();
    return true;
  }
}
