import type { Readable } from "node:stream";
import { createGunzip } from "node:zlib";

/** Each piece in or out costs a trip to another thread, so both are made large. */
const inputBytes = 64 * 1024;
const outputBytes = 256 * 1024;

/** The plain bytes of a gzip stream. While they are not read, neither is the source. */
export function inflate(source: Readable): Readable {
  const gunzip = createGunzip({ chunkSize: outputBytes });
  const pieces: Buffer[] = [];
  let size = 0;
  let turnEnd: NodeJS.Immediate | undefined;
  const take = (): Buffer => {
    clearImmediate(turnEnd);
    turnEnd = undefined;
    size = 0;
    return Buffer.concat(pieces.splice(0));
  };
  const pass = (): void => {
    const bytes = take();
    if (!gunzip.destroyed && !gunzip.write(bytes)) source.pause();
  };
  source.on("data", (piece: Buffer) => {
    pieces.push(piece);
    size += piece.length;
    if (size >= inputBytes) pass();
    // A watch may send nothing more for minutes, so no piece waits beyond this turn of the event loop.
    else turnEnd ??= setImmediate(pass);
  });
  source.on("end", () => gunzip.end(take()));
  return gunzip.on("drain", () => source.resume());
}
