/** Values under paths of words. Following a path builds no string, and no empty branch is kept. */
export class HookTree<T> {
  #values: Set<T> | undefined;
  #branches: Map<string, HookTree<T>> | undefined;

  get values(): ReadonlySet<T> | undefined {
    return this.#values;
  }

  /** How many words lead on from here. */
  get width(): number {
    return this.#branches?.size ?? 0;
  }

  branch(word: string): HookTree<T> | undefined {
    return this.#branches?.get(word);
  }

  count(path: readonly string[]): number {
    const [word, ...rest] = path;
    return (word === undefined ? this.#values?.size : this.branch(word)?.count(rest)) ?? 0;
  }

  add(path: readonly string[], value: T): void {
    const [word, ...rest] = path;
    if (word === undefined) return void (this.#values ??= new Set()).add(value);
    const branch = this.branch(word) ?? new HookTree();
    (this.#branches ??= new Map()).set(word, branch);
    branch.add(rest, value);
  }

  delete(path: readonly string[], value: T): void {
    const [word, ...rest] = path;
    if (word === undefined) return void this.#values?.delete(value);
    const branch = this.branch(word);
    branch?.delete(rest, value);
    if (branch?.width === 0 && !branch.values?.size) this.#branches?.delete(word);
  }
}
