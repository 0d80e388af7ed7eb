import { isTurnSpent, laterTurn, SetMap } from "../../base/index.ts";
import { valuesAt } from "../../resource/index.ts";
import type { Entry } from "./entry.ts";

/** The keys of a store by the values at one path. Changed objects are parsed only when it is next used. */
export class FieldIndex {
  usedAt = 0;
  readonly #steps: readonly string[];
  readonly #entryAt: (key: string) => Entry | undefined;
  readonly #keys = new SetMap<string, string>();
  readonly #values = new Map<string, readonly string[]>();
  readonly #changed: Set<string>;

  constructor(
    steps: readonly string[],
    store: { keys: Iterable<string>; entryAt: (key: string) => Entry | undefined },
  ) {
    this.#steps = steps;
    this.#entryAt = store.entryAt;
    this.#changed = new Set(store.keys);
  }

  noteChange(key: string): void {
    // A key that came and went unseen must not stay behind.
    if (this.#entryAt(key) === undefined) this.#update(key);
    else this.#changed.add(key);
  }

  /** Takes in the changes, and gives way to the event loop as it does. */
  async catchUp(): Promise<void> {
    for (const key of this.#changed) {
      this.#update(key);
      if (isTurnSpent()) await laterTurn();
    }
  }

  keysWith(value: string): ReadonlySet<string> {
    for (const key of this.#changed) this.#update(key);
    return this.#keys.get(value) ?? new Set();
  }

  #update(key: string): void {
    this.#changed.delete(key);
    for (const value of this.#values.get(key) ?? []) this.#keys.delete(value, key);
    const entry = this.#entryAt(key);
    const values = entry === undefined ? [] : valuesAt(entry.read(), this.#steps);
    for (const value of values) this.#keys.add(value, key);
    if (values.length > 0) this.#values.set(key, values);
    else this.#values.delete(key);
  }
}
