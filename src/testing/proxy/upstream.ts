// The two ways in which a proxy passes a request on to the API server.
import { once } from "node:events";
import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { connect, constants, type ClientHttp2Session } from "node:http2";
import { request as httpsRequest, type Agent } from "node:https";
import type { Readable } from "node:stream";
import { ignore } from "../../base/index.ts";

export interface Reply {
  readonly code: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Readable;
}

export type Forward = (incoming: IncomingMessage) => { reply: Promise<Reply>; abort: () => void };

export function overHttps(url: string, agent: Agent): Forward {
  return (incoming) => {
    const { method, headers } = incoming;
    const outgoing = httpsRequest(url + incoming.url, { agent, method, headers });
    const responding = once(incoming.pipe(outgoing.on("error", ignore)), "response");
    return {
      reply: (responding as Promise<[IncomingMessage]>).then(([body]) => ({
        code: body.statusCode ?? 502,
        headers: body.headers,
        body,
      })),
      abort: () => void outgoing.destroy(),
    };
  };
}

/** The server allows 100 on a connection. */
const maxStreams = 80;
const ofOneHop = /^(:|(connection|keep-alive|host|transfer-encoding|te|upgrade|proxy-connection)$)/;

function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !ofOneHop.test(name)));
}

/** Over HTTP/1.1 a watch that ends takes its connection along, so each life of an operator would cost a dozen handshakes. */
export function overHttp2(url: string, ca: string): { forward: Forward; close: () => void } {
  const streams = new Map<ClientHttp2Session, number>();
  const freeSession = (): ClientHttp2Session => {
    for (const [session, count] of streams)
      if (count < maxStreams && !session.closed && !session.destroyed) return session;
    const session = connect(url, { ca }).on("error", ignore);
    streams.set(
      session.on("close", () => streams.delete(session)),
      0,
    );
    return session;
  };
  const count = (session: ClientHttp2Session, change: number): void => {
    if (streams.has(session)) streams.set(session, streams.get(session)! + change);
  };
  const forward: Forward = (incoming) => {
    const session = freeSession();
    const endStream = incoming.method === "GET";
    const headers = {
      ...endToEnd(incoming.headers),
      ":method": incoming.method,
      ":path": incoming.url,
    };
    const stream = session.request(headers, { endStream }).on("error", ignore);
    count(session, 1);
    if (!endStream) incoming.pipe(stream);
    const reply = new Promise<Reply>((resolve, reject) => {
      stream.on("response", (given) =>
        resolve({ code: given[":status"] ?? 502, headers: endToEnd(given), body: stream }),
      );
      stream.on("close", () => {
        count(session, -1);
        reject(new Error("The API server has sent no response"));
      });
    });
    return { reply, abort: () => stream.close(constants.NGHTTP2_CANCEL) };
  };
  return { forward, close: () => [...streams.keys()].forEach((session) => session.destroy()) };
}
