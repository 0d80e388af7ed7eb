import { receiveMessageOnPort } from "node:worker_threads";
import { deferred, freezeTree, ignore, type Clock } from "../base/index.ts";
import { membersSeenBy } from "./members.ts";
import { startThread, startThreadNow, type Thread } from "./thread.ts";

type Reply = { readonly output: string } | { readonly problem: string; readonly isTimeout?: true };

/** A value, or why the filter gave none. */
export type FilterResult = { readonly value: unknown } | { readonly problem: string };

interface JqInput {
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

  constructor(filter: string, timing: { clock: Clock; timeoutMs: number }) {
    this.#filter = filter;
    this.#members = membersSeenBy(filter);
    this.#timing = timing;
  }

  /** Throws if the filter is not valid. Without this call, the first evaluation finds that out. */
  compileNow(): void {
    this.#thread = startThreadNow(this.#filter);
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
    this.#thread ??= await this.#start();
    const { worker, port } = this.#thread;
    const { promise, resolve } = deferred<Reply>();
    const onOutput = (output: string): void => resolve({ output });
    const onExit = (): void => resolve({ problem: "jq crashed, most likely for want of memory" });
    const timer = clock.after(timeoutMs, () => {
      // After a blocked event loop, the timer fires before a response that came in time is seen.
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

  async #start(): Promise<Thread> {
    if (this.#isClosed) throw new Error("The monitor is closed");
    return startThread([{ filter: this.#filter }]);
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
