import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { checkout } from "./programs.js";
import type { Setting } from "./setting.js";

/** Runs `keelson check` as a user does, with the start of its servers. A small run does one case. */
export async function measureChecks({ sizes, record }: Setting): Promise<void> {
  const only = sizes.widgets < 1_000 ? ["--only", "crash:3"] : [];
  const args = ["dist/cli/main.js", "check", "bench/checked/operator.ts", "--json", ...only];
  const startedAt = performance.now();
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: checkout });
  const seconds = (performance.now() - startedAt) / 1_000;
  const { findings, cases, lives } = JSON.parse(stdout) as {
    findings: unknown[];
    cases: number;
    lives: number;
  };
  assert.deepEqual(findings, []);
  record("Check: time, s", "keelson", seconds);
  record("Check: cases", "keelson", cases);
  record("Check: lives of the operator in a minute", "keelson", (60 * lives) / seconds);
}
