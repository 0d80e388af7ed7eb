import { setImmediate as nextTurn } from "node:timers/promises";
import { Fifo, isSameData, onDemand, settlesWithin, type Clock } from "../base/index.ts";
import {
  compareEntries,
  maxBatchBytes,
  maxBatchEntries,
  type Change,
  type Entry,
} from "../cache/index.ts";
import type { FilterResult } from "../jq/index.ts";
import { maxBacklogBytes, Outbox } from "./outbox.ts";
import type { ChangeType, MonitorItem, MonitorUpdate } from "./types.ts";

interface ProjectionOptions {
  /** What the cache holds now. */
  readonly entries: () => Entry[];
  readonly evaluate: (entries: readonly Entry[]) => Promise<FilterResult[]>;
  /** Whether an object that the watch calls deleted still exists. It never rejects, and may take for ever. */
  readonly stillExists: (entry: Entry, signal: AbortSignal) => Promise<boolean>;
  readonly onSuppressed: (entry: Entry, why: string) => void;
  readonly clock: Clock;
  readonly onProblem: (entry: Entry, problem: string) => void;
  readonly onFailure: (error: unknown) => void;
  readonly hasFilter: boolean;
  readonly origins?: readonly Change["origin"][] | undefined;
  readonly keepObjects: boolean;
  readonly types: readonly ChangeType[];
  readonly maxBacklog: number;
}

/** An object with its last good value. */
interface Known {
  readonly entry: Entry;
  readonly value: unknown;
}

type Cause = "deleted" | "out-of-scope";

interface LookUp {
  readonly controller: AbortController;
  readonly done: Promise<Cause>;
  cause?: Cause;
}

/** How long the changes behind a deletion wait for its cause. After that, they overtake it. */
const maxLookUpWaitMs = 1_000;

/** Turns a cache's changes into values, and into the updates that matter, in the same order. */
export class Projection {
  readonly outbox: Outbox;
  readonly counts = { added: 0, modified: 0, deleted: 0, suppressed: 0, emptied: 0, overflows: 0 };
  readonly #options: ProjectionOptions;
  readonly #inbox = new Fifo<Change>();
  /** By key, the deletions whose cause is still being looked up. */
  readonly #overtaken = new Map<string, { entry: Entry; lookUp: AbortController }>();
  #known: Map<string, Known> | undefined;
  #inboxBytes = 0;
  #isRebuildDue = false;
  #isWorking = false;
  #isStopped = false;
  #isSilent = false;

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

  get isBusy(): boolean {
    return this.#isWorking || this.#overtaken.size > 0 || !this.outbox.isAwaited;
  }

  snapshot(): MonitorItem[] | undefined {
    return (
      this.#known &&
      [...this.#known.values()]
        .toSorted((a, b) => compareEntries(a.entry, b.entry))
        .map((known) => this.#item(known))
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
    this.#inboxBytes += bytesOf(change);
    void this.#work();
  }

  stop(error: unknown): void {
    this.#isStopped = true;
    this.#inbox.clear();
    this.#dropLookUps();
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
    this.#dropLookUps();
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
    const { evaluate, clock } = this.#options;
    const batch = takeBatch(this.#inbox, (change) => change.current);
    for (const change of batch) this.#inboxBytes -= bytesOf(change);
    const gone = batch.filter(({ current }) => current === undefined);
    const lookUps = gone.map((change) => this.#lookUp(change));
    const [results] = await Promise.all([
      evaluate(batch.flatMap(({ current }) => current ?? [])),
      lookUps.length > 0 &&
        settlesWithin(Promise.all(lookUps.map(({ done }) => done)), {
          timeoutMs: maxLookUpWaitMs,
          clock,
        }),
    ]);
    for (const { previous, current, origin } of batch) {
      this.#isSilent = this.#options.origins?.includes(origin) === false;
      if (current !== undefined) this.#store(current, results.shift());
      else this.#removeWhenKnown(previous!, lookUps.shift()!);
    }
    this.#isSilent = false;
  }

  #lookUp({ previous, origin }: Change): LookUp {
    const controller = new AbortController();
    const exists = origin === "scope" || this.#options.stillExists(previous!, controller.signal);
    const lookUp: LookUp = {
      controller,
      done: Promise.resolve(exists).then((is) => (lookUp.cause = is ? "out-of-scope" : "deleted")),
    };
    return lookUp;
  }

  #removeWhenKnown(entry: Entry, { cause, done, controller }: LookUp): void {
    if (cause !== undefined) return this.#remove(entry, cause);
    if (this.#isStopped) return controller.abort();
    this.#overtaken.set(entry.key, { entry, lookUp: controller });
    void done.then((found) => {
      if (controller.signal.aborted) return;
      this.#overtaken.delete(entry.key);
      this.#remove(entry, found);
    });
  }

  /** An object's own changes stay in order, and the next one tells what the look-up has not. */
  #settleDeletionBefore({ key, uid }: Entry): void {
    const earlier = this.#overtaken.get(key);
    if (earlier === undefined) return;
    this.#overtaken.delete(key);
    earlier.lookUp.abort();
    this.#remove(earlier.entry, earlier.entry.uid === uid ? "out-of-scope" : "deleted");
  }

  #dropLookUps(): void {
    for (const { lookUp } of this.#overtaken.values()) lookUp.abort();
    this.#overtaken.clear();
  }

  /** When the filter fails, an object keeps its last good value. One that has none is left out. */
  #withResult(entry: Entry, result: FilterResult | undefined): Known | undefined {
    if (result !== undefined && "value" in result) return { entry, value: result.value };
    this.#options.onProblem(entry, result?.problem ?? "");
    const before = this.#known?.get(entry.key);
    return before?.entry.uid === entry.uid ? { entry, value: before.value } : undefined;
  }

  #store(entry: Entry, result: FilterResult | undefined): void {
    this.#settleDeletionBefore(entry);
    const before = this.#known?.get(entry.key);
    const known = this.#withResult(entry, result);
    if (known === undefined) return;
    this.#known?.set(entry.key, known);
    if (before === undefined) return this.#emit(known, { type: "added" });

    const { hasFilter, keepObjects } = this.#options;
    const isSameVersion = before.entry.resourceVersion === entry.resourceVersion;
    const isSameValue = hasFilter
      ? isSameData(before.value, known.value)
      : isSameVersion && (!keepObjects || before.entry.isSameAs(entry));
    if (!isSameValue) {
      this.#emit(known, { type: "modified", previous: this.#item(before).value });
    } else if (!isSameVersion) {
      this.counts.suppressed += 1;
      this.#options.onSuppressed(entry, "the filter gives the same value as before");
    }
  }

  #remove({ key, uid }: Entry, cause: Cause): void {
    const known = this.#known?.get(key);
    if (known?.entry.uid !== uid) return;
    this.#known?.delete(key);
    if (this.size === 0) this.counts.emptied += 1;
    this.#emit(known, { type: "deleted", cause });
  }

  #emit(known: Known, update: { type: ChangeType; previous?: unknown; cause?: string }): void {
    this.counts[update.type] += 1;
    if (this.#isSilent) return;
    if (!this.#options.types.includes(update.type)) {
      return this.#options.onSuppressed(known.entry, `types leaves out ${update.type}`);
    }
    this.outbox.put({ ...update, item: this.#item(known) } as MonitorUpdate, known.entry.size);
  }

  #item({ entry, value }: Known): MonitorItem {
    const { keepObjects, hasFilter } = this.#options;
    const ref = entry.reference;
    if (!keepObjects) return { ref, value };
    const content = new ItemContent(entry);
    return hasFilter ? withObject({ ref, value }, content) : withValueAndObject({ ref }, content);
  }
}

/** A change keeps both versions alive, but the older one is counted with the change before. */
function bytesOf({ current, previous }: Change): number {
  return (current ?? previous)?.size ?? 0;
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

/** The members of an item that need its object, which is parsed only if somebody looks at it. */
class ItemContent {
  readonly #entry: Entry;
  #object: object | undefined;

  constructor(entry: Entry) {
    this.#entry = entry;
  }

  get object(): object {
    return (this.#object ??= this.#entry.read());
  }

  get value(): object {
    return this.object;
  }
}

const withObject = onDemand<ItemContent, "object">(["object"]);
const withValueAndObject = onDemand<ItemContent, "value" | "object">(["value", "object"]);
