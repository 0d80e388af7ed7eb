/** The most that a TLS record holds. */
const readBytes = 16 * 1024;

/**
 * Where the reads of one watch's socket go. A new buffer for each read piles up between collections,
 * and the allocator keeps that memory. Reusing one is safe only because Node's HTTP parser copies a
 * body out of it. Node does not promise that, so reuse starts once a body has been seen to be a copy.
 */
export class ReadBuffer {
  readonly #handedOut = new WeakSet<ArrayBufferLike>();
  #reused: Buffer | undefined;

  readonly next = (): Buffer => {
    if (this.#reused !== undefined) return this.#reused;
    const buffer = Buffer.allocUnsafeSlow(readBytes);
    this.#handedOut.add(buffer.buffer);
    return buffer;
  };

  sawBody(chunk: Buffer): void {
    if (!this.#handedOut.has(chunk.buffer)) this.#reused = this.next();
  }
}
