import { JsonCursor, type RawObject } from "../client/index.ts";

/**
 * An object's JSON from after its opening brace, without its type and `managedFields`. It lies
 * outside the JavaScript heap, and has no view on it for the collector to visit.
 */
export type Content = ArrayBufferLike;

export function contentOf(raw: RawObject): Content {
  const { bytes, contentStart, end } = raw;
  const gapStart = raw.managedEnd === 0 ? end : raw.managedStart;
  const gapEnd = raw.managedEnd === 0 ? end : raw.managedEnd;
  const content = Buffer.allocUnsafeSlow(gapStart - contentStart + (end - gapEnd));
  bytes.copy(content, bytes.copy(content, 0, contentStart, gapStart), gapEnd, end);
  return content.buffer;
}

export function textOf(content: Content): string {
  return Buffer.from(content).toString();
}

/** The member after a comma, if there is one of that plain name, and then the closing brace. */
export function memberOf(content: Content, name: string): string {
  const cursor = new JsonCursor(Buffer.from(content));
  while (cursor.nextMember()) {
    if (cursor.keyIs(name)) return `,"${name}":${cursor.readJson()}}`;
    cursor.skipValue();
  }
  return "}";
}

export function isSameContent(a: Content, b: Content): boolean {
  return Buffer.from(a).equals(Buffer.from(b));
}
