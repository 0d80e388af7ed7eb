import { fork, type ChildProcess } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { deferred, ignore, type Deferred } from "../base/index.ts";

export type Command =
  | {
      readonly type: "start";
      readonly name: string;
      readonly commandLine: readonly string[];
      /** For a user's program, which is ended together with those that it starts. */
      readonly foreignEnv?: NodeJS.ProcessEnv | undefined;
    }
  | { readonly type: "kill"; readonly name: string };

export type Report =
  | { readonly type: "ready"; readonly folder: string }
  | { readonly type: "exited"; readonly name: string; readonly code: number | null };

/** Runs programs in a scratch folder. Neither outlives this process, however it ends. */
export class Supervisor {
  readonly #process: ChildProcess;
  readonly #ready = deferred();
  readonly #ended = deferred();
  readonly #running = new Map<string, Deferred<number | null>>();
  folder = "";

  static async start(parentFolder: string): Promise<Supervisor> {
    const supervisor = new Supervisor(parentFolder);
    await supervisor.#ready.promise;
    return supervisor;
  }

  private constructor(parentFolder: string) {
    // The built file, also when this module runs from source.
    const program = new URL("../../dist/testing/supervisor-process.js", import.meta.url);
    // In a process group of its own, Ctrl-C reaches the owner alone, which stops things in order.
    this.#process = fork(program, [parentFolder], {
      detached: true,
      execArgv: [],
      env: { ...process.env, NODE_OPTIONS: "" },
      stdio: ["ignore", "ignore", "ignore", "ipc"],
    });
    this.#process.on("message", (report: Report) => this.#receive(report));
    this.#process.on("error", (error) => this.#ready.reject(error));
    this.#process.on("exit", () => {
      this.#ready.reject(new Error(`Cannot make a folder in ${parentFolder}. Is it writable?`));
      for (const name of this.#running.keys()) this.#receive({ type: "exited", name, code: null });
      this.#ended.resolve();
    });
  }

  /** Resolves to the program's exit code. Its output goes to a log of that name. */
  spawn(
    name: string,
    commandLine: readonly string[],
    { foreignEnv }: { foreignEnv?: NodeJS.ProcessEnv } = {},
  ): Promise<number | null> {
    if (!this.#process.connected) throw new Error("The control plane is stopped");
    const exit = deferred<number | null>();
    this.#running.set(name, exit);
    this.#process.send({ type: "start", name, commandLine, foreignEnv } satisfies Command, ignore);
    return exit.promise;
  }

  /** Runs a program to its end, which must be a success. */
  async run(name: string, commandLine: readonly string[]): Promise<void> {
    if ((await this.spawn(name, commandLine)) !== 0) throw this.failure(name, "failed");
  }

  isRunning(name: string): boolean {
    return this.#running.has(name);
  }

  async kill(name: string): Promise<void> {
    const exit = this.#running.get(name);
    if (exit === undefined) return;
    this.#process.send({ type: "kill", name } satisfies Command, ignore);
    await exit.promise;
  }

  /** An error that shows the end of the program's log. */
  failure(name: string, problem: string): Error {
    const lines = readFileSync(join(this.folder, `${name}.log`), "utf8")
      .trimEnd()
      .split("\n");
    const end = lines.slice(-20).map((line) => `  ${line.slice(0, 500)}`);
    return new Error(`${name} ${problem}. The end of its log:\n${end.join("\n")}`);
  }

  stop(): Promise<void> {
    if (this.#process.connected) this.#process.disconnect();
    return this.#ended.promise;
  }

  #receive(report: Report): void {
    if (report.type === "ready") {
      this.folder = report.folder;
      this.#ready.resolve();
    } else {
      this.#running.get(report.name)?.resolve(report.code);
      this.#running.delete(report.name);
    }
  }
}
