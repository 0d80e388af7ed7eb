import { deferred, type Deferred } from "../base/index.ts";
import { Entry } from "./storage/entry.ts";

/** Gives the value to keep in place of each object, in order. It handles its own errors. */
export type Project = (entries: readonly Entry[]) => Promise<unknown[]>;

/** The most whole objects that a filter is given at a time. */
export const maxBatchEntries = 200;
export const maxBatchBytes = 4 * 1024 * 1024;

/** Whole objects that wait longer outlive the young generation, and then stay until a full collection. */
const maxWaitingEntries = 50;

/**
 * What comes off the wire, on its way to the store, in order. Without a `Project` it goes straight
 * through. With one, only a batch or two of whole objects is held at any time.
 */
export class ProjectionBuffer {
  readonly #project: Project | undefined;
  #steps: { entry: Entry | undefined; apply: (entry: Entry) => void }[] = [];
  #bytes = 0;
  #pumping: Promise<void> | undefined;
  #room: Deferred<void> | undefined;

  constructor(project: Project | undefined) {
    this.#project = project;
  }

  put(entry: Entry, apply: (entry: Entry) => void): void {
    if (this.#project === undefined) return apply(entry);
    this.#steps.push({ entry, apply });
    this.#bytes += entry.size;
    this.#pumping ??= this.#pump(this.#project);
  }

  /** Runs the step once everything before it has been applied. */
  afterPending(step: () => void): void {
    if (this.#pumping === undefined) step();
    else this.#steps.push({ entry: undefined, apply: step });
  }

  /** A promise if reading should wait. */
  readonly backpressure = (): Promise<void> | undefined => {
    const isFull = this.#steps.length >= maxWaitingEntries || this.#bytes >= maxBatchBytes;
    return isFull ? (this.#room ??= deferred()).promise : undefined;
  };

  async drained(): Promise<void> {
    await this.#pumping;
  }

  async #pump(project: Project): Promise<void> {
    await Promise.resolve(); // The rest of the chunk that is being read joins the first batch.
    while (this.#steps.length > 0) {
      const steps = this.#steps;
      this.#steps = [];
      this.#bytes = 0;
      this.#room?.resolve();
      this.#room = undefined;
      const projections = await project(steps.flatMap(({ entry }) => entry ?? []));
      let next = 0;
      for (const { entry, apply } of steps) {
        apply((entry && new Entry(entry, { projected: projections[next++] })) as Entry);
      }
    }
    this.#pumping = undefined;
  }
}
