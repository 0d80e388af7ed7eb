/** The most that a TLS record holds. */
const readBytes = 16 * 1024;

/**
 * Where a socket's reads go. V8 answers an allocation for each read with full collections, so one
 * buffer is used over and over. That is safe only because Node's HTTP parser copies a body out of
 * it. Node does not promise that, so each read has its own until a body has been seen to be a copy.
 */
export class ReadBuffer {
  readonly #handedOut = new WeakSet<ArrayBufferLike>();
  #reused: Buffer | undefined;

  get isReused(): boolean {
    return this.#reused !== undefined;
  }

  readonly next = (): Buffer => {
    if (this.#reused !== undefined) return this.#reused;
    const buffer = Buffer.allocUnsafeSlow(readBytes);
    this.#handedOut.add(buffer.buffer);
    return buffer;
  };

  readonly sawBody = (chunk: Buffer): void => {
    if (!this.#handedOut.has(chunk.buffer)) this.#reused = this.next();
  };
}
