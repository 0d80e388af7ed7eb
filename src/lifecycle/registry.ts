/** What services announce to each other, such as caches and pages. Each entry has a remover. */
export class Registry<T> {
  /** Each is wrapped, so that two services can announce the same value. */
  readonly #entries = new Set<{ readonly value: T }>();

  /** Returns the way to remove it, which may be called more than once. */
  add(value: T): () => void {
    const entry = { value };
    this.#entries.add(entry);
    return () => void this.#entries.delete(entry);
  }

  /** In the order in which they were added. */
  all(): T[] {
    return Array.from(this.#entries, ({ value }) => value);
  }
}
