import { openBrace, parseText, type JsonCursor } from "./json-cursor.ts";

/**
 * An object as it came off the wire: where its parts are, and the metadata that a cache needs.
 * The bytes of a list or a watch are reused, so they are valid only during the call that hands this over.
 */
export class RawObject {
  readonly bytes: Buffer;
  readonly start: number;
  end = 0;
  /** Where the members begin, after any leading `apiVersion` and `kind`. */
  contentStart = 0;
  /** `metadata.managedFields` with one of its commas. Empty if there is none. */
  managedStart = 0;
  managedEnd = 0;

  /** The value of `metadata.annotations`. Empty if there is none. */
  annotationsStart = 0;
  annotationsEnd = 0;

  name = "";
  namespace = "";
  uid = "";
  resourceVersion = "";
  generation: number | undefined = undefined;
  isDeleting = false;
  labelsJson: string | undefined = undefined;
  ownersJson: string | undefined = undefined;
  finalizersJson: string | undefined = undefined;

  /** Reads the value at the cursor in one pass. One that is no object gets an empty name. */
  constructor(cursor: JsonCursor) {
    cursor.peek();
    this.bytes = cursor.bytes;
    this.start = cursor.position;
    if (cursor.accept(openBrace)) this.#scanMembers(cursor);
    else cursor.skipValue();
    this.end = cursor.position;
  }

  text(): string {
    return this.bytes.toString("utf8", this.start, this.end);
  }

  parse(): unknown {
    return parseText(this.text());
  }

  /** `managedFields` have many distinct keys, which makes them the slowest part of an object to parse. */
  textWithoutManagedFields(): string {
    const { bytes, start, managedStart, managedEnd, end } = this;
    if (managedEnd === 0) return this.text();
    return bytes.toString("utf8", start, managedStart) + bytes.toString("utf8", managedEnd, end);
  }

  #scanMembers(cursor: JsonCursor): void {
    let isLeading = true;
    this.contentStart = cursor.position;
    while (cursor.nextMember()) {
      isLeading &&= cursor.keyIs("kind") || cursor.keyIs("apiVersion");
      if (cursor.keyIs("metadata") && cursor.accept(openBrace)) this.#scanMetadata(cursor);
      else cursor.skipValue();
      if (isLeading && cursor.acceptComma()) this.contentStart = cursor.position;
    }
  }

  #scanMetadata(cursor: JsonCursor): void {
    const firstMemberStart = cursor.position;
    for (let start = firstMemberStart; cursor.nextMember(); start = cursor.position) {
      if (cursor.keyIs("name")) this.name = cursor.readString();
      else if (cursor.keyIs("namespace")) this.namespace = cursor.readString();
      else if (cursor.keyIs("uid")) this.uid = cursor.readString();
      else if (cursor.keyIs("resourceVersion")) this.resourceVersion = cursor.readString();
      else if (cursor.keyIs("generation")) this.generation = Number(cursor.readJson()) || undefined;
      else if (cursor.keyIs("deletionTimestamp")) this.isDeleting = cursor.readString() !== "";
      else if (cursor.keyIs("labels")) this.labelsJson = cursor.readJson();
      else if (cursor.keyIs("ownerReferences")) this.ownersJson = cursor.readJson();
      else if (cursor.keyIs("finalizers")) this.finalizersJson = cursor.readJson();
      else if (cursor.keyIs("annotations")) {
        this.annotationsStart = cursor.position;
        cursor.skipValue();
        this.annotationsEnd = cursor.position;
      } else if (cursor.keyIs("managedFields")) {
        cursor.skipValue();
        if (start === firstMemberStart) cursor.acceptComma();
        this.managedStart = start;
        this.managedEnd = cursor.position;
      } else cursor.skipValue();
    }
  }
}
