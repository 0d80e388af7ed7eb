import { crc32 } from "node:zlib";

/** An object's bytes, outside the JavaScript heap. */
export interface Content {
  readonly size: number;
  readonly checksum: number;
  readonly bytes: Buffer;
}

export function encode(parts: readonly Buffer[]): Content {
  const bytes = Buffer.allocUnsafeSlow(parts.reduce((sum, part) => sum + part.length, 0));
  let size = 0;
  for (const part of parts) size += part.copy(bytes, size);
  return { size, checksum: crc32(bytes) >> 2, bytes };
}

export function decode({ bytes }: Content): string {
  return bytes.toString();
}
