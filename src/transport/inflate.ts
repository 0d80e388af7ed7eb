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
  source.on("data", (piece: Buffer) => {
    pieces.push(piece);
    size += piece.length;
    if (size < inputBytes) return;
    size = 0;
    if (!gunzip.write(Buffer.concat(pieces.splice(0)))) source.pause();
  });
  source.on("end", () => gunzip.end(Buffer.concat(pieces)));
  return gunzip.on("drain", () => source.resume());
}
