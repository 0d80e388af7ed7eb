import { validateHeaderValue } from "node:http";
import {
  messageOf,
  onAbort,
  RecentMap,
  settlesWithin,
  sharedAbortController,
  sleep,
  unlessAborted,
  type Clock,
  type Logger,
} from "../base/index.ts";
import type { ClusterConfig, Identity } from "../config/index.ts";
import { MalformedJson } from "../json/index.ts";
import { Admission } from "./admission.ts";
import { actionFailed, isAboutSecrets, refusal } from "./api-error.ts";
import type { Dial } from "./dial.ts";
import { Exchange, TransportFailure, type Answer, type BodySink } from "./exchange.ts";
import type { ClientHooks } from "./hooks.ts";
import { methods, pathOf, resourceOf, type Action, type Query } from "./request.ts";
import { SocketPools, type Lane } from "./socket-pools.ts";

export interface ApiRequest {
  readonly action: Action;
  readonly query?: Query | undefined;
  readonly accept?: string | undefined;
  readonly contentType?: string | undefined;
  readonly body?: unknown;
  readonly lane?: Lane | undefined;
  readonly timeoutMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly sink?: BodySink | undefined;
}

type Signals = readonly (AbortSignal | undefined)[];

/** A request, with what all its attempts share. */
interface Sending {
  readonly request: ApiRequest;
  readonly method: string;
  readonly path: string;
  readonly lane: Lane;
  readonly signals: Signals;
  readonly beforeSend: (() => void) | undefined;
}

export interface ConnectionSettings {
  readonly clock: Clock;
  readonly logger: Logger;
  readonly timeoutMs: number;
  readonly watchIdleMs: number;
  readonly userAgent: string;
  readonly proxy: Dial | undefined;
}

/** Told of each HTTP request. The code is 0 if there was no answer. */
export type RequestObserver = (request: { method: string; code: number }) => void;

const maxRetries = 10;

/** The way to one API server: credentials, connections, and the retries that are always safe. */
export class Connection {
  readonly cluster: ClusterConfig;
  readonly settings: ConnectionSettings;
  readonly observers = new Set<RequestObserver>();
  readonly #pools: SocketPools;
  readonly #pathPrefix: string;
  readonly #closing = sharedAbortController();
  readonly #warnings = new RecentMap<string, true>(500);
  readonly #admission: Admission;

  constructor(cluster: ClusterConfig, settings: ConnectionSettings) {
    validateHeaderValue("userAgent", settings.userAgent);
    this.cluster = cluster;
    this.settings = settings;
    this.#pools = new SocketPools(cluster.server, settings);
    this.#admission = new Admission(settings.clock);
    this.#pathPrefix = cluster.server.pathname.replace(/\/+$/, "");
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  close(): void {
    this.#closing.abort(new Error("The client is closed"));
    this.#pools.dropIdleSockets();
    this.cluster.credentials.close();
  }

  /** Closes kept-alive connections. The next request opens a new one. */
  dropIdleSockets(): void {
    this.#pools.dropIdleSockets();
  }

  /** A successful answer. Rejects with an `ApiError`, or with the reason of a signal. */
  send(request: ApiRequest, hooks: ClientHooks = {}): Promise<Answer> {
    return hooks.trace === undefined
      ? this.#send(request, hooks)
      : traced(hooks.trace(request.action), this.#send(request, hooks));
  }

  async #send(request: ApiRequest, hooks: ClientHooks): Promise<Answer> {
    const { action } = request;
    const method = methods[action.verb];
    const beforeSend = method === "GET" ? undefined : hooks.beforeWrite;
    beforeSend?.();
    const path = this.#pathPrefix + pathOf(action, request.query);
    const lane = request.lane ?? hooks.lane ?? "shared";
    const signals = [request.signal, hooks.signal, this.closed];
    const sending = { request, method, path, lane, signals, beforeSend };
    let budgetMs = request.timeoutMs ?? this.settings.timeoutMs;
    let hasRefreshed = false;
    for (let retries = 0; ; retries++) {
      const identity = this.cluster.credentials.current() ?? (await this.#identify(sending));
      let answer: Answer;
      try {
        answer = await this.#exchange(sending, identity);
      } catch (error) {
        if (error instanceof TransportFailure) this.#tellObservers(method, 0);
        const isStale = error instanceof TransportFailure && error.type === "stale-socket";
        if (isStale && method === "GET" && retries < maxRetries) continue;
        throw this.#explain(error, action);
      }
      this.#tellObservers(method, answer.code);
      this.#logWarnings(answer, action);
      if (answer.code >= 200 && answer.code < 300) return answer;

      if (answer.code === 401 && !hasRefreshed) {
        hasRefreshed = true;
        this.cluster.credentials.reject(identity);
        continue;
      }
      const delayMs = retryAfterMs(answer, this.settings.clock);
      if (delayMs === undefined || retries >= maxRetries || (budgetMs -= delayMs) <= 0) {
        const { code, body } = answer;
        throw refusal(action, { code, body: body.toString(), retryAfterMs: delayMs });
      }
      await untilAborted(signals, (signal) => sleep(delayMs, { ...this.settings, signal }));
    }
  }

  async #identify({ request, signals }: Sending): Promise<Identity> {
    const { clock, timeoutMs: defaultMs } = this.settings;
    const { timeoutMs = defaultMs } = request;
    try {
      return await untilAborted(signals, async (signal) => {
        const loading = this.cluster.credentials.load();
        if (await settlesWithin(loading, { timeoutMs, clock, signal })) return loading;
        throw new Error(`the credentials were not ready within ${timeoutMs} ms`);
      });
    } catch (cause) {
      if (signals.some((signal) => signal?.aborted)) throw cause;
      const text = messageOf(cause);
      throw actionFailed(request.action, { code: 0, reason: "Unauthorized", text });
    }
  }

  #exchange(sending: Sending, identity: Identity): Promise<Answer> {
    const { request, method, path, lane, signals, beforeSend } = sending;
    const body = encodeBody(request.body);
    const exchange = new Exchange({
      clock: this.settings.clock,
      timeoutMs: request.timeoutMs ?? this.settings.timeoutMs,
      isProxied: this.settings.proxy !== undefined,
      signals,
      method,
      path,
      headers: this.#headersOf(request, { identity, bodyBytes: body?.length }),
      body,
      pool: () => this.#pools.poolFor(lane, identity.tls),
      sink: request.sink,
      beforeSend,
    });
    this.#admission.start(exchange, lane);
    return exchange.answer;
  }

  #headersOf(
    { action, accept = "application/json", contentType = "application/json" }: ApiRequest,
    { identity, bodyBytes }: { identity: Identity; bodyBytes: number | undefined },
  ): unknown[] {
    const { server, disableCompression } = this.cluster;
    const { userAgent } = this.settings;
    const headers: unknown[] = ["host", server.host, "user-agent", userAgent, "accept", accept];
    for (const name in identity.headers) headers.push(name, identity.headers[name]);
    // A plain list comes in pieces of 2 KB, and reading those costs more than inflating does.
    if (action.verb === "list" && !disableCompression) headers.push("accept-encoding", "gzip");
    if (bodyBytes !== undefined) {
      headers.push("content-type", contentType, "content-length", String(bodyBytes));
    }
    return headers;
  }

  #tellObservers(method: string, code: number): void {
    for (const observer of this.observers) observer({ method, code });
  }

  #explain(error: unknown, action: Action): unknown {
    if (error instanceof MalformedJson) return badResponse(action, error);
    if (!(error instanceof TransportFailure)) return error;
    if (error.type === "timeout") this.#pools.dropIdleSockets();
    // The server may have a certificate from a CA that has just been rotated in.
    else this.cluster.credentials.rereadFiles();
    return actionFailed(action, {
      code: 0,
      reason: error.type === "timeout" ? "Timeout" : "Unreachable",
      text: `${this.cluster.server.origin}: ${error.message}`,
    });
  }

  #logWarnings({ warnings }: Answer, action: Action): void {
    for (const header of warnings) {
      if (this.#warnings.get(header)) continue;
      this.#warnings.set(header, true);
      const text = isAboutSecrets(action)
        ? "its text is withheld, as it concerns a Secret"
        : header.replace(/^\d+ \S+ "(.*)"$/, "$1").replace(/\\(.)/g, "$1");
      this.settings.logger.warn({ resource: resourceOf(action) }, `The API server warns: ${text}`);
    }
  }
}

function encodeBody(body: unknown): string | Buffer | undefined {
  if (body === undefined) return undefined;
  const json = JSON.stringify(body);
  return Buffer.byteLength(json) === json.length ? json : Buffer.from(json);
}

async function traced(end: (error?: unknown) => void, sending: Promise<Answer>): Promise<Answer> {
  try {
    const answer = await sending;
    end();
    return answer;
  } catch (error) {
    end(error);
    throw error;
  }
}

export function badResponse(action: Action, error: unknown): Error {
  const text = `the answer is unusable: ${messageOf(error)}`;
  return actionFailed(action, { code: 0, reason: "BadResponse", text });
}

/** Only with this header does the server say that it did nothing, so that a retry is safe. */
function retryAfterMs({ code, retryAfter: value }: Answer, clock: Clock): number | undefined {
  if (value === undefined || (code !== 429 && code < 500)) return undefined;
  const delayMs = /^\d+$/.test(value)
    ? Number(value) * 1_000
    : Date.parse(value) - clock.wallTime();
  return Number.isNaN(delayMs) ? undefined : Math.max(0, delayMs);
}

/** Waits for the work, or rejects with the reason of the first of the request's signals to fire. */
export async function untilAborted<T>(
  signals: Signals,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const any = new AbortController();
  const stops = signals.map((signal) => onAbort(signal, () => any.abort(signal?.reason)));
  try {
    any.signal.throwIfAborted();
    const result = await unlessAborted(work(any.signal), any.signal);
    any.signal.throwIfAborted();
    return result as T;
  } finally {
    for (const stop of stops) stop();
  }
}
