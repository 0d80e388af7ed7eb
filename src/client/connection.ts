import { validateHeaderValue, type OutgoingHttpHeaders } from "node:http";
import {
  escapedForYaml,
  messageOf,
  onAbort,
  RecentMap,
  settlesWithin,
  sharedAbortController,
  sleep,
  toJson,
  unlessAborted,
  type Clock,
  type Logger,
  type Random,
  type Signal,
} from "../base/index.ts";
import type { ClusterConfig, Identity } from "../config/index.ts";
import { MalformedJson, RoundedIntegers } from "../json/index.ts";
import {
  Flow,
  TransportFailure,
  type Lane,
  type Transport,
  type TransportResponse,
} from "../transport/index.ts";
import { actionFailed, errorFromResponse, isAboutSecrets } from "./api-error.ts";
import { isWrite, type ApiRequest } from "./api-request.ts";
import { methods, pathOf, resourceOf, type Action } from "./request.ts";
import type { ClientScope } from "./scope.ts";

export interface ConnectionOptions {
  readonly transport: Transport;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  readonly timeoutMs: number;
  readonly watchIdleMs: number;
  readonly userAgent: string;
  /** For a server that must not be able to hold a key back for as long as it likes. */
  readonly maxRetryAfterMs?: number | undefined;
  /** For a server that must not be able to use up the memory. It limits each cache and each live list. */
  readonly maxCacheBytes?: number | undefined;
}

/** Told of each HTTP request. The code is 0 if there was no response. */
type RequestObserver = (request: { method: string; code: number }) => void;

/** A request, with what all its attempts share. */
interface Sending {
  readonly request: ApiRequest;
  readonly method: string;
  readonly path: string;
  readonly lane: Lane;
  readonly flow: Flow;
  readonly signals: readonly Signal[];
  readonly beforeSend: (() => void) | undefined;
  readonly impersonate: string | undefined;
}

const maxRetries = 10;

/** Sends requests to one API server, with credentials and with the retries that are always safe. */
export class Connection {
  readonly config: ClusterConfig;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  readonly timeoutMs: number;
  readonly watchIdleMs: number;
  readonly userAgent: string;
  readonly maxCacheBytes: number | undefined;
  readonly rounded = new RoundedIntegers();
  readonly observers = new Set<RequestObserver>();
  /** Each open watch is told when the probe has had no response since some time. */
  readonly silenceListeners = new Set<(since: number) => void>();
  /** The status of the last response, or 0 if the last request got none. */
  lastCode: number | undefined;
  /** The scope that all others are nested in. It ends their requests at the close. */
  readonly rootScope: ClientScope;
  readonly #transport: Transport;
  readonly #pathPrefix: string;
  readonly #maxRetryAfterMs: number | undefined;
  readonly #closing = sharedAbortController();
  readonly #warnings = new RecentMap<string, true>(500);

  constructor(config: ClusterConfig, options: ConnectionOptions) {
    validateHeaderValue("userAgent", options.userAgent);
    this.config = config;
    this.clock = options.clock;
    this.random = options.random;
    this.logger = options.logger;
    this.timeoutMs = options.timeoutMs;
    this.watchIdleMs = options.watchIdleMs;
    this.userAgent = options.userAgent;
    this.maxCacheBytes = options.maxCacheBytes;
    this.rootScope = { signals: [this.closed], flow: new Flow() };
    this.#transport = options.transport;
    this.#maxRetryAfterMs = options.maxRetryAfterMs;
    this.#pathPrefix = config.server.pathname.replace(/\/+$/, "");
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  /** Each request rejects with the reason, from now on. */
  close(reason = new Error("The client is closed")): void {
    this.#closing.abort(reason);
    this.closeIdleConnections();
    this.config.credentials.close();
  }

  /** The next request opens a new connection. */
  closeIdleConnections(): void {
    this.#transport.closeIdleConnections();
  }

  /** A successful response. Rejects with an `ApiError`, or with the reason of a signal. */
  send(request: ApiRequest, scope = this.rootScope): Promise<TransportResponse> {
    return scope.trace === undefined
      ? this.#send(request, scope)
      : traced(scope.trace(request.action), this.#send(request, scope));
  }

  async #send(request: ApiRequest, scope: ClientScope): Promise<TransportResponse> {
    const { action } = request;
    const { clock, config } = this;
    const method = methods[action.verb];
    const guard = isWrite(request) ? scope.guard : undefined;
    const beforeSend = guard && (() => guard(request));
    beforeSend?.();
    const path = this.#pathPrefix + pathOf(action, request.query);
    const lane = request.lane ?? scope.lane ?? "shared";
    const signals = request.signal ? [request.signal, ...scope.signals] : scope.signals;
    const { flow, impersonate } = scope;
    const sending = { request, method, path, lane, flow, signals, beforeSend, impersonate };
    let budgetMs = request.timeoutMs ?? this.timeoutMs;
    let hasRefreshed = false;
    for (let retries = 0; ; retries++) {
      const identity = config.credentials.current() ?? (await this.#identify(sending));
      let response: TransportResponse;
      try {
        response = await this.#attempt(sending, identity);
      } catch (error) {
        if (error instanceof TransportFailure && error.type !== "queue-timeout")
          this.#tellObservers(method, 0);
        const isStale = error instanceof TransportFailure && error.type === "stale-socket";
        if (isStale && method === "GET" && retries < maxRetries) continue;
        throw this.#explain(error, action);
      }
      const { code, body } = response;
      this.#tellObservers(method, code);
      this.#logWarnings(response, action);
      if ((code >= 200 && code < 300) || response.socket !== undefined) return response;

      if (code === 401 && !hasRefreshed) {
        hasRefreshed = true;
        config.credentials.reject(identity);
        continue;
      }
      const delayMs = retryAfterMs(response, clock);
      budgetMs -= delayMs ?? 0;
      if (delayMs === undefined || request.isSentOnce || retries >= maxRetries || budgetMs <= 0) {
        throw errorFromResponse(action, {
          code,
          body: body.toString(),
          retryAfterMs: delayMs,
          maxRetryAfterMs: this.#maxRetryAfterMs,
        });
      }
      await untilAborted(signals, (signal) => sleep(delayMs, { clock, signal }));
    }
  }

  async #identify({ request, signals }: Sending): Promise<Identity> {
    const { clock } = this;
    // A person may be logging in through a browser, so only a timeout of the request's own applies.
    // Each source of credentials has its own limit.
    const { timeoutMs = Infinity } = request;
    try {
      return await untilAborted(signals, async (signal) => {
        const loading = this.config.credentials.load();
        if (await settlesWithin(loading, { timeoutMs, clock, signal })) return loading;
        throw new Error(`the credentials were not ready within ${timeoutMs} ms`);
      });
    } catch (cause) {
      if (signals.some((signal) => signal?.aborted)) throw cause;
      const text = messageOf(cause);
      throw actionFailed(request.action, { code: 0, reason: "Unauthorized", text });
    }
  }

  #attempt(sending: Sending, identity: Identity): Promise<TransportResponse> {
    const { request, method, path, lane, flow, signals, beforeSend } = sending;
    const { sink, upgrade, timeoutMs = this.timeoutMs } = request;
    const { tls } = identity;
    const body = this.#encode(request.body);
    const headers = this.#headersOf(request, { identity, bodyBytes: body?.length });
    if (sending.impersonate !== undefined) setImpersonation(headers, sending.impersonate);
    const http = { method, path, headers, body, tls, lane, flow, timeoutMs, signals, beforeSend };
    if (upgrade !== undefined) return this.#transport.upgrade(http);
    return sink === undefined ? this.#transport.request(http) : this.#transport.stream(http, sink);
  }

  #encode(body: unknown): string | Buffer | undefined {
    if (body === undefined || Buffer.isBuffer(body)) return body;
    // The server reads the JSON of an apply as YAML.
    const json = escapedForYaml(toJson(body));
    this.rounded.check(body, json);
    return Buffer.byteLength(json) === json.length ? json : Buffer.from(json);
  }

  #headersOf(
    {
      action,
      query,
      upgrade,
      accept = "application/json",
      contentType = "application/json",
    }: ApiRequest,
    { identity, bodyBytes }: { identity: Identity; bodyBytes: number | undefined },
  ): OutgoingHttpHeaders {
    const { server, disableCompression } = this.config;
    const headers: OutgoingHttpHeaders = {
      host: server.host,
      "user-agent": this.userAgent,
      accept,
    };
    Object.assign(headers, identity.headers, upgrade);
    // A plain list comes in pieces of 2 KB, and reading those costs more than inflating does.
    const isList = action.verb === "list" || query?.sendInitialEvents === true;
    if (isList && !disableCompression) headers["accept-encoding"] = "gzip";
    if (bodyBytes !== undefined) {
      headers["content-type"] = contentType;
      headers["content-length"] = bodyBytes;
    }
    return headers;
  }

  #tellObservers(method: string, code: number): void {
    this.lastCode = code;
    for (const observer of this.observers) observer({ method, code });
  }

  #explain(error: unknown, action: Action): unknown {
    if (error instanceof MalformedJson) return badResponse(action, error);
    if (!(error instanceof TransportFailure)) return error;
    if (error.type === "bad-response") return badResponse(action, error);
    if (error.type === "queue-timeout") {
      return actionFailed(action, { code: 0, reason: "Timeout", text: error.message });
    }
    // When one connection has gone silent, the idle ones are suspect too.
    if (error.type === "timeout") this.#transport.closeIdleConnections({ except: "probe" });
    // The server may have a certificate from a CA that has just been rotated in.
    else this.config.credentials.rereadFiles();
    return actionFailed(action, {
      code: 0,
      reason: error.type === "timeout" ? "Timeout" : "Unreachable",
      text: `${this.config.server.origin}: ${error.message}`,
    });
  }

  #logWarnings({ warnings }: TransportResponse, action: Action): void {
    for (const header of warnings) {
      if (this.#warnings.get(header)) continue;
      this.#warnings.set(header, true);
      const text = isAboutSecrets(action)
        ? "its text is withheld, as it concerns a Secret"
        : header.replace(/^\d+ \S+ "(.*)"$/, "$1").replace(/\\(.)/g, "$1");
      this.logger.warn({ resource: resourceOf(action) }, `The API server warns: ${text}`);
    }
  }
}

/** The groups that a kubeconfig impersonates would otherwise be given to this user too. */
function setImpersonation(headers: OutgoingHttpHeaders, user: string): void {
  for (const name of Object.keys(headers))
    if (name.startsWith("impersonate-")) Reflect.deleteProperty(headers, name);
  headers["impersonate-user"] = user;
}

async function traced(
  end: (error?: unknown) => void,
  sending: Promise<TransportResponse>,
): Promise<TransportResponse> {
  try {
    const response = await sending;
    end();
    return response;
  } catch (error) {
    end(error);
    throw error;
  }
}

export function badResponse(action: Action, error: unknown): Error {
  const text = `the response is unusable: ${messageOf(error)}`;
  return actionFailed(action, { code: 0, reason: "BadResponse", text });
}

/** `Retry-After` is how the server says that it did not act on a request, so only then is a retry safe. */
function retryAfterMs(
  { code, retryAfter: value }: TransportResponse,
  clock: Clock,
): number | undefined {
  if (value === undefined || (code !== 429 && code < 500)) return undefined;
  const delayMs = /^\d+$/.test(value)
    ? Number(value) * 1_000
    : Date.parse(value) - clock.wallTime();
  return Number.isNaN(delayMs) ? undefined : Math.max(0, delayMs);
}

/** Waits for the work, or rejects with the reason of the first of the request's signals to fire. */
export async function untilAborted<T>(
  signals: readonly (Signal | undefined)[],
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
