// Runs jq on a thread of its own, which can be stopped when a filter does not end.
import { workerData } from "node:worker_threads";
import type { JqSetup, JqStart } from "./filter.ts";

const { filter, port, started } = workerData as JqSetup;

/** Each input gives exactly one line, whatever the filter outputs or throws. */
const program = `try {values: [(${filter}\n\n)]} catch {problem: tostring}`;

async function start(): Promise<JqStart> {
  const jq = await (await import("jq-wasm")).loadJq();
  // Without input, the filter is compiled and not run. It goes unwrapped, for true positions.
  const { exitCode, stderr } = jq.raw("", filter, ["--"]);
  if (exitCode !== 0) return { problem: stderr.replace(/\njq: \d+ compile errors?$/, "") };
  port.on("message", (inputs: string) => {
    port.postMessage(jq.raw(inputs, program, ["-c"]).stdout);
  });
  return {};
}

port.postMessage(await start().catch((error: unknown) => ({ problem: String(error) })));
Atomics.store(started, 0, 1);
Atomics.notify(started, 0);
