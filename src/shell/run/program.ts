import { spawn } from "node:child_process";
import { createReadStream, readFileSync } from "node:fs";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import {
  ignore,
  isTurnSpent,
  laterTurn,
  onAbort,
  systemClock,
  type Signal,
} from "../../base/index.ts";

export interface ProgramOptions {
  readonly args?: readonly string[];
  readonly cwd: string;
  readonly env: NodeJS.ProcessEnv;
  /** Ends the program and all that it has started, as the timeout does. */
  readonly signal: Signal;
  readonly timeoutMs: number | undefined;
  readonly stdout: (chunk: Buffer) => void;
  readonly stderr: (chunk: Buffer) => void;
  /** Called with the process ID now and then, while it runs. */
  readonly onTick?: (pid: number) => void;
}

/** A program that it has left in the background may hold the pipes. It is not waited for, and later cut off. */
const [lastOutputMs, backgroundOutputMs] = [200, 60_000];

function whyNotRunnable(path: string, { code }: NodeJS.ErrnoException): string {
  if (code !== "ENOENT" && code !== "ENOEXEC") return `it cannot be run (${code})`;
  try {
    const [firstLine = ""] = readFileSync(path, "latin1").split("\n", 1);
    if (firstLine.endsWith("\r")) return "it has Windows line endings. Save it with LF";
    return "the interpreter on its first line is not installed";
  } catch {
    return "the file is gone";
  }
}

/** The system reads `#!` only as the first two bytes. With anything before it, `sh` would run the file. */
export async function misplacedInterpreter(path: string): Promise<string | undefined> {
  // If it cannot be read, the attempt to run it says why.
  const start = await buffer(createReadStream(path, { end: 4_095 })).catch(() => Buffer.of());
  const text = start.toString("latin1");
  if (/^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)/.test(text))
    return "it starts with a byte order mark. Save it as UTF-8 without one";
  const lines = text.split("\n").map((line) => line.trim());
  const index = lines.findIndex((line) => !/^(#(?!!).*)?$/.test(line));
  if (text.startsWith("#!") || !lines[index]?.startsWith("#!")) return undefined;
  return `its #! on line ${index + 1} must be at the very start of the file. Remove what is before it`;
}

/** Runs a program in a process group of its own, without a shell. Resolves to why it failed, if it did. */
export function runProgram(
  path: string,
  options: ProgramOptions,
): Promise<{ failure: string | undefined }> {
  const { args = [], cwd, env, signal, timeoutMs, onTick } = options;
  return new Promise((resolve) => {
    const child = spawn(path, args, {
      cwd,
      env,
      detached: true,
      stdio: ["ignore", "pipe", "pipe"],
    });
    const pipes = [child.stdout, child.stderr] as (Readable & { unref(): void })[];
    let failure: string | undefined;
    const kill = (why: string): void => {
      failure ??= why;
      try {
        if (child.pid !== undefined) process.kill(-child.pid, "SIGKILL");
      } catch {
        // The whole group has ended already.
      }
    };
    const timer = timeoutMs
      ? systemClock.after(timeoutMs, () => kill(`it was ended after ${timeoutMs} ms`))
      : undefined;
    const ticker = onTick && setInterval(() => onTick(child.pid!), 250);
    const stopListening = onAbort(signal, () => kill("it was ended, as its work was called off"));
    let waiting: NodeJS.Timeout | undefined;
    const end = (): void => {
      timer?.cancel();
      clearInterval(ticker);
      stopListening();
    };

    for (const [pipe, take] of [
      [child.stdout, options.stdout],
      [child.stderr, options.stderr],
    ] as const) {
      pipe?.on("error", ignore).on("data", (chunk: Buffer) => {
        take(chunk);
        if (isTurnSpent()) void laterTurn().then(pipe.pause().resume.bind(pipe));
      });
    }
    child.on("error", (error) => (end(), resolve({ failure: whyNotRunnable(path, error) })));
    child.on("exit", (code, killedBy) => {
      end();
      if (code !== 0) failure ??= killedBy ?? `exit code ${code}`;
      waiting = setTimeout(() => {
        resolve({ failure });
        waiting = setTimeout(
          () => pipes.forEach((pipe) => pipe.destroy()),
          backgroundOutputMs,
        ).unref();
        for (const pipe of pipes) if (!pipe.destroyed) pipe.unref();
      }, lastOutputMs);
    });
    child.on("close", () => (clearTimeout(waiting), resolve({ failure })));
  });
}
