// The parent of the control plane's servers. It outlives its owner just long enough to kill them
// and remove their folder, which the owner cannot do when it is itself killed.
import { spawn, type ChildProcess } from "node:child_process";
import { closeSync, mkdtempSync, openSync, rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import type { Command, Report } from "./supervisor.ts";

const folder = mkdtempSync(join(process.argv[2] ?? "", "keelson-"));
const children = new Map<string, ChildProcess>();
/** The programs that lead a process group of their own. */
const leaders = new WeakSet<ChildProcess>();
let isEnding = false;

function report(message: Report): void {
  if (process.connected) process.send?.(message, () => {});
}

function start({ name, commandLine, foreignEnv: env }: Extract<Command, { type: "start" }>): void {
  const [program = "", ...args] = commandLine;
  const log = openSync(join(folder, `${name}.log`), "w");
  const detached = env !== undefined && process.platform !== "win32";
  const child = spawn(program, args, { stdio: ["ignore", log, log], env, detached });
  if (detached) leaders.add(child);
  children.set(name, child);
  child.on("error", (error) => writeSync(log, `${error.message}\n`));
  child.on("close", (code) => {
    if (detached) kill(child);
    closeSync(log);
    children.delete(name);
    report({ type: "exited", name, code });
    if (isEnding) end();
  });
}

/** A program such as `go run` starts the real one, so its whole process group is ended. */
function kill(child: ChildProcess | undefined): void {
  if (child?.pid === undefined) return;
  try {
    if (leaders.has(child)) process.kill(-child.pid, "SIGKILL");
    else child.kill("SIGKILL");
  } catch {
    // All of it has ended already.
  }
}

function end(): void {
  isEnding = true;
  for (const child of children.values()) kill(child);
  if (children.size > 0) return;
  rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  process.exit(0);
}

process.on("message", (command: Command) => {
  if (isEnding) return;
  if (command.type === "start") start(command);
  else kill(children.get(command.name));
});
for (const event of ["disconnect", "SIGTERM", "SIGINT", "SIGHUP"]) process.on(event, end);
if (process.connected) report({ type: "ready", folder });
else end();
