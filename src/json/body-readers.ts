import {
  closeBracket,
  JsonCursor,
  MalformedJson,
  openBrace,
  openBracket,
  outOfBytes,
  parseText,
} from "./json-cursor.ts";
import { RawObject } from "./raw-object.ts";

/** etcd stores at most 1.5 MiB by default, which escapes can make six times as long. */
const maxObjectBytes = 32 * 1024 * 1024;

/** Bytes that have arrived and are not yet used up, in one buffer that is reused. */
class PendingBytes {
  #buffer = Buffer.alloc(0);
  size = 0;

  append(chunk: Buffer): void {
    const size = this.size + chunk.length;
    if (size > this.#buffer.length) {
      const larger = Buffer.allocUnsafeSlow(size * 2);
      this.#buffer.copy(larger, 0, 0, this.size);
      this.#buffer = larger;
    }
    this.#buffer.set(chunk, this.size);
    this.size = size;
  }

  /** Calls `step` until the bytes run out. The bytes of a step that could not finish are kept. */
  consume(step: (cursor: JsonCursor) => void): void {
    const cursor = new JsonCursor(this.#buffer.subarray(0, this.size));
    let used = 0;
    try {
      for (; cursor.hasMore(); used = cursor.position) step(cursor);
      used = this.size;
    } catch (error) {
      if (error !== outOfBytes) throw error;
    }
    if (used < this.size) this.#buffer.copyWithin(0, used, this.size);
    this.size -= used;
    if (this.size > maxObjectBytes) {
      throw new MalformedJson("an object is larger than the limit of 32 MiB");
    }
    // A watch lives for minutes, and must not keep the room that large objects needed. It is given
    // back after a small event, such as a bookmark: a streaming list would need it again at once.
    const isOversized = this.#buffer.length > 256 * 1024 && used < 64 * 1024;
    if (this.size === 0 && isOversized) this.#buffer = Buffer.alloc(0);
  }
}

interface ListMeta {
  readonly resourceVersion?: string;
  readonly continue?: string;
}

const minScanBytes = 64 * 1024;

/** Hands over the items of a list one by one, so that no page is ever held whole. */
export class ListReader {
  readonly #pending = new PendingBytes();
  readonly #onItem: (item: RawObject) => void;
  #place: "start" | "members" | "items" | "end" = "start";
  #meta: ListMeta = {};
  #scanAtBytes = minScanBytes;

  constructor(onItem: (item: RawObject) => void) {
    this.#onItem = onItem;
  }

  push(chunk: Buffer): void {
    this.#pending.append(chunk);
    if (this.#pending.size < this.#scanAtBytes) return;
    this.#pending.consume(this.#step);
    // An unfinished item is scanned again from its start. Waiting until the bytes have doubled keeps
    // the total work linear in its size.
    const doubled = Math.max(minScanBytes, 2 * this.#pending.size);
    this.#scanAtBytes = Math.min(doubled, maxObjectBytes + 1);
  }

  /** Throws unless the list was whole: nothing may be inferred from a part of one. */
  finish(): ListMeta {
    this.#pending.consume(this.#step);
    if (this.#place !== "end") throw new MalformedJson("the list ends too early");
    return this.#meta;
  }

  readonly #step = (cursor: JsonCursor): void => {
    if (this.#place === "items") {
      cursor.acceptComma();
      if (cursor.accept(closeBracket)) this.#place = "members";
      else this.#onItem(new RawObject(cursor));
    } else if (this.#place === "members") {
      if (!cursor.nextMember()) this.#place = "end";
      else if (cursor.keyIs("items") && cursor.accept(openBracket)) this.#place = "items";
      else if (cursor.keyIs("metadata")) this.#meta = parseText(cursor.readJson()) ?? {};
      else cursor.skipValue();
    } else if (this.#place === "start") {
      cursor.expect(openBrace);
      this.#place = "members";
    } else throw new MalformedJson("something follows the list");
  };
}

const newline = 0x0a;

/** Hands over the frames of a watch, each as soon as its line is complete. */
export class WatchReader {
  readonly #pending = new PendingBytes();
  readonly #onFrame: (type: string, object: RawObject) => void;

  constructor(onFrame: (type: string, object: RawObject) => void) {
    this.#onFrame = onFrame;
  }

  push(chunk: Buffer): void {
    this.#pending.append(chunk);
    if (chunk.includes(newline) || this.#pending.size > maxObjectBytes) {
      this.#pending.consume(this.#step);
    }
  }

  readonly #step = (cursor: JsonCursor): void => {
    if (!cursor.bytes.includes(newline, cursor.position)) throw outOfBytes;
    let type = "";
    let object: RawObject | undefined;
    cursor.expect(openBrace);
    while (cursor.nextMember()) {
      if (cursor.keyIs("type")) type = cursor.readString();
      else if (cursor.keyIs("object")) object = new RawObject(cursor);
      else cursor.skipValue();
    }
    if (object === undefined) throw new MalformedJson("a watch frame has no object");
    this.#onFrame(type, object);
  };
}
