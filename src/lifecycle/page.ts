/** A path that a service has added to one of the operator's plain HTTP ports. */
export interface Page {
  readonly port: "health" | "metrics" | "debug";
  readonly path: string;
  respond(request: PageRequest): PageResponse | Promise<PageResponse>;
}

export interface PageRequest {
  readonly method: string | undefined;
  /** The `Host` header. */
  readonly host: string | undefined;
  readonly query: URLSearchParams;
}

export interface PageResponse {
  /** Default: 200. */
  readonly code?: number;
  readonly body: string;
  /** The default `content-type` is plain text. */
  readonly headers?: Readonly<Record<string, string>>;
}
