import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

export type Message = Record<string, unknown>;

/**
 * A program under measurement. It prints one JSON object a line, named by its `event`, and goes on
 * at each line of input. Its costs are read from outside, in the same way for all: from /proc.
 */
export class Contender {
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #lines: AsyncIterator<string>;
  #errors = "";

  constructor([program = "", ...args]: readonly string[], env: Record<string, string | number>) {
    const variables = Object.entries(env).map(([name, value]) => [name, String(value)] as const);
    this.#child = spawn(program, args, { env: Object.fromEntries(variables) });
    this.#child.stderr.on("data", (text: Buffer) => (this.#errors += text.toString()));
    this.#lines = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]();
  }

  async until(event: string): Promise<Message> {
    const watchdog = setTimeout(() => this.#child.kill("SIGKILL"), 600_000);
    try {
      for (let line = await this.#lines.next(); !line.done; line = await this.#lines.next()) {
        const message = JSON.parse(line.value) as Message;
        if (message.event === event) return message;
      }
      throw new Error(
        `${this.#child.spawnargs.join(" ")} ended before "${event}": ${this.#errors}`,
      );
    } finally {
      clearTimeout(watchdog);
    }
  }

  ask(command: string, event: string): Promise<Message> {
    this.#child.stdin.write(`${command}\n`);
    return this.until(event);
  }

  /** CPU is user plus system time, of all threads, since the process began. */
  usage(): { cpuMs: number; rssMiB: number; peakMiB: number } {
    const read = (file: string): string => readFileSync(`/proc/${this.#child.pid}/${file}`, "utf8");
    const [user, system] = read("stat")
      .replace(/^.*\) /, "")
      .split(" ")
      .slice(11, 13)
      .map(Number);
    const mebibytes = (field: string): number =>
      Number(new RegExp(`${field}:\\s+(\\d+)`).exec(read("status"))?.[1]) / 1024;
    return {
      cpuMs: (user! + system!) * 10,
      rssMiB: mebibytes("VmRSS"),
      peakMiB: mebibytes("VmHWM"),
    };
  }

  async stop(): Promise<void> {
    if (this.#child.kill("SIGKILL")) await once(this.#child, "exit");
  }
}

/** Starts the program, and kills it when the measurement has ended. */
export async function withContender(
  job: { program: readonly string[]; env: Record<string, string | number> },
  measure: (contender: Contender) => Promise<void>,
): Promise<void> {
  const contender = new Contender(job.program, job.env);
  try {
    await measure(contender);
  } finally {
    await contender.stop();
  }
}
