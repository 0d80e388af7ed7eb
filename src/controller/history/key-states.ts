import type { KeyOwnership } from "../../queue/index.ts";
import type { Declaration } from "../declaration.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { Scheduler } from "../keys/scheduler.ts";
import type { RunNote } from "../run/notes.ts";
import { explainRuns, type Explanation } from "./explain.ts";
import { isFight } from "./fights.ts";
import type { Actor } from "./loops.ts";

/** A key that has work ahead of it. */
export interface PendingKey {
  readonly controller: string;
  readonly key: string;
  readonly state: string;
  /** 0 if it runs, or waits for a worker. */
  readonly dueInMs: number;
  /** It is being retried with backoff, and not at a time that a `RetryableError` chose. */
  readonly isBackingOff: boolean;
  /** Another writer has kept undoing its writes, so a change may wait some seconds for its run. */
  readonly isInFight: boolean;
  readonly runs: readonly RunNote[];
}

/** What one controller's keys are doing, for `explain`, the debug page and the test kit. */
export class KeyStates {
  readonly #scheduler: Scheduler;
  readonly #declaration: Declaration;
  readonly #ownership: KeyOwnership;

  constructor(
    scheduler: Scheduler,
    { declaration, ownership }: { declaration: Declaration; ownership: KeyOwnership },
  ) {
    this.#scheduler = scheduler;
    this.#declaration = declaration;
    this.#ownership = ownership;
  }

  stateOf(key: string): string {
    const record = this.#scheduler.find(key);
    if (record === undefined) return this.#ownership.owns(key) ? "unknown" : "not-owned";
    if (record.run !== undefined) return "running";
    if (record.failure !== undefined) return record.failure.isTerminal ? "failed" : "failing";
    const dueInMs = this.#scheduler.queue.dueInMs(key);
    return dueInMs === undefined ? "idle" : dueInMs > 0 ? "scheduled" : "queued";
  }

  explain(key: string): Explanation {
    const holder = this.#ownership.holderOf?.(key);
    return {
      state: this.stateOf(key),
      runs: explainRuns(this.#scheduler.find(key)?.history),
      ...(holder && { holder }),
    };
  }

  pending(): PendingKey[] {
    return [...this.#scheduler.records()].flatMap(
      ({ key, run, retries, isRetryChosen, rewrites, history: runs = [] }) => {
        const dueInMs = run ? 0 : this.#scheduler.queue.dueInMs(key);
        const isBackingOff = retries > 0 && !isRetryChosen;
        const isInFight = [...(rewrites?.values() ?? [])].some(isFight);
        return dueInMs === undefined
          ? []
          : [
              {
                controller: this.#declaration.name,
                key,
                state: this.stateOf(key),
                dueInMs,
                isBackingOff,
                isInFight,
                runs,
              },
            ];
      },
    );
  }

  actorOf({ key, history: runs = [] }: KeyRecord): Actor {
    const { name: controller, kind } = this.#declaration;
    return { controller, object: `${kind.kind} ${key}`, runs };
  }

  actors(): Actor[] {
    return [...this.#scheduler.records()]
      .filter(({ history }) => history !== undefined)
      .map((record) => this.actorOf(record));
  }
}
