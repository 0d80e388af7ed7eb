// Runs jq on a thread of its own, which can be stopped when a filter does not end.
import { workerData } from "node:worker_threads";
import { loadJq } from "jq-wasm/inline";
import type { JqSetup, JqStart } from "./thread.ts";

const { filters, port, started } = workerData as JqSetup;

/** Each input gives exactly one line, whatever the filter outputs or throws. */
const program = `try {values: [(${filters[0]}\n\n)]} catch {problem: tostring}`;

async function start(): Promise<JqStart> {
  const jq = await loadJq();
  for (const [index, filter] of filters.entries()) {
    // Without input, the filter is compiled and not run. It goes unwrapped, for true positions.
    const { exitCode, stderr } = jq.raw("", filter, ["--"]);
    const noise = /^jq: error: | at <top-level>,|\njq: \d+ compile errors?$/g;
    if (exitCode !== 0) return { index, problem: stderr.replace(noise, " ").trim() };
  }
  port.on("message", (inputs: string) => {
    port.postMessage(jq.raw(inputs, program, ["-c"]).stdout);
  });
  return {};
}

function announce(outcome: JqStart): void {
  port.postMessage(outcome);
  Atomics.store(started, 0, 1);
  Atomics.notify(started, 0);
}

start().then(announce, (error: unknown) => announce({ index: 0, problem: String(error) }));
