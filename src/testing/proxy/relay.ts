// One request's way through the fault proxy.
import type { IncomingMessage, ServerResponse } from "node:http";
import { Readable } from "node:stream";
import { json, text } from "node:stream/consumers";
import { setImmediate as nextTurn, setTimeout as wait } from "node:timers/promises";
import { ignore } from "../../base/index.ts";
import type { ProxiedRequest } from "./proxied-request.ts";
import type { Forward } from "./upstream.ts";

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

/** Is given the response to a write, and says whether that is passed back. */
type AfterWrite = (response: { code: number; body: string }) => Promise<"pass" | "lose">;

/** Follows all that passes through a proxy. The server is then asked for JSON, whatever the client prefers. */
export interface Tap {
  onRequest(request: ProxiedRequest, body: { readonly contentType: string | undefined }): void;
  /** Called before a write is passed on. With `fail` it never is, and the client gets a 500. */
  onWrite(request: ProxiedRequest): Promise<AfterWrite | "fail">;
  /** Responds, in the server's place, to JSON that is posted to `asidePath`. */
  onAside(body: unknown): Promise<object>;
  /** Called with a 403 to any request. */
  onForbidden(body: string): void;
  /** Called for each piece of the response to a read. */
  onData(request: ProxiedRequest): void;
  /** Changes the text of responses. It must keep their length. */
  readonly rewrite: ((text: string) => string) | undefined;
}

export interface Passage {
  readonly request: ProxiedRequest;
  readonly incoming: IncomingMessage;
  readonly response: ServerResponse;
  readonly faults: readonly (Fault & { lifted: Promise<void> })[];
  isMidLine: boolean;
}

export const asidePath = "/keelson/aside";

const binaryTypes = /application\/(vnd\.kubernetes\.protobuf|cbor(-seq)?)/g;

export function statusBody(code: number): string {
  return JSON.stringify({
    kind: "Status",
    apiVersion: "v1",
    status: "Failure",
    code,
    message: "an injected fault",
  });
}

interface Route {
  readonly tap?: Tap;
  readonly forward: Forward;
  readonly thawed: () => Promise<void>;
  readonly signal: AbortSignal;
}

export async function relay(
  passage: Passage,
  { forward, thawed, signal, tap }: Route,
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

  if (tap && passage.request.url.pathname === asidePath) {
    const reply = JSON.stringify(await tap.onAside(await json(incoming)));
    return void response.writeHead(200, { "content-type": "application/json" }).end(reply);
  }

  const afterWrite = incoming.method === "GET" ? undefined : await tap?.onWrite(passage.request);
  if (afterWrite === "fail")
    return void response
      .writeHead(500, { "content-type": "application/json" })
      .end(statusBody(500));
  // Faults find and add the lines of a watch, and a tap reads responses, so these must be plain JSON.
  if (tap || passage.request.verb === "watch") delete incoming.headers["accept-encoding"];
  if (tap && passage.request.resource && incoming.headers.accept)
    incoming.headers.accept = incoming.headers.accept.replace(binaryTypes, "application/json");
  const outgoing = forward(incoming);
  if (afterWrite === undefined) response.on("close", outgoing.abort);
  const { code, headers, body: reply } = await outgoing.reply;
  if (fault("lose-reply")) return void response.destroy();
  if (afterWrite !== undefined || (tap && code === 403)) {
    const body = await text(reply);
    if (code === 403) tap?.onForbidden(body);
    if ((await afterWrite?.({ code, body })) === "lose") return void response.destroy();
    return void response.writeHead(code, headers).end(tap?.rewrite?.(body) ?? body);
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
  inTurn(() => response.writeHead(code, headers).flushHeaders());
  const body = tap?.rewrite ? Readable.from(rewritten(reply, tap.rewrite)) : reply;
  body.on("data", (chunk: Buffer) =>
    inTurn(() => {
      tap?.onData(passage.request);
      return pass(chunk);
    }),
  );
  body.on("end", () => inTurn(() => response.end()));
  body.on("error", () => inTurn(() => response.destroy()));
}

/** Whole lines are rewritten, as a piece may end in the middle of a value. */
async function* rewritten(
  reply: Readable,
  rewrite: (text: string) => string,
): AsyncGenerator<Buffer> {
  let rest = "";
  for await (const piece of reply.setEncoding("latin1")) {
    rest += piece as string;
    const end = rest.lastIndexOf("\n") + 1;
    yield Buffer.from(rewrite(rest.slice(0, end)), "latin1");
    rest = rest.slice(end);
  }
  yield Buffer.from(rewrite(rest), "latin1");
}
