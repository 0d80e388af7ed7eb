import { once } from "node:events";
import {
  createServer as createPlainServer,
  type IncomingMessage,
  type RequestListener,
} from "node:http";
import { Agent, createServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { pipeline, type Duplex } from "node:stream";
import { connect, createSecureContext } from "node:tls";
import { deferred, sharedAbortController } from "../../base/index.ts";
import {
  describeRequest,
  matches,
  type ProxiedRequest,
  type RequestMatch,
} from "./proxied-request.ts";
import { relay, statusBody, type Fault, type Passage, type Tap } from "./relay.ts";
import { overHttps, type Forward } from "./upstream.ts";

/** Stands between a client and the API server, and breaks things on demand. */
export interface FaultProxy {
  /** Connect the code under test through this. */
  readonly kubeconfigPath: string;
  /** The requests that have arrived, oldest first. At least the last 50,000 are kept. */
  requests(match?: RequestMatch): ProxiedRequest[];
  /** The requests whose response has not ended, such as watches. */
  open(match?: RequestMatch): ProxiedRequest[];
  /** Applies to requests from now on, or only to the next `times`. Returns the way to lift it. */
  inject(match: RequestMatch, fault: Fault & { readonly times?: number }): () => void;
  /** Breaks the connections of the open requests. */
  cut(match?: RequestMatch): void;
  /** Silences these open requests without closing them, or all connections. Returns the thaw. */
  freeze(match?: RequestMatch): () => void;
  /** Ends the open watches as the server does when their resourceVersion has expired. */
  forceRelist(match?: RequestMatch): void;
  stop(): Promise<void>;
}

interface Rule {
  readonly match: RequestMatch;
  readonly fault: Fault;
  readonly lifted: Promise<void>;
  timesLeft: number;
}

export interface Upstream {
  readonly url: string;
  readonly cert: string;
  readonly key: string;
  readonly writeKubeconfig: (server: string) => string;
  /** For proxies that follow each other. Default: over connections that end with the proxy. */
  readonly forward?: Forward;
  /** With this the proxy speaks plain HTTP, which saves the handshakes, and adds the token itself. */
  readonly plainToken?: string | undefined;
  readonly tap?: Tap;
}

/** Keeps connections to the API server open. */
export function upstreamAgent({ cert }: Pick<Upstream, "cert">): Agent {
  // The server closes a connection after 90 s of silence, and a request that met that would fail.
  return new Agent({
    secureContext: createSecureContext({ ca: cert }),
    keepAlive: true,
    timeout: 30_000,
  });
}

export async function startFaultProxy(upstream: Upstream): Promise<FaultProxy> {
  const { cert, key, plainToken: token, tap } = upstream;
  const agent = upstream.forward ? undefined : upstreamAgent(upstream);
  const forward = upstream.forward ?? overHttps(upstream.url, agent!);
  const stopping = sharedAbortController();
  const rules = new Set<Rule>();
  const passages = new Set<Passage>();
  const upgraded = new Map<Duplex, ProxiedRequest>();
  const sockets = new Set<Socket>();
  /** Also those that are still shaking hands, which the server would not close by itself. */
  const connections = new Set<Duplex>();
  const frozen = new WeakMap<Socket, Promise<void>>();
  let log: ProxiedRequest[] = [];

  const receive = (incoming: IncomingMessage): ProxiedRequest => {
    const request = describeRequest(incoming);
    if (token !== undefined) incoming.headers.authorization = `Bearer ${token}`;
    if (log.push(request) > 100_000) log = log.slice(-50_000);
    tap?.onRequest(request, { contentType: incoming.headers["content-type"] });
    return request;
  };
  const onRequest: RequestListener = (incoming, response) => {
    const request = receive(incoming);
    const faults = [...rules]
      .filter((rule) => matches(request, rule.match) && rule.timesLeft-- > 0)
      .map(({ fault, lifted }) => ({ ...fault, lifted }));
    const passage = { request, incoming, response, faults, isMidLine: false };
    passages.add(passage);
    response.on("close", () => passages.delete(passage));
    const thawed = async (): Promise<void> => frozen.get(incoming.socket);
    relay(passage, { ...upstream, forward, thawed, signal: stopping.signal }).catch(() =>
      response.destroy(),
    );
  };
  const timeouts = { keepAliveTimeout: 0, requestTimeout: 0 };
  const server =
    token === undefined
      ? createServer({ cert, key, ...timeouts }, onRequest)
      : createPlainServer(timeouts, onRequest);
  // An exec or a port-forward is passed on as it is. Of the faults, only `cut` applies to it.
  server.on("upgrade", (incoming: IncomingMessage, socket: Duplex, head: Buffer) => {
    const request = receive(incoming);
    const { hostname: host, port } = new URL(upstream.url);
    const outgoing = connect({ host, port: Number(port), ca: cert });
    const headers = Object.entries(incoming.headers).map(
      ([name, value]) => `${name}: ${String(value)}\r\n`,
    );
    upgraded.set(socket, request);
    outgoing.write(`${incoming.method} ${incoming.url} HTTP/1.1\r\n${headers.join("")}\r\n`);
    socket.unshift(head);
    // As both ends of the pipeline, the socket gets more listeners than the 10 at which Node warns.
    socket.setMaxListeners(20);
    pipeline(socket, outgoing, socket, () => upgraded.delete(socket));
  });
  server.on("connection", (socket: Duplex) => {
    connections.add(socket.on("close", () => connections.delete(socket)));
  });
  server.on(token === undefined ? "secureConnection" : "connection", (socket: Socket) => {
    sockets.add(socket.on("close", () => sockets.delete(socket)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const matching = (match: RequestMatch = {}): Passage[] =>
    [...passages].filter(({ request }) => matches(request, match));

  return {
    kubeconfigPath: upstream.writeKubeconfig(
      `${token === undefined ? "https" : "http"}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    ),
    requests: (match = {}) => log.filter((request) => matches(request, match)),
    open: (match) => matching(match).map(({ request }) => request),
    inject(match, fault) {
      const { promise: lifted, resolve } = deferred();
      const rule = { match, fault, lifted, timesLeft: fault.times ?? Infinity };
      rules.add(rule);
      return () => {
        rules.delete(rule);
        resolve();
      };
    },
    cut(match = {}) {
      for (const { response } of matching(match)) response.destroy();
      for (const [socket, request] of upgraded) if (matches(request, match)) socket.destroy();
    },
    freeze(match) {
      const { promise, resolve } = deferred();
      for (const socket of match ? matching(match).map(({ incoming }) => incoming.socket) : sockets)
        frozen.set(socket, promise);
      return resolve;
    },
    forceRelist(match) {
      const frame = `{"type":"ERROR","object":${statusBody(410)}}\n`;
      for (const { request, response, isMidLine } of matching(match)) {
        if (request.verb !== "watch" || response.writableEnded) continue;
        response.end(isMidLine ? `\n${frame}` : frame);
      }
    },
    async stop() {
      stopping.abort();
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      for (const socket of connections) socket.destroy();
      agent?.destroy();
      await closed;
    },
  };
}
