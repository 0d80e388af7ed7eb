/** A trie of sets. Following a path builds no string, and no empty branch is kept. */
export class PathIndex<T> {
  #values: Set<T> | undefined;
  #branches: Map<string, PathIndex<T>> | undefined;

  get values(): ReadonlySet<T> | undefined {
    return this.#values;
  }

  get branches(): ReadonlyMap<string, PathIndex<T>> | undefined {
    return this.#branches;
  }

  /** How many branches lead on from here. */
  get width(): number {
    return this.#branches?.size ?? 0;
  }

  branch(step: string): PathIndex<T> | undefined {
    return this.#branches?.get(step);
  }

  count(path: readonly string[]): number {
    const [step, ...rest] = path;
    return (step === undefined ? this.#values?.size : this.branch(step)?.count(rest)) ?? 0;
  }

  add(path: readonly string[], value: T): void {
    const [step, ...rest] = path;
    if (step === undefined) return void (this.#values ??= new Set()).add(value);
    const branch = this.branch(step) ?? new PathIndex();
    (this.#branches ??= new Map()).set(step, branch);
    branch.add(rest, value);
  }

  delete(path: readonly string[], value: T): void {
    const [step, ...rest] = path;
    if (step === undefined) return void this.#values?.delete(value);
    const branch = this.branch(step);
    branch?.delete(rest, value);
    if (branch?.width === 0 && !branch.values?.size) this.#branches?.delete(step);
  }
}
