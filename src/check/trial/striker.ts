// Stands in the way of the operator's writes, to the server or to other systems, and lets a fault strike at one.
import { deferred, ignore } from "../../base/index.ts";
import type { CallOutcome, CallReport, Verdict } from "../operators/external-tap.ts";
import type { OperatorWrite } from "./ledger.ts";
import type { OpenWrite, WriteRecorder } from "./writes.ts";

/** Strikes at one of the operator's writes in a step. */
export interface WriteFault {
  /** A function is called while the response is held. */
  readonly type:
    "crash" | "crash-before" | "lost-reply" | "failed-write" | (() => Promise<unknown>);
  readonly action: string;
  /** Counted from 0: among the attempts for a fault that comes first, and otherwise among the changes. */
  readonly nth: number;
}

type After<R> = (response: R) => Promise<"pass" | "lose">;

interface Options {
  readonly writes: WriteRecorder;
  /** Checks a change, and gives its number among the step's changes with that action. */
  readonly onChange: (change: OperatorWrite) => Promise<number>;
  /** Ends the present life: with `undefined` for a crash, and otherwise with what is wrong. */
  readonly interrupt: (error: Error | undefined) => void;
}

export class Striker {
  fault: WriteFault | undefined;
  hasStruck = false;
  readonly #options: Options;
  readonly #writing = new Set<Promise<unknown>>();
  /** By their numbers, the present life's calls to other systems that have not ended. */
  readonly #calls = new Map<number, After<CallOutcome>>();
  #isCutOff = false;

  constructor(options: Options) {
    this.#options = options;
  }

  beginLife(): void {
    this.#isCutOff = false;
    this.#calls.clear();
  }

  /** From now on, no write of the present life is let through. */
  async cutOff(): Promise<void> {
    this.#isCutOff = true;
    await Promise.allSettled(this.#writing);
  }

  async onWrite<R>(begin: () => Promise<OpenWrite<R>>): Promise<After<R> | "fail"> {
    if (this.#isCutOff) return new Promise(ignore);
    const { promise: written, resolve } = deferred();
    // A request whose sender is killed halfway never gets a response.
    const timer = setTimeout(resolve, 10_000).unref();
    this.#writing.add(written);
    void written.then(() => {
      clearTimeout(timer);
      return this.#writing.delete(written);
    });
    const fail = (error: unknown): never => {
      resolve();
      this.#options.interrupt(error as Error);
      throw error;
    };

    const write = await begin().catch(fail);
    const { type, action, nth } = this.fault ?? {};
    const comesFirst = type === "crash-before" || type === "failed-write";
    if (comesFirst && write.action === action && write.attempt === nth) {
      resolve();
      this.hasStruck = true;
      return type === "failed-write" ? "fail" : this.#crash();
    }
    return async (response) => {
      const change = await write.end(response).catch(fail);
      resolve();
      return change ? this.#afterChange(change).catch(fail) : "pass";
    };
  }

  async onExternalCall({ call, outcome }: CallReport): Promise<Verdict> {
    const { writes } = this.#options;
    if (outcome !== undefined) {
      const after = this.#calls.get(call.number);
      this.#calls.delete(call.number);
      return { fails: (await after?.(outcome)) === "lose" };
    }
    const after = await this.onWrite(() => writes.beginCall(call));
    if (after === "fail") return { fails: true };
    this.#calls.set(call.number, after);
    return { expected: writes.externals.expectedBy(call) };
  }

  async #afterChange(change: OperatorWrite): Promise<"pass" | "lose"> {
    const { type, action, nth } = this.fault ?? {};
    const isDue = (await this.#options.onChange(change)) === nth && change.action === action;
    if (!isDue || type === "crash-before" || type === "failed-write") return "pass";
    this.hasStruck = true;
    if (type === "crash") return this.#crash();
    if (type === "lost-reply") return "lose";
    await type?.();
    return "pass";
  }

  #crash(): Promise<never> {
    this.#isCutOff = true;
    this.#options.interrupt(undefined);
    return new Promise(ignore);
  }
}
