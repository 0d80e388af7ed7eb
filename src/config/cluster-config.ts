import type { OutgoingHttpHeaders } from "node:http";

/** Certificates and keys are PEM. A new object means that connections must be made anew. */
export interface Tls {
  readonly ca?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly serverName?: string | undefined;
  readonly isInsecure?: boolean | undefined;
}

/** What a request presents to the server, and how it checks the server. */
export interface Identity {
  readonly headers: OutgoingHttpHeaders;
  readonly tls: Tls;
}

export interface Credentials {
  /** The identity, unless it is time to load it. */
  current(): Identity | undefined;
  /** Callers that overlap share one load. */
  load(): Promise<Identity>;
  /** The server responded 401 to this identity. If it is still the current one, it is loaded anew. */
  reject(identity: Identity): void;
  rereadFiles(): void;
  close(): void;
}

export interface ClusterConfig {
  readonly server: URL;
  /** The context's or the Pod's namespace. */
  readonly namespace: string;
  readonly proxyUrl?: URL | undefined;
  readonly disableCompression?: boolean | undefined;
  readonly credentials: Credentials;
}
