import * as dependencies from "#dependencies";
import {
  MessageChannel,
  receiveMessageOnPort,
  Worker,
  type MessagePort,
} from "node:worker_threads";
import { deferred, ignore } from "../base/index.ts";

export interface JqSetup {
  /** All are compiled, and the first is run. */
  readonly filters: readonly string[];
  readonly port: MessagePort;
  /** Set to 1 once the first message has been posted. */
  readonly started: Int32Array;
}

/** The worker's first message. */
export type JqStart =
  { readonly problem?: undefined } | { readonly problem: string; readonly index: number };

export interface Thread {
  readonly worker: Worker;
  readonly port: MessagePort;
}

const startTimeoutMs = 60_000;
const maxFilterLength = 64 * 1024;

export function checkJqText(filter: unknown): void {
  if (typeof filter !== "string" || filter.length > maxFilterLength) {
    throw new TypeError("jq must be a filter of at most 64 KiB, such as .status.phase");
  }
}

/** Blocks for the moment that it takes to compile, so that a mistake fails where it was made. */
export function startThreadNow(filter: string): Thread {
  const { worker, port, started } = spawn([filter]);
  Atomics.wait(started, 0, 0, startTimeoutMs);
  const { problem } = (receiveMessageOnPort(port)?.message ?? {
    problem: "jq did not start",
  }) as JqStart;
  if (problem === undefined) return { worker, port };
  void worker.terminate();
  throw new SyntaxError(`The jq filter is not valid: ${problem}`);
}

/** Rejects if a filter is not valid. `user` names its monitor in the error. */
export async function startThread(
  filters: readonly { filter: string; user?: string }[],
): Promise<Thread> {
  const { worker, port } = spawn(filters.map(({ filter }) => filter));
  const { promise, resolve, reject } = deferred<JqStart>();
  port.once("message", resolve);
  worker.once("exit", () => {
    // After a wrong filter the worker ends, and word of that can overtake its message.
    const last = receiveMessageOnPort(port);
    if (last === undefined) reject(new Error("jq could not be started"));
    else resolve(last.message as JqStart);
  });
  const start = await promise.catch((error: unknown) => {
    port.close();
    throw error;
  });
  if (start.problem === undefined) return { worker, port };
  await worker.terminate();
  const user = filters[start.index]?.user;
  throw new SyntaxError(
    `The jq filter${user ? ` of the monitor ${user}` : ""} is not valid: ${start.problem}`,
  );
}

/** Compiles any number of filters on one thread, without blocking this one. */
export async function checkJqFilters(
  filters: readonly { filter: string; user: string }[],
): Promise<void> {
  if (filters.length > 0) await (await startThread(filters)).worker.terminate();
}

function spawn(filters: readonly string[]): Thread & { started: Int32Array } {
  const { port1: port, port2 } = new MessageChannel();
  const started = new Int32Array(new SharedArrayBuffer(4));
  // As text, since a bundled operator has no file to start a worker from.
  const worker = new Worker(dependencies.jqWorkerSource(), {
    eval: true,
    workerData: { filters, port: port2, started } satisfies JqSetup,
    transferList: [port2],
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: 4 },
  });
  // A crash is reported by the exit that follows it.
  worker.on("error", ignore).unref();
  return { worker, port, started };
}
