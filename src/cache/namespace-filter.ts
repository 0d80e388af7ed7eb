/**
 * Lets one cluster-wide watch serve the namespaces that a label selects. Objects of any other are
 * skipped. When such a namespace is selected later, it has to be listed before its changes count.
 */
export class NamespaceFilter {
  /** Called when the watch has to make way for a list. */
  onListDue: (() => void) | undefined;
  readonly #selected = new Set<string>();
  /** The namespaces of which an object was skipped or dropped since the last full list began. */
  #skipped = new Set<string>();
  /** Those skipped before the full list in progress. The store lacks them until that is complete. */
  readonly #stale = new Set<string>();

  selects(namespace: string): boolean {
    return this.#selected.has(namespace);
  }

  /** Whether objects of the namespace are kept as they come. */
  holds(namespace: string): boolean {
    return this.#selected.has(namespace) && !this.#skipped.has(namespace);
  }

  /** The same for an object that has come, which is noted if it is skipped. */
  admits(namespace: string): boolean {
    if (this.holds(namespace)) return true;
    this.#skipped.add(namespace);
    return false;
  }

  /** Whether the store lacks objects of this selected namespace. Default: of any. */
  isLoading(namespace?: string): boolean {
    if (namespace === undefined) return [...this.#selected].some((each) => this.isLoading(each));
    return this.selects(namespace) && (this.#skipped.has(namespace) || this.#stale.has(namespace));
  }

  /** The namespaces that have to be listed before the watch goes on. */
  due(): string[] {
    return [...this.#selected].filter((namespace) => this.#skipped.has(namespace));
  }

  select(namespace: string): void {
    this.#selected.add(namespace);
    if (this.#skipped.has(namespace)) this.onListDue?.();
  }

  unselect(namespace: string): void {
    this.#selected.delete(namespace);
    this.#skipped.add(namespace);
  }

  /** All objects of the namespace are in the store. */
  noteComplete(namespace: string): void {
    this.#skipped.delete(namespace);
  }

  beginFullList(): void {
    for (const namespace of this.#skipped) this.#stale.add(namespace);
    this.#skipped = new Set();
  }

  endFullList(): void {
    this.#stale.clear();
  }
}
