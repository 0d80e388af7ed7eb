import type { OutgoingHttpHeaders } from "node:http";
import type { Duplex } from "node:stream";
import type { Signal } from "../base/index.ts";
import type { Tls } from "../config/index.ts";
import type { Flow } from "./flow.ts";

/**
 * Which connections a request uses. `shared` ones are kept alive, and limited in number. `urgent`
 * ones are kept apart from those, so that a request waits for no other. The `probe` has one that is
 * as old as the watches', and so shows when theirs have died. A `dedicated` one is made
 * for a single long request, since a connection that was kept alive might be dead unnoticed.
 */
export type Lane = "shared" | "urgent" | "probe" | "dedicated";

export interface TransportRequest {
  readonly method: string;
  readonly path: string;
  readonly headers: OutgoingHttpHeaders;
  /** Text must be ASCII, which Node sends in one piece with the headers. */
  readonly body: string | Buffer | undefined;
  readonly tls: Tls;
  readonly lane: Lane;
  readonly flow: Flow;
  readonly timeoutMs: number;
  /** The request rejects with the reason of the first of these to fire. */
  readonly signals: readonly Signal[];
  /** Called at the last moment before the first byte is sent. It throws to prevent that. */
  readonly beforeSend: (() => void) | undefined;
}

export interface TransportResponse {
  readonly code: number;
  readonly retryAfter: string | undefined;
  readonly warnings: readonly string[];
  readonly contentType?: string | undefined;
  /** Empty when it went to a `BodySink`. */
  readonly body: Buffer;
  /** The connection itself, after a 101 to an `upgrade`. The caller closes it. */
  readonly socket?: Duplex | undefined;
}

/** Takes the body of a 200 response as it arrives. */
export interface BodySink {
  /** The longest silence once the body has begun. It replaces the request's timeout. */
  readonly idleMs: number;
  onOpen?(response?: { readonly isGzip: boolean }): void;
  /** Nothing more is read until a returned promise resolves. */
  onChunk(chunk: Buffer): Promise<void> | void;
}

/** HTTP to one server. Any status is a response. Without a response, it rejects. */
export interface Transport {
  request(request: TransportRequest): Promise<TransportResponse>;
  /** Resolves when the body has ended. */
  stream(request: TransportRequest, sink: BodySink): Promise<TransportResponse>;
  /** For a request whose headers ask to switch protocols, as a WebSocket's do. */
  upgrade(request: TransportRequest): Promise<TransportResponse>;
  /** The next request opens a new connection. */
  closeIdleConnections(options?: { readonly except?: Lane }): void;
}

/** There was no usable response. */
export class TransportFailure extends Error {
  /**
   * `queue-timeout`: the request waited for its turn until its time was up, and was never sent.
   * `stale-socket`: the server had closed a kept-alive connection just as it was used again.
   */
  readonly type: "timeout" | "queue-timeout" | "stale-socket" | "broken" | "bad-response";

  constructor(type: TransportFailure["type"], cause: Error) {
    super(cause.message || (cause as NodeJS.ErrnoException).code, { cause });
    this.type = type;
  }
}
