import { deferred, Fifo, type Deferred } from "../base/index.ts";
import type { MonitorItem, MonitorUpdate } from "./types.ts";

export const maxBacklogBytes = 64 * 1024 * 1024;

interface Options {
  readonly maxBacklog: number;
  readonly snapshot: () => MonitorItem[];
  readonly onOverflow: () => void;
}

/**
 * The updates that the consumer has not taken yet. A snapshot is made only when it is taken, so it
 * covers every change before that moment, and the changes that follow it repeat nothing.
 */
export class Outbox {
  /** Whether the consumer waits for an update. */
  isAwaited = false;
  takenBytes = 0;
  readonly #options: Options;
  readonly #changes = new Fifo<{ update: MonitorUpdate; bytes: number }>();
  #bytes = 0;
  #isSnapshotDue = false;
  #isPaused = false;
  #end: { error: unknown } | undefined;
  #wake: Deferred<void> | undefined;

  constructor(options: Options) {
    this.#options = options;
  }

  /** `bytes` is the size of the object that the update keeps alive. */
  put(update: MonitorUpdate, bytes: number): void {
    if (this.#isSnapshotDue) return;
    if (this.#changes.size >= this.#options.maxBacklog || this.#bytes >= maxBacklogBytes) {
      this.#options.onOverflow();
      return this.restart();
    }
    this.#changes.push({ update, bytes });
    this.#bytes += bytes;
    this.#wake?.resolve();
  }

  /** A snapshot takes the place of whatever waits. */
  restart(): void {
    this.#changes.clear();
    this.#bytes = 0;
    this.#isSnapshotDue = true;
    this.#wake?.resolve();
  }

  setPaused(isPaused: boolean): void {
    this.#isPaused = isPaused;
    this.#wake?.resolve();
  }

  /** With an error, the consumer's loop throws it. */
  end(error: unknown): void {
    this.#end ??= { error };
    this.#changes.clear();
    this.#wake?.resolve();
  }

  /** The next update, or `undefined` at the end. */
  async take(): Promise<MonitorUpdate | undefined> {
    while (this.#end === undefined) {
      if (!this.#isPaused && this.#isSnapshotDue) {
        this.#isSnapshotDue = false;
        return { type: "snapshot", items: this.#options.snapshot() };
      }
      const next = this.#isPaused ? undefined : this.#changes.shift();
      if (next !== undefined) {
        this.takenBytes = next.bytes;
        this.#bytes -= next.bytes;
        return next.update;
      }
      this.isAwaited = true;
      await (this.#wake = deferred()).promise;
      this.isAwaited = false;
    }
    if (this.#end.error !== undefined) throw this.#end.error;
    return undefined;
  }
}
