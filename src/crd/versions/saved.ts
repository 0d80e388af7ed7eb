import { deflateRawSync, inflateRawSync } from "node:zlib";
import { isRecord } from "../../base/index.ts";
import type { Loss } from "./losses.ts";

/** Its key and its form are stored in clusters. */
export const conversionAnnotation = "keelson.dev/conversion";

export interface Saved {
  /** The hub's API version when this was saved. A later release may have another hub. */
  readonly hub?: string | undefined;
  /** By API version, what the object would lack if it were converted to that one. */
  readonly lost: Readonly<Record<string, readonly Loss[]>>;
}

export interface JsonCodec {
  parse(json: string): unknown;
  stringify(value: unknown): string;
}

/** The server's limit for all of an object's annotations. Beyond it, it rejects a converted object. */
const maxAnnotationBytes = 256 * 1024;
const compressFromBytes = 16 * 1024;

/** `undefined` if the text is garbled. */
export function readSaved(text: string | undefined, json: JsonCodec): Saved | undefined {
  if (text === undefined) return { lost: {} };
  try {
    const plain = text.startsWith("{")
      ? text
      : inflateRawSync(Buffer.from(text, "base64"), {
          maxOutputLength: 8 * 1024 * 1024,
        }).toString();
    const saved = json.parse(plain) as Saved;
    return isRecord(saved.lost) && Object.values(saved.lost).every(Array.isArray)
      ? saved
      : undefined;
  } catch {
    return undefined;
  }
}

/** `undefined` if it does not fit beside the object's other annotations. */
export function savedText(
  saved: Saved,
  { json, others }: { json: JsonCodec; others: Record<string, string> },
): string | undefined {
  const taken = Buffer.byteLength(Object.entries(others).flat().join("") + conversionAnnotation);
  const room = maxAnnotationBytes - taken;
  const plain = json.stringify(saved);
  if (Buffer.byteLength(plain) <= Math.min(room, compressFromBytes)) return plain;
  const packed = deflateRawSync(plain).toString("base64");
  return packed.length <= room ? packed : undefined;
}
