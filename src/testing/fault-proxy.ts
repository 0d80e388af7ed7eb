import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { Agent, createServer, request as httpsRequest } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { pipeline, type Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { connect, createSecureContext } from "node:tls";
import { setImmediate as nextTurn, setTimeout as wait } from "node:timers/promises";
import { deferred, ignore, sharedAbortController } from "../base/index.ts";
import {
  describeRequest,
  matches,
  type ProxiedRequest,
  type RequestMatch,
} from "./proxied-request.ts";

/** What a `FaultProxy` does to a request. */
export type Fault =
  /** Responds in the server's place. The body defaults to a Status. */
  | {
      readonly type: "answer";
      readonly code: number;
      readonly body?: string;
      readonly headers?: Record<string, string>;
    }
  /** Lets the server act, and cuts the connection in place of its reply. */
  | { readonly type: "lose-reply" }
  /** Holds the request until the fault is lifted. */
  | { readonly type: "hold" }
  /** Passes this many bytes of the response, and holds the rest until the fault is lifted. */
  | { readonly type: "stall"; readonly afterBytes: number }
  /** Passes each piece of the response this much later. */
  | { readonly type: "delay"; readonly delayMs: number }
  /** Passes the response in pieces of this size. */
  | { readonly type: "rechunk"; readonly bytes: number };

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

interface Passage {
  readonly request: ProxiedRequest;
  readonly incoming: IncomingMessage;
  readonly response: ServerResponse;
  readonly faults: readonly (Fault & { lifted: Promise<void> })[];
  isMidLine: boolean;
}

export interface Upstream {
  readonly url: string;
  readonly cert: string;
  readonly key: string;
  readonly writeKubeconfig: (server: string) => string;
  /** From `upstreamAgent`, for proxies that follow each other. Default: one that ends with the proxy. */
  readonly agent?: Agent;
  /** Called before a write is passed on. What it gives is called with the response, and says whether that is passed back. */
  readonly onWrite?: (
    request: ProxiedRequest,
  ) => Promise<(response: { code: number; body: string }) => Promise<"pass" | "lose">>;
  /** Called with a 403 to any request. */
  readonly onForbidden?: (body: string) => void;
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
  const { cert, key, agent = upstreamAgent(upstream) } = upstream;
  const stopping = sharedAbortController();
  const rules = new Set<Rule>();
  const passages = new Set<Passage>();
  const upgraded = new Map<Duplex, ProxiedRequest>();
  const sockets = new Set<Socket>();
  /** Also those that are still shaking hands, which the server would not close by itself. */
  const connections = new Set<Duplex>();
  const frozen = new WeakMap<Socket, Promise<void>>();
  let log: ProxiedRequest[] = [];

  const server = createServer(
    { cert, key, keepAliveTimeout: 0, requestTimeout: 0 },
    (incoming, response) => {
      const request = describeRequest(incoming);
      if (log.push(request) > 100_000) log = log.slice(-50_000);
      const faults = [...rules]
        .filter((rule) => matches(request, rule.match) && rule.timesLeft-- > 0)
        .map(({ fault, lifted }) => ({ ...fault, lifted }));
      const passage = { request, incoming, response, faults, isMidLine: false };
      passages.add(passage);
      response.on("close", () => passages.delete(passage));
      const thawed = async (): Promise<void> => frozen.get(incoming.socket);
      relay(passage, { ...upstream, agent, thawed, signal: stopping.signal }).catch(() =>
        response.destroy(),
      );
    },
  );
  // An exec or a port-forward is passed on as it is. Of the faults, only `cut` applies to it.
  server.on("upgrade", (incoming, socket, head) => {
    const request = describeRequest(incoming);
    const { hostname: host, port } = new URL(upstream.url);
    const outgoing = connect({ host, port: Number(port), ca: cert });
    const headers = Object.entries(incoming.headers).map(
      ([name, value]) => `${name}: ${String(value)}\r\n`,
    );
    log.push(request);
    upgraded.set(socket, request);
    outgoing.write(`${incoming.method} ${incoming.url} HTTP/1.1\r\n${headers.join("")}\r\n`);
    socket.unshift(head);
    // As both ends of the pipeline, the socket gets more listeners than the 10 at which Node warns.
    socket.setMaxListeners(20);
    pipeline(socket, outgoing, socket, () => upgraded.delete(socket));
  });
  server.on("connection", (socket) => {
    connections.add(socket.on("close", () => connections.delete(socket)));
  });
  server.on("secureConnection", (socket) => {
    sockets.add(socket.on("close", () => sockets.delete(socket)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const matching = (match: RequestMatch = {}): Passage[] =>
    [...passages].filter(({ request }) => matches(request, match));

  return {
    kubeconfigPath: upstream.writeKubeconfig(
      `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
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
      if (upstream.agent === undefined) agent.destroy();
      await closed;
    },
  };
}

function statusBody(code: number): string {
  return JSON.stringify({
    kind: "Status",
    apiVersion: "v1",
    status: "Failure",
    code,
    message: "an injected fault",
  });
}

interface Route extends Upstream {
  readonly agent: Agent;
  readonly thawed: () => Promise<void>;
  readonly signal: AbortSignal;
}

async function relay(
  passage: Passage,
  { agent, url, thawed, signal, onWrite, onForbidden }: Route,
): Promise<void> {
  const { incoming, response, faults } = passage;
  const fault = <T extends Fault["type"]>(type: T) =>
    faults.find((each) => each.type === type) as
      (Extract<Fault, { type: T }> & { lifted: Promise<void> }) | undefined;
  const answer = fault("answer");
  const stall = fault("stall");
  const delay = fault("delay");
  await thawed();
  await fault("hold")?.lifted;
  if (response.destroyed) return;
  if (answer)
    return void response
      .writeHead(answer.code, answer.headers)
      .end(answer.body ?? statusBody(answer.code));

  const afterWrite = incoming.method === "GET" ? undefined : await onWrite?.(passage.request);
  // Faults find and add the lines of a watch, so it must not be compressed.
  if (passage.request.verb === "watch") delete incoming.headers["accept-encoding"];
  const outgoing = httpsRequest(url + incoming.url, {
    agent,
    method: incoming.method,
    headers: incoming.headers,
  });
  if (afterWrite === undefined) response.on("close", () => outgoing.destroy());
  const [reply] = (await once(incoming.pipe(outgoing.on("error", ignore)), "response")) as [
    IncomingMessage,
  ];
  if (fault("lose-reply")) return void response.destroy();
  if (afterWrite !== undefined || (onForbidden && reply.statusCode === 403)) {
    const code = reply.statusCode ?? 502;
    const body = await text(reply);
    if (code === 403) onForbidden?.(body);
    if ((await afterWrite?.({ code, body })) === "lose") return void response.destroy();
    return void response.writeHead(code, reply.headers).end(body);
  }

  // Each step waits for the one before, so delays overlap and the order holds.
  let steps = thawed();
  const inTurn = (step: () => unknown): void => {
    const dueAt = performance.now() + (delay?.delayMs ?? 0);
    steps = steps
      .then(() =>
        dueAt > performance.now()
          ? wait(dueAt - performance.now(), undefined, { signal })
          : undefined,
      )
      .then(thawed)
      .then(async () => {
        if (!response.writableEnded) await step();
      })
      .catch(ignore);
  };
  let room = stall?.afterBytes ?? Infinity;
  const pieceBytes = fault("rechunk")?.bytes ?? Infinity;
  const pass = async (chunk: Buffer): Promise<void> => {
    for (let rest = chunk; rest.length > 0;) {
      if (room === 0) room = await stall!.lifted.then(() => Infinity);
      if (response.writableEnded || response.destroyed) return;
      const piece = rest.subarray(0, Math.min(room, pieceBytes));
      response.write(piece);
      passage.isMidLine = piece.at(-1) !== 0x0a;
      room -= piece.length;
      rest = rest.subarray(piece.length);
      if (pieceBytes < Infinity) await nextTurn();
    }
  };
  inTurn(() => response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders());
  reply.on("data", (chunk: Buffer) => inTurn(() => pass(chunk)));
  reply.on("end", () => inTurn(() => response.end()));
  reply.on("error", () => inTurn(() => response.destroy()));
}
