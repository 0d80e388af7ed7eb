import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const cli = [process.execPath, `${root}dist/cli/main.js`];

/** A Node program given as text. It imports the built package. */
export const script = (text, ...flags) => [
  process.execPath,
  ...flags,
  "--input-type=module",
  "--eval",
  text,
];

/** Starts a program and collects what it prints. `ended` never rejects for an exit code. */
export function launch([program, ...args], { env = {}, input, cwd = root } = {}) {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...env } });
  const run = { child, stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => (run.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (run.stderr += text));
  child.stdin.on("error", () => {});
  if (input !== undefined) child.stdin.end(input);
  return Object.assign(run, {
    ended: once(child, "close").then(([code]) => ({
      code,
      stdout: run.stdout,
      stderr: run.stderr,
    })),
    json: () =>
      run.stdout
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
  });
}

export function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
