import { fork, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { delimiter, dirname } from "node:path";
import { deferred, ignore, settlesWithin, systemClock as clock } from "../../base/index.ts";
import type { PageOutage, PageQuery, PageReply } from "../../diagnostics/index.ts";
import type { ControlPlane } from "../../testing/index.ts";
import { packageFile } from "../package-file.ts";
import type { DevJob, Question, Report } from "./messages.ts";

const answerTimeoutMs = 5_000;

interface Options {
  readonly plane: ControlPlane;
  /** Node's own flags. */
  readonly execArgv: readonly string[];
}

/** The operator has a process of its own, as only a new process loads all its modules anew. */
export class OperatorProcess {
  /** Samples are applied once, and when they are saved. Otherwise a reload would undo edits. */
  readonly appliedSamples = new Set<string>();
  readonly #job: DevJob;
  readonly #options: Options;
  readonly #questions = new Map<number, (reply: PageReply | undefined) => void>();
  #lastQuestion = 0;
  #hasStarted = false;
  /** What the present process has reported. */
  #refusals: string[] = [];
  #lastError: string | undefined;
  #child: ChildProcess | undefined;
  /** What the page says while no operator answers it. */
  #outage: PageOutage = { title: "Starting" };

  constructor(job: DevJob, options: Options) {
    this.#job = job;
    this.#options = options;
  }

  async restart(): Promise<void> {
    if (this.#hasStarted) this.#outage = { title: "Reloading" };
    this.#hasStarted = true;
    await this.stop();
    const { plane, execArgv } = this.#options;
    const { kubeconfigPath: KUBECONFIG, kubectlPath } = plane;
    const PATH = [process.env.PATH, kubectlPath && dirname(kubectlPath)]
      .filter(Boolean)
      .join(delimiter);
    const job = JSON.stringify({ ...this.#job, applied: [...this.appliedSamples] });
    const child = fork(packageFile("dist/cli/dev/process.js"), [job], {
      // Code that connects by itself must find the local control plane too, never the user's cluster.
      env: { ...process.env, KUBECONFIG, PATH },
      execArgv: [...execArgv],
    });
    this.#child = child;
    this.#refusals = [];
    this.#lastError = undefined;
    child.on("message", (report: Report) => this.#receive(report, child));
    child.on("close", (code, signal) => {
      if (this.#child !== child) return;
      const error =
        (code && this.#lastError) || `Its process has ended with ${signal ?? `the code ${code}`}`;
      this.#outage = { title: "The operator has stopped. Save a file to try again", error };
      this.#letGo();
      if (code) console.log("The operator has stopped. Save a file to try again.");
    });
  }

  async stop(): Promise<void> {
    const child = this.#child;
    this.#letGo();
    if (!child?.kill("SIGTERM")) return;
    const force = clock.after(5_000, () => child.kill("SIGKILL"));
    await once(child, "exit");
    force.cancel();
  }

  /** What the page shows for the query. */
  async ask(query: PageQuery): Promise<PageReply> {
    const child = this.#child;
    if (!child?.connected) return { outage: this.#outage };
    const id = ++this.#lastQuestion;
    const answer = deferred<PageReply | undefined>();
    this.#questions.set(id, answer.resolve);
    child.send({ id, query } satisfies Question, ignore);
    const isAnswered = await settlesWithin(answer.promise, { timeoutMs: answerTimeoutMs, clock });
    this.#questions.delete(id);
    const title = "The operator does not answer. It may be stopped at a breakpoint, or be busy";
    if (!isAnswered) return { outage: { title } };
    const reply = (await answer.promise) ?? { outage: this.#outage };
    if ("outage" in reply) return reply;
    return { state: { ...reply.state, notices: [...this.#refusals, ...reply.state.notices] } };
  }

  #receive(report: Report, from: ChildProcess): void {
    if (report.type === "applied") this.appliedSamples.add(report.file);
    else if (from !== this.#child) return;
    else if (report.type === "answer") this.#questions.get(report.id)?.(report.reply);
    else if (report.type === "refused") this.#refusals.push(report.error);
    else this.#lastError = report.error;
  }

  #letGo(): void {
    this.#child = undefined;
    for (const answer of this.#questions.values()) answer(undefined);
  }
}
