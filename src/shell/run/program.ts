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

interface ProgramEnd {
  /** Why it has failed, or could not be started. */
  readonly failure: string | undefined;
  readonly hasStarted: boolean;
}

interface ProgramOptions {
  readonly args?: readonly string[];
  readonly cwd: string;
  readonly env: NodeJS.ProcessEnv;
  /** Ends the program and all that it has started, as the timeout does. */
  readonly signal: Signal;
  readonly timeoutMs: number | undefined;
  /** Without it, the program shares this process's output and terminal, and is asked to end by SIGTERM. */
  readonly output: Record<"stdout" | "stderr", (chunk: Buffer) => void> | undefined;
  /** Called with the process ID now and then, while it runs. */
  readonly onTick?: (pid: number) => void;
}

/** A program that it has left in the background may hold the pipes. It is not waited for, and later cut off. */
const lastOutputMs = 200;
const backgroundOutputMs = 60_000;

function whyNotRunnable(path: string, { code }: NodeJS.ErrnoException): string {
  if (code !== "ENOENT" && code !== "ENOEXEC") return `it cannot be run (${code})`;
  try {
    const [firstLine = ""] = readFileSync(path, "latin1").split("\n", 1);
    if (firstLine.endsWith("\r")) return "it has Windows line endings. Save it with LF";
    return "the interpreter on its first line is not installed";
  } catch {
    return "there is no such file";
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

/** Runs a program without a shell. One whose output is captured gets a process group of its own. */
export function runProgram(path: string, options: ProgramOptions): Promise<ProgramEnd> {
  const { args = [], cwd, env, signal, timeoutMs, output, onTick } = options;
  const stdio = output ? "pipe" : "inherit";
  return new Promise((resolve) => {
    const child = spawn(path, args, {
      cwd,
      env,
      detached: output !== undefined,
      stdio: ["ignore", stdio, stdio],
    });
    const pipes = [child.stdout, child.stderr].filter(Boolean) as (Readable & { unref(): void })[];
    let failure: string | undefined;
    const kill = (why: string): void => {
      failure ??= why;
      try {
        if (output === undefined) child.kill("SIGTERM");
        else if (child.pid !== undefined) process.kill(-child.pid, "SIGKILL");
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

    for (const name of ["stdout", "stderr"] as const) {
      const pipe = child[name];
      pipe?.on("error", ignore).on("data", (chunk: Buffer) => {
        output?.[name](chunk);
        if (isTurnSpent()) void laterTurn().then(pipe.pause().resume.bind(pipe));
      });
    }
    child.on("error", (error) => {
      end();
      resolve({ failure: whyNotRunnable(path, error), hasStarted: false });
    });
    child.on("exit", (code, killedBy) => {
      end();
      if (code !== 0) failure ??= killedBy ?? `exit code ${code}`;
      waiting = setTimeout(() => {
        resolve({ failure, hasStarted: true });
        waiting = setTimeout(
          () => pipes.forEach((pipe) => pipe.destroy()),
          backgroundOutputMs,
        ).unref();
        for (const pipe of pipes) if (!pipe.destroyed) pipe.unref();
      }, lastOutputMs);
    });
    child.on("close", () => {
      clearTimeout(waiting);
      resolve({ failure, hasStarted: true });
    });
  });
}
