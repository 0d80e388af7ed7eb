import { PassThrough } from "node:stream";
import { Cancellation, checkOptionNames, ignore, onAbort } from "../../base/index.ts";
import { Pod } from "../../kinds/index.ts";
import type { ObjectKey } from "../../resource/index.ts";
import type { ApiRequest } from "../api-request.ts";
import type { LogOptions } from "../client.ts";

type Send = (request: ApiRequest) => Promise<unknown>;

const maxLineLength = 1024 * 1024;
const logOptionNames =
  "container follow previous timestamps tailLines limitBytes sinceSeconds sinceTime signal".split(
    " ",
  );

/** The response is read only as fast as its lines are taken. */
export async function* logLines(
  { namespace, name }: ObjectKey,
  { options, send, idleMs }: { options: LogOptions; send: Send; idleMs: number },
): AsyncGenerator<string> {
  checkOptionNames(options, { of: "logs", known: logOptionNames });
  const { signal, ...query } = options;
  const ending = new Cancellation();
  const stopListening = onAbort(signal, () => ending.abort(signal?.reason));
  const text = new PassThrough({ encoding: "utf8" });
  const onChunk = (chunk: Buffer): Promise<void> | undefined =>
    text.write(chunk) ? undefined : new Promise((resolve) => text.once("drain", resolve));
  const sent = send({
    action: { verb: "get", target: Pod, namespace, name, subresource: "log" },
    query,
    accept: "*/*",
    lane: "dedicated",
    signal: ending,
    // A container may be silent for any time.
    sink: { idleMs: options.follow ? Infinity : idleMs, onChunk },
  });
  // What has arrived is passed on before a failure is.
  void sent.catch(ignore).finally(() => text.end());
  try {
    let rest = "";
    for await (const piece of text) {
      const lines = (rest + (piece as string)).split("\n");
      rest = lines.pop()!;
      yield* lines;
      while (rest.length > maxLineLength) {
        const splitsPair = rest.codePointAt(maxLineLength - 1)! > 0xffff;
        const end = splitsPair ? maxLineLength - 1 : maxLineLength;
        yield rest.slice(0, end);
        rest = rest.slice(end);
      }
    }
    await sent;
    if (rest !== "") yield rest;
  } finally {
    stopListening();
    ending.abort(new Error("The log is no longer read"));
  }
}
