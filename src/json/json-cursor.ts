import { endOfContainer, maxDepth, tooDeep, unfinished } from "./container-scan.ts";

const quote = 0x22;
const backslash = 0x5c;
const comma = 0x2c;
const colon = 0x3a;
export const openBrace = 0x7b;
export const closeBrace = 0x7d;
export const openBracket = 0x5b;
export const closeBracket = 0x5d;

/** The bytes are not the JSON that was expected. The message never quotes them. */
export class MalformedJson extends Error {}

/** Thrown when the bytes end before the value does. That happens for most chunks, so it is made only once. */
export const outOfBytes = new MalformedJson("the JSON ends too early");

/**
 * Walks JSON bytes to find where things are, and builds nothing that was not asked for. It checks
 * only the structure that it walks: `JSON.parse` checks the rest when an object is read.
 */
export class JsonCursor {
  readonly bytes: Buffer;
  position = 0;
  #keyStart = 0;
  #keyEnd = 0;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
  }

  /** Moves past white space, and tells whether anything follows. */
  hasMore(): boolean {
    const { bytes } = this;
    while (this.position < bytes.length && bytes[this.position]! <= 0x20) this.position++;
    return this.position < bytes.length;
  }

  /** The next byte that is not white space. */
  peek(): number {
    if (!this.hasMore()) throw outOfBytes;
    return this.bytes[this.position]!;
  }

  /** Moves past the given byte if it is next. */
  accept(byte: number): boolean {
    if (this.peek() !== byte) return false;
    this.position++;
    return true;
  }

  acceptComma(): boolean {
    return this.accept(comma);
  }

  expect(byte: number): void {
    if (!this.accept(byte)) throw new MalformedJson(`"${String.fromCharCode(byte)}" is missing`);
  }

  /** Inside an object: moves to the next member's value, or past the object's end. */
  nextMember(): boolean {
    if (this.accept(closeBrace)) return false;
    this.accept(comma);
    this.expect(quote);
    this.#keyStart = this.position;
    this.position = endOfString(this.bytes, this.position);
    this.#keyEnd = this.position - 1;
    this.expect(colon);
    this.peek();
    return true;
  }

  /** Whether the current member has this key, which is plain ASCII. */
  keyIs(name: string): boolean {
    const { bytes } = this;
    const start = this.#keyStart;
    if (this.#keyEnd - start < name.length) return false;
    for (let index = 0; index < name.length; index++) {
      const byte = bytes[start + index];
      if (byte === name.charCodeAt(index)) continue;
      return byte === backslash && parseJson(bytes, start - 1, this.#keyEnd + 1) === name;
    }
    return this.#keyEnd - start === name.length;
  }

  skipValue(): void {
    const first = this.peek();
    if (first === quote) this.position = endOfString(this.bytes, this.position + 1);
    else if (first === openBrace || first === openBracket) this.#skipContainer();
    else this.position = endOfScalar(this.bytes, this.position);
  }

  /** The next value as JSON text. */
  readJson(): string {
    const start = this.position;
    this.skipValue();
    return this.bytes.toString("utf8", start, this.position);
  }

  /** The next value if it is a string, and otherwise the empty string. */
  readString(): string {
    const isString = this.peek() === quote;
    const start = this.position;
    this.skipValue();
    if (!isString) return "";
    const text = this.bytes.toString("utf8", start + 1, this.position - 1);
    return text.includes("\\") ? (parseJson(this.bytes, start, this.position) as string) : text;
  }

  #skipContainer(): void {
    const end = endOfContainer(this.bytes, this.position);
    if (end === unfinished) throw outOfBytes;
    if (end === tooDeep) {
      throw new MalformedJson(`an object is nested deeper than the limit of ${maxDepth} levels`);
    }
    this.position = end;
  }
}

/** `JSON.parse`, without an error that quotes the text: it may be a Secret's. */
export function parseText(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    throw new MalformedJson("it is not valid JSON");
  }
}

function parseJson(bytes: Buffer, start: number, end: number): unknown {
  return parseText(bytes.toString("utf8", start, end));
}

/** From just after an opening quote to just after the closing one. */
function endOfString(bytes: Buffer, start: number): number {
  const { length } = bytes;
  for (let index = start; index < length; index++) {
    const byte = bytes[index];
    if (byte === quote) return index + 1;
    if (byte === backslash) index++;
  }
  throw outOfBytes;
}

function endOfScalar(bytes: Buffer, start: number): number {
  for (let index = start; index < bytes.length; index++) {
    const byte = bytes[index]!;
    if (byte !== comma && byte !== closeBrace && byte !== closeBracket && byte > 0x20) continue;
    if (index === start) throw new MalformedJson("a value is missing");
    return index;
  }
  throw outOfBytes;
}
