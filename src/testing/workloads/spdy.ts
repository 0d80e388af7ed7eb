// The API server speaks SPDY/3.1 to a kubelet for an exec with input. No library for it is kept up,
// and an exec needs only this much of it.
import type { Duplex } from "node:stream";
import { constants, createDeflate } from "node:zlib";
import { ignore } from "../../base/index.ts";

/** What goes back on the streams of an exec. `error` is a Status. */
export type ExecStreams = Readonly<Record<"stdout" | "stderr" | "error", string | Uint8Array>>;

const synStream = 0x80030001;
const synReply = 0x80030002;
const lastFrame = 1;
const maxFrameBytes = 32 * 1024;

export async function serveSpdyExec(
  socket: Duplex,
  { query, run }: { query: URLSearchParams; run: (stdin: Buffer) => Promise<ExecStreams> },
): Promise<void> {
  socket.write(
    "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: v4.channel.k8s.io\r\n\r\n",
  );
  // The server opens the streams in this order, so their compressed headers need not be read.
  const asked = { error: true, stdin: query.has("input"), stdout: query.has("output") };
  const names = Object.entries({ ...asked, stderr: query.has("error") && !query.has("tty") })
    .filter(([, isAsked]) => isAsked)
    .map(([name]) => name);
  const ids = new Map<string | undefined, number>();
  const input: Buffer[] = [];
  const deflate = createDeflate();
  const send = (first: number, flags: number, body: Buffer): void => {
    const head = Buffer.alloc(8);
    head.writeUInt32BE(first);
    head.writeUInt32BE(flags * 2 ** 24 + body.length, 4);
    socket.write(Buffer.concat([head, body]));
  };
  const respond = async (): Promise<void> => {
    const streams = await run(Buffer.concat(input));
    for (const name of ["stdout", "stderr", "error"] as const) {
      const id = ids.get(name);
      if (id === undefined) continue;
      const bytes = Buffer.from(streams[name]);
      for (let at = 0; at < bytes.length; at += maxFrameBytes)
        send(id, 0, bytes.subarray(at, at + maxFrameBytes));
      send(id, lastFrame, Buffer.of());
    }
  };

  let hasInputEnded = !asked.stdin;
  let hasResponded = false;
  for await (const { first, flags, body } of framesOf(socket)) {
    if (first === synStream) {
      ids.set(names.shift(), body.readUInt32BE());
      deflate.write(Buffer.alloc(4), ignore);
      await new Promise<void>((resolve) => deflate.flush(constants.Z_SYNC_FLUSH, resolve));
      send(synReply, 0, Buffer.concat([body.subarray(0, 4), deflate.read() as Buffer]));
    } else if (first === ids.get("stdin")) {
      input.push(body);
      hasInputEnded ||= (flags & lastFrame) !== 0;
    }
    if (names.length > 0 || !hasInputEnded || hasResponded) continue;
    hasResponded = true;
    await respond();
  }
}

async function* framesOf(
  socket: Duplex,
): AsyncGenerator<{ first: number; flags: number; body: Buffer }> {
  let rest = Buffer.of();
  for await (const chunk of socket) {
    rest = Buffer.concat([rest, chunk as Buffer]);
    while (rest.length >= 8 && rest.length >= 8 + rest.readUIntBE(5, 3)) {
      const end = 8 + rest.readUIntBE(5, 3);
      yield { first: rest.readUInt32BE(), flags: rest[4]!, body: rest.subarray(8, end) };
      rest = rest.subarray(end);
    }
  }
}
