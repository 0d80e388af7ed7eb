import {
  MessageChannel,
  receiveMessageOnPort,
  Worker,
  type MessagePort,
} from "node:worker_threads";
import { deferred, freezeTree, ignore, type Clock } from "../base/index.ts";
import { membersSeenBy } from "./members.ts";

export interface JqSetup {
  readonly filter: string;
  readonly port: MessagePort;
  /** Set to 1 once the first message has been posted. */
  readonly started: Int32Array;
}

export interface JqStart {
  readonly problem?: string;
}

interface Thread {
  readonly worker: Worker;
  readonly port: MessagePort;
}

type Reply = { readonly output: string } | { readonly problem: string; readonly isTimeout?: true };

const startTimeoutMs = 60_000;
const maxFilterLength = 64 * 1024;

/** A value, or why the filter gave none. */
export type FilterResult = { readonly value: unknown } | { readonly problem: string };

export interface JqInput {
  /** The object as JSON. With `only`, its other top-level members may be left out. */
  json(only?: readonly string[]): string;
}

/** Runs a jq filter on a worker thread, in batches: a call costs ten times what an object does. */
export class JqFilter {
  readonly #filter: string;
  readonly #members: readonly string[] | undefined;
  readonly #timing: { clock: Clock; timeoutMs: number };
  #thread: Thread | undefined;
  #tail: Promise<unknown> = Promise.resolve();
  #isClosed = false;
  /** Until the filter has ended for one object, each timeout makes it likelier that it never does. */
  #timeoutsLeft = 10;

  /** Blocks for the moment that it takes to compile, so that a mistake fails where it was made. */
  constructor(filter: string, timing: { clock: Clock; timeoutMs: number }) {
    if (typeof filter !== "string" || filter.length > maxFilterLength) {
      throw new TypeError("jq must be a filter of at most 64 KiB, such as .status.phase");
    }
    this.#filter = filter;
    this.#members = membersSeenBy(filter);
    this.#timing = timing;
    const { worker, port, started } = this.#spawn();
    Atomics.wait(started, 0, 0, startTimeoutMs);
    const start = receiveMessageOnPort(port)?.message as JqStart | undefined;
    if (start === undefined || start.problem !== undefined) {
      void worker.terminate();
      const problem = start?.problem?.replace(/^jq: error: | at <top-level>,/g, " ").trim();
      throw new SyntaxError(`The jq filter is not valid: ${problem ?? "jq did not start"}`);
    }
    this.#thread = { worker, port };
  }

  evaluate(inputs: readonly JqInput[]): Promise<FilterResult[]> {
    const results = this.#tail.then(() => (inputs.length === 0 ? [] : this.#evaluate(inputs)));
    this.#tail = results.catch(ignore);
    return results;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#thread?.worker.terminate();
  }

  async #evaluate(
    inputs: readonly JqInput[],
    timeoutMs = this.#timing.timeoutMs,
  ): Promise<FilterResult[]> {
    const texts = inputs.map((input) => input.json(this.#members));
    const reply = await this.#run(texts.join("\n"), timeoutMs);
    const lines = "output" in reply ? reply.output.split("\n").filter((line) => line !== "") : [];
    if (lines.length === inputs.length) {
      this.#timeoutsLeft = Infinity;
      return lines.map(resultOf);
    }
    if (inputs.length > 1) {
      // One object has spoilt the batch. Only by itself can it be told from the others.
      const results: FilterResult[] = [];
      for (const input of inputs) results.push(...(await this.#evaluate([input], timeoutMs / 5)));
      return results;
    }
    if ("output" in reply) return [{ problem: "jq halted, or could not read the object" }];
    if (reply.isTimeout && --this.#timeoutsLeft === 0) {
      throw new Error(`The jq filter does not end: for each object so far, ${reply.problem}`);
    }
    return [{ problem: reply.problem }];
  }

  async #run(inputs: string, timeoutMs: number): Promise<Reply> {
    const { clock } = this.#timing;
    const { worker, port } = (this.#thread ??= await this.#restart());
    const { promise, resolve } = deferred<Reply>();
    const onOutput = (output: string): void => resolve({ output });
    const onExit = (): void => resolve({ problem: "jq crashed, most likely for want of memory" });
    const timer = clock.after(timeoutMs, () => {
      // After a blocked event loop, the timer fires before an response that came in time is seen.
      const output = receiveMessageOnPort(port)?.message as string | undefined;
      if (output !== undefined) resolve({ output });
      else resolve({ problem: `jq was stopped after ${timeoutMs} ms`, isTimeout: true });
    });
    port.once("message", onOutput).postMessage(inputs);
    worker.once("exit", onExit);
    const reply = this.#isClosed ? { problem: "the monitor is closed" } : await promise;
    timer.cancel();
    port.off("message", onOutput);
    worker.off("exit", onExit);
    if ("problem" in reply) {
      this.#thread = undefined;
      await worker.terminate();
    }
    if (this.#isClosed) throw new Error("The monitor is closed");
    return reply;
  }

  async #restart(): Promise<Thread> {
    if (this.#isClosed) throw new Error("The monitor is closed");
    const { worker, port } = this.#spawn();
    const { promise, resolve, reject } = deferred<JqStart>();
    port.once("message", resolve);
    worker.once("exit", () => reject(new Error("jq could not be started again")));
    await promise;
    return { worker, port };
  }

  #spawn(): Thread & { started: Int32Array } {
    const { port1: port, port2 } = new MessageChannel();
    const started = new Int32Array(new SharedArrayBuffer(4));
    // The built file, also when this module runs from source.
    const worker = new Worker(new URL("../../dist/jq/worker.js", import.meta.url), {
      workerData: { filter: this.#filter, port: port2, started } satisfies JqSetup,
      transferList: [port2],
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 4 },
    });
    // A crash is reported by the exit that follows it.
    worker.on("error", ignore).unref();
    return { worker, port, started };
  }
}

function resultOf(line: string): FilterResult {
  let result: { values?: unknown[]; problem?: string };
  try {
    result = JSON.parse(line) as typeof result;
  } catch {
    return { problem: "jq's output is nested too deeply" };
  }
  const { values, problem = "" } = result;
  if (values === undefined) return { problem };
  return { value: freezeTree(values.length > 1 ? values : (values[0] ?? null)) };
}
