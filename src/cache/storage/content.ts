import { JsonCursor, type RawObject } from "../../json/index.ts";
import { decodedSize, Dictionary, maxSampleBytes, maxTextBytes } from "./dictionary.ts";

/**
 * An object's JSON from after its opening brace, without its type and `managedFields`. It is either
 * a dictionary's code, or plain bytes outside the heap with no view on them for the collector to visit.
 */
export type Content = string | ArrayBufferLike;

/** A dictionary's tables take 400 KB, which fewer objects would not make up for. */
export const minCodedObjects = 256;
/** A sample stays after its object is deleted, so samples are limited in proportion to the objects. */
export const sampleBytesPerObject = 512;
/** About what is unique to any object: its name, UID, resourceVersion and times. */
const uniqueBytes = 256;

/** The bytes from `contentStart` to `end`, without those from `managedStart` to `managedEnd`. */
type Span = Pick<RawObject, "bytes" | "contentStart" | "managedStart" | "managedEnd" | "end">;

/** Packs the contents of one informer's entries, and gives them back. */
export interface Packer {
  /** Tells how many objects the informer has. */
  expectObjects(objects: number): void;
  pack(raw: Span): Content;
  /** The bytes are valid until the next call. */
  unpack(content: Content): Buffer;
}

/** Keeps each object's bytes as they are. */
export const plainPacker: Packer = {
  expectObjects() {},
  pack(raw) {
    const plain = Buffer.allocUnsafeSlow(contentSize(raw));
    copyContent(raw, plain);
    return plain.buffer;
  },
  unpack: (content) => Buffer.from(content as ArrayBufferLike),
};

/** Keeps objects that are alike as their differences from samples, and the others plain. */
export class DictionaryPacker implements Packer {
  #dictionary: Dictionary | undefined;
  #sampleRoom = 0;

  get sampleBytes(): number {
    return this.#dictionary?.sampleBytes ?? 0;
  }

  /** Until this has been told of enough objects, contents stay plain. */
  expectObjects(objects: number): void {
    if (objects < minCodedObjects) return;
    this.#dictionary ??= new Dictionary();
    this.#sampleRoom = Math.max(
      this.#sampleRoom,
      Math.min(objects * sampleBytesPerObject, maxSampleBytes),
    );
  }

  pack(raw: Span): Content {
    const size = contentSize(raw);
    const dictionary = this.#dictionary;
    if (dictionary !== undefined && size <= maxTextBytes) {
      copyContent(raw, dictionary.scratch);
      const code = dictionary.encode(size);
      if (code.length <= uniqueBytes + size / 4) return code;
      if (dictionary.sampleBytes + size <= this.#sampleRoom) return dictionary.learn(size);
      // A code is a string on the heap, where garbage stays longer than outside, so it must halve the size.
      if (code.length <= uniqueBytes + size / 2) return code;
    }
    return plainPacker.pack(raw);
  }

  unpack(content: Content): Buffer {
    return typeof content === "string" ? this.#dictionary!.decode(content) : Buffer.from(content);
  }
}

function contentSize(raw: Span): number {
  return raw.end - raw.contentStart - (raw.managedEnd - raw.managedStart);
}

function copyContent(raw: Span, target: Buffer): void {
  const { bytes, contentStart, managedStart, managedEnd, end } = raw;
  if (managedEnd === 0) bytes.copy(target, 0, contentStart, end);
  else bytes.copy(target, bytes.copy(target, 0, contentStart, managedStart), managedEnd, end);
}

export function sizeOf(content: Content): number {
  return typeof content === "string" ? decodedSize(content) : content.byteLength;
}

/** The members that have these plain names, each after a comma, and then the closing brace. */
export function membersOf(unpacked: Buffer, names: readonly string[]): string {
  const cursor = new JsonCursor(unpacked);
  let members = "";
  while (cursor.nextMember()) {
    const name = names.find((each) => cursor.keyIs(each));
    if (name === undefined) cursor.skipValue();
    else members += `,"${name}":${cursor.readJson()}`;
  }
  return `${members}}`;
}
