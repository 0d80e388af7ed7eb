import { setImmediate as nextTurn } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { Fifo } from "../base/index.ts";
import { maxBatchBytes, maxBatchEntries, type Change, type Entry } from "../cache/index.ts";
import type { FilterResult } from "../jq/index.ts";
import { maxBacklogBytes, Outbox } from "./outbox.ts";
import type { ChangeType, MonitorItem, MonitorUpdate } from "./types.ts";

export interface ProjectionOptions {
  /** What the cache holds now. */
  readonly entries: () => Entry[];
  readonly evaluate: (entries: readonly Entry[]) => Promise<FilterResult[]>;
  /** Whether an object that the watch calls deleted still exists. It never rejects. */
  readonly stillExists: (entry: Entry) => Promise<boolean>;
  readonly onProblem: (entry: Entry, problem: string) => void;
  readonly onFailure: (error: unknown) => void;
  readonly hasFilter: boolean;
  readonly keepObjects: boolean;
  readonly types: readonly ChangeType[];
  readonly maxBacklog: number;
}

/** An object with its last good value. */
interface Known {
  readonly entry: Entry;
  readonly value: unknown;
}

/** Turns a cache's changes into values, and into the updates that matter, in the same order. */
export class Projection {
  readonly outbox: Outbox;
  readonly counts = { added: 0, modified: 0, deleted: 0, suppressed: 0, emptied: 0, overflows: 0 };
  readonly #options: ProjectionOptions;
  readonly #inbox = new Fifo<Change>();
  #known: Map<string, Known> | undefined;
  #inboxBytes = 0;
  #isRebuildDue = false;
  #isWorking = false;
  #isStopped = false;

  constructor(options: ProjectionOptions) {
    this.#options = options;
    this.outbox = new Outbox({
      maxBacklog: options.maxBacklog,
      snapshot: () => this.snapshot() ?? [],
      onOverflow: () => void (this.counts.overflows += 1),
    });
  }

  get size(): number {
    return this.#known?.size ?? 0;
  }

  get isReady(): boolean {
    return this.#known !== undefined;
  }

  snapshot(): MonitorItem[] | undefined {
    return (
      this.#known && [...this.#known.values()].toSorted(byKey).map((known) => this.#item(known))
    );
  }

  /** Starts from what the cache holds now. */
  rebuild(): void {
    this.#inbox.clear();
    this.#inboxBytes = 0;
    this.#isRebuildDue = true;
    void this.#work();
  }

  accept(change: Change): void {
    if (this.#isRebuildDue) return;
    const maxChanges = Math.max(this.#options.maxBacklog, maxBatchEntries);
    if (this.#inbox.size >= maxChanges || this.#inboxBytes >= maxBacklogBytes) {
      this.counts.overflows += 1;
      return this.rebuild();
    }
    this.#inbox.push(change);
    this.#inboxBytes += change.current?.size ?? 0;
    void this.#work();
  }

  stop(error: unknown): void {
    this.#isStopped = true;
    this.#inbox.clear();
    this.outbox.end(error);
  }

  async #work(): Promise<void> {
    if (this.#isWorking) return;
    this.#isWorking = true;
    try {
      // Each batch gets a turn of the event loop of its own.
      while ((await nextTurn(true)) && !this.#isStopped) {
        if (this.#isRebuildDue) await this.#rebuild();
        else if (this.#inbox.size > 0) await this.#applyBatch();
        else break;
      }
    } catch (error) {
      this.#options.onFailure(error);
    }
    this.#isWorking = false;
  }

  async #rebuild(): Promise<void> {
    // From here on changes collect again, and they follow exactly these entries.
    this.#isRebuildDue = false;
    const rebuilt = new Map<string, Known>();
    const todo = new Fifo<Entry>();
    for (const entry of this.#options.entries()) {
      const known = this.#known?.get(entry.key);
      if (known?.entry === entry) rebuilt.set(entry.key, known);
      else todo.push(entry);
    }
    while (todo.size > 0) {
      const batch = takeBatch(todo, (entry) => entry);
      const results = await this.#options.evaluate(batch);
      for (const [index, entry] of batch.entries()) {
        const known = this.#withResult(entry, results[index]);
        if (known !== undefined) rebuilt.set(entry.key, known);
      }
      await nextTurn();
      if (this.#isStopped) return;
    }
    this.#known = rebuilt;
    this.outbox.restart();
  }

  async #applyBatch(): Promise<void> {
    const { evaluate, stillExists } = this.#options;
    const batch = takeBatch(this.#inbox, (change) => change.current);
    for (const { current } of batch) this.#inboxBytes -= current?.size ?? 0;
    const gone = batch.filter(({ current }) => current === undefined);
    const [results, areOutOfScope] = await Promise.all([
      evaluate(batch.flatMap(({ current }) => current ?? [])),
      Promise.all(
        gone.map(async ({ previous, origin }) => origin === "scope" || stillExists(previous!)),
      ),
    ]);
    for (const { previous, current } of batch) {
      if (current !== undefined) this.#store(current, results.shift());
      else this.#remove(previous!, areOutOfScope.shift() ? "out-of-scope" : "deleted");
    }
  }

  /** When the filter fails, an object keeps its last good value. One that has none is left out. */
  #withResult(entry: Entry, result: FilterResult | undefined): Known | undefined {
    if (result !== undefined && "value" in result) return { entry, value: result.value };
    this.#options.onProblem(entry, result?.problem ?? "");
    const before = this.#known?.get(entry.key);
    return before?.entry.uid === entry.uid ? { entry, value: before.value } : undefined;
  }

  #store(entry: Entry, result: FilterResult | undefined): void {
    const before = this.#known?.get(entry.key);
    const known = this.#withResult(entry, result);
    if (known === undefined) return;
    this.#known?.set(entry.key, known);
    if (before === undefined) return this.#emit(known, { type: "added" });

    const { hasFilter, keepObjects } = this.#options;
    const isSameVersion = before.entry.resourceVersion === entry.resourceVersion;
    const isSameValue = hasFilter
      ? isDeepStrictEqual(before.value, known.value)
      : isSameVersion && (!keepObjects || before.entry.isSameAs(entry));
    if (!isSameValue) {
      this.#emit(known, { type: "modified", previous: this.#item(before).value });
    } else if (!isSameVersion) this.counts.suppressed += 1;
  }

  #remove({ key, uid }: Entry, cause: "deleted" | "out-of-scope"): void {
    const known = this.#known?.get(key);
    if (known?.entry.uid !== uid) return;
    this.#known?.delete(key);
    if (this.size === 0) this.counts.emptied += 1;
    this.#emit(known, { type: "deleted", cause });
  }

  #emit(known: Known, update: { type: ChangeType; previous?: unknown; cause?: string }): void {
    this.counts[update.type] += 1;
    if (!this.#options.types.includes(update.type)) return;
    this.outbox.put({ ...update, item: this.#item(known) } as MonitorUpdate, known.entry.size);
  }

  /** The object is parsed only if somebody looks at it. */
  #item({ entry, value }: Known): MonitorItem {
    const { keepObjects, hasFilter } = this.#options;
    const ref = entry.reference;
    if (!keepObjects) return { ref, value };
    let object: object | undefined;
    const read = (): object => (object ??= entry.read());
    return {
      ref,
      get value() {
        return hasFilter ? value : read();
      },
      get object() {
        return read();
      },
    };
  }
}

function takeBatch<T>(queue: Fifo<T>, entryOf: (item: T) => Entry | undefined): T[] {
  const batch: T[] = [];
  for (let bytes = 0; queue.size > 0 && batch.length < maxBatchEntries && bytes < maxBatchBytes;) {
    const item = queue.shift() as T;
    batch.push(item);
    bytes += entryOf(item)?.size ?? 0;
  }
  return batch;
}

function byKey({ entry: a }: Known, { entry: b }: Known): number {
  if (a.namespace !== b.namespace) return (a.namespace ?? "") < (b.namespace ?? "") ? -1 : 1;
  return a.key < b.key ? -1 : 1;
}
