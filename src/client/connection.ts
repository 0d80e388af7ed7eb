import { validateHeaderValue } from "node:http";
import {
  Fifo,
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
import { actionFailed, isAboutSecrets, refusal } from "./api-error.ts";
import { Exchange, TransportFailure, type Answer, type BodySink } from "./exchange.ts";
import type { Cluster, Identity } from "./identity.ts";
import { MalformedJson } from "./json-cursor.ts";
import type { AgentFactory } from "./proxy-agent.ts";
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
  readonly signals: readonly (AbortSignal | undefined)[];
  readonly sink?: BodySink | undefined;
  readonly beforeSend?: (() => void) | undefined;
}

export interface ConnectionSettings {
  readonly clock: Clock;
  readonly logger: Logger;
  readonly timeoutMs: number;
  readonly watchIdleMs: number;
  readonly userAgent: string;
  readonly proxy: AgentFactory | undefined;
}

/** Told of each HTTP request. The code is 0 if there was no answer. */
export type RequestObserver = (request: { method: string; code: number }) => void;

const maxSharedRequests = 64;
const maxRetries = 10;

/** The way to one API server: credentials, connections, and the retries that are always safe. */
export class Connection {
  readonly cluster: Cluster;
  readonly settings: ConnectionSettings;
  readonly observers = new Set<RequestObserver>();
  readonly #pools: SocketPools;
  readonly #pathPrefix: string;
  readonly #closing = sharedAbortController();
  readonly #warnings = new RecentMap<string, true>(500);
  readonly #waiting = new Fifo<() => void>();
  #sharedRequests = 0;

  constructor(cluster: Cluster, settings: ConnectionSettings) {
    validateHeaderValue("userAgent", settings.userAgent);
    this.cluster = cluster;
    this.settings = settings;
    this.#pools = new SocketPools(cluster.server, settings.proxy);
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
  async send(original: ApiRequest): Promise<Answer> {
    const { action } = original;
    const request = { ...original, signals: [...original.signals, this.closed] };
    const path = this.#pathPrefix + pathOf(action, request.query);
    let budgetMs = request.timeoutMs ?? this.settings.timeoutMs;
    let hasRefreshed = false;
    for (let retries = 0; ; retries++) {
      const identity = this.cluster.credentials.current() ?? (await this.#identify(request));
      let answer: Answer;
      try {
        answer = await this.#exchange(request, { path, identity });
      } catch (error) {
        const isStale = error instanceof TransportFailure && error.type === "stale-socket";
        if (isStale && methods[action.verb] === "GET" && retries < maxRetries) continue;
        throw this.#explain(error, action);
      }
      this.#logWarnings(answer, action);
      if (answer.code >= 200 && answer.code < 300) return answer;

      if (answer.code === 401 && !hasRefreshed) {
        hasRefreshed = true;
        this.cluster.credentials.reject(identity);
        continue;
      }
      const delayMs = retryAfterMs(answer, this.settings.clock);
      if (delayMs === undefined || retries >= maxRetries || (budgetMs -= delayMs) <= 0) {
        throw refusal(action, { ...answer, retryAfterMs: delayMs });
      }
      await untilAborted(request, (signal) => sleep(delayMs, { ...this.settings, signal }));
    }
  }

  async #identify(request: ApiRequest): Promise<Identity> {
    const { clock, timeoutMs: defaultMs } = this.settings;
    const { timeoutMs = defaultMs } = request;
    try {
      return await untilAborted(request, async (signal) => {
        const loading = this.cluster.credentials.load();
        if (await settlesWithin(loading, { timeoutMs, clock, signal })) return loading;
        throw new Error(`the credentials were not ready within ${timeoutMs} ms`);
      });
    } catch (cause) {
      if (request.signals.some((signal) => signal?.aborted)) throw cause;
      const text = messageOf(cause);
      throw actionFailed(request.action, { code: 0, reason: "Unauthorized", text });
    }
  }

  async #exchange(request: ApiRequest, to: { path: string; identity: Identity }): Promise<Answer> {
    const { clock, userAgent } = this.settings;
    const { lane = "shared", signals, sink, beforeSend } = request;
    const { timeoutMs = this.settings.timeoutMs, accept = "application/json" } = request;
    const method = methods[request.action.verb];
    const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
    const headers = {
      ...to.identity.headers,
      accept,
      "user-agent": userAgent,
      ...(body && {
        "content-type": request.contentType ?? "application/json",
        "content-length": body.length,
      }),
    };
    const isProxied = this.settings.proxy !== undefined;
    const exchange = new Exchange({ isProxied, clock, timeoutMs, signals, body, sink, beforeSend });
    const start = (): void =>
      exchange.start(() => {
        return { ...this.#pools.optionsFor(lane, to.identity.tls), method, path: to.path, headers };
      });
    if (lane === "shared") this.#admit(exchange, start);
    else start();

    let code: number | undefined;
    try {
      const answer = await exchange.answer;
      code = answer.code;
      return answer;
    } catch (error) {
      if (error instanceof TransportFailure) code = 0;
      throw error;
    } finally {
      if (code !== undefined) for (const observer of this.observers) observer({ method, code });
    }
  }

  /** Bounds the open connections. A request that ends while it waits passes its turn on. */
  #admit(exchange: Exchange, start: () => void): void {
    const release = (): void => {
      this.#sharedRequests -= 1;
      this.#waiting.shift()?.();
    };
    const run = (): void => {
      this.#sharedRequests += 1;
      start();
      exchange.answer.then(release, release);
    };
    if (this.#sharedRequests < maxSharedRequests) run();
    else this.#waiting.push(run);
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

export function badResponse(action: Action, error: unknown): Error {
  const text = `the answer is unusable: ${messageOf(error)}`;
  return actionFailed(action, { code: 0, reason: "BadResponse", text });
}

/** Only with this header does the server say that it did nothing, so that a retry is safe. */
function retryAfterMs({ code, headers }: Answer, clock: Clock): number | undefined {
  const value = headers["retry-after"];
  if (value === undefined || (code !== 429 && code < 500)) return undefined;
  const delayMs = /^\d+$/.test(value)
    ? Number(value) * 1_000
    : Date.parse(value) - clock.wallTime();
  return Number.isNaN(delayMs) ? undefined : Math.max(0, delayMs);
}

/** Waits for the work, or rejects with the reason of the first of the request's signals to fire. */
export async function untilAborted<T>(
  { signals }: Pick<ApiRequest, "signals">,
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
