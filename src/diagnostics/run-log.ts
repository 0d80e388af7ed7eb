import { callAll, Fifo } from "../base/index.ts";
import type { RunHistory, RunNote } from "../controller/index.ts";
import { Registry } from "../lifecycle/index.ts";
import { findCycle, type Writer } from "./cycles.ts";

export const maxRunsPerKey = 10;

interface FailedRun {
  readonly controller: string;
  readonly key: string;
  readonly error: unknown;
}

/** The runs of one key, newest first. */
interface KeyRuns {
  readonly key: string;
  readonly byKey: Map<string, KeyRuns>;
  runs: RunNote[];
}

/** The recent runs of all an operator's keys. It is bounded, and the oldest are forgotten first. */
export class RunLog {
  readonly failureListeners = new Registry<(run: FailedRun) => void>();
  readonly #capacity: number;
  readonly #keeping: Pick<RunHistory, "keepsDetails" | "keepsEvents">;
  readonly #controllers = new Map<string, { kind: string; byKey: Map<string, KeyRuns> }>();
  /** A key is here once for each of its runs. */
  readonly #order = new Fifo<KeyRuns>();

  constructor(capacity: number, { keepsDetails = false, keepsEvents = false } = {}) {
    this.#capacity = capacity;
    this.#keeping = { keepsDetails, keepsEvents };
  }

  /** Its controllers and their runs. It is 0 when all have been closed. */
  get size(): number {
    return this.#controllers.size + this.#order.size;
  }

  /** The history of one controller, which `close` forgets. */
  open(controller: string, kind: string): RunHistory & { readonly close: () => void } {
    const byKey = new Map<string, KeyRuns>();
    this.#controllers.set(controller, { kind, byKey });
    let isOpen = true;
    return {
      ...this.#keeping,
      add: (key, note) => {
        if (isOpen) this.#add(byKey.get(key) ?? { key, byKey, runs: [] }, note);
      },
      noteFailure: (key, error) => callAll(this.failureListeners.all())({ controller, key, error }),
      runsOf: (key) => byKey.get(key)?.runs ?? [],
      forget: (key) => {
        byKey.get(key)?.runs.splice(0);
        byKey.delete(key);
      },
      cycleThrough: (key) => {
        const runs = byKey.get(key)?.runs ?? [];
        return findCycle({ controller, object: `${kind} ${key}`, runs }, this.#writers());
      },
      close: () => {
        isOpen = false;
        this.#controllers.delete(controller);
        for (let left = this.#order.size; left > 0; left--) {
          const held = this.#order.shift()!;
          if (held.byKey !== byKey) this.#order.push(held);
        }
      },
    };
  }

  runsOf({ controller, key }: { controller: string; key: string }): readonly RunNote[] {
    return this.#controllers.get(controller)?.byKey.get(key)?.runs ?? [];
  }

  #add(held: KeyRuns, note: RunNote): void {
    const earlier = held.runs;
    held.runs = [note].concat(earlier.slice(0, maxRunsPerKey - 1));
    held.byKey.set(held.key, held);
    if (earlier.length === maxRunsPerKey) return;

    this.#order.push(held);
    if (this.#order.size <= this.#capacity) return;
    const oldest = this.#order.shift()!;
    const wasLast = oldest.runs.pop() !== undefined && oldest.runs.length === 0;
    if (wasLast) oldest.byKey.delete(oldest.key);
  }

  #writers(): Writer[] {
    return [...this.#controllers].flatMap(([controller, { kind, byKey }]) =>
      Array.from(byKey.values(), ({ key, runs }) => ({
        controller,
        object: `${kind} ${key}`,
        runs,
      })),
    );
  }
}
