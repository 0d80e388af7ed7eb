import { fork } from "node:child_process";
import { once } from "node:events";
import { deferred, ignore, type Deferred } from "../../base/index.ts";
import {
  runCheck,
  type CheckJob,
  type Finding,
  type OperatorUnderTest,
} from "../../check/index.ts";
import { shutdownSignal } from "../../operator/index.ts";
import { startControlPlane } from "../../testing/index.ts";
import type { Command, Reply } from "../check-process.ts";
import { print, readObjects, sampleFiles, samplesPath } from "../files.ts";
import { packageFile } from "../package-file.ts";

interface Flags {
  readonly samples?: string;
  readonly json?: boolean;
  readonly seed?: number;
  readonly only?: string;
  readonly ignore?: string[];
}

/** A process of its own, so that nothing is left of the last life's module state. */
function forkOperator(file: string, kubeconfig: string): OperatorUnderTest {
  // Code that connects by itself must find the local control plane too, never the user's cluster.
  const env = { ...process.env, KUBECONFIG: kubeconfig };
  const child = fork(packageFile("dist/cli/check-process.js"), [file], {
    env,
    stdio: ["ignore", "ignore", "pipe", "ipc"],
  });
  const calls = new Map<number, Deferred<unknown>>();
  let errors = "";
  child.stderr?.on("data", (chunk: Buffer) => (errors = (errors + chunk.toString()).slice(-2_000)));
  const closed = once(child, "exit").then(
    () => new Error(`The operator's process has ended. ${errors.trim()}`),
  );
  child.on("message", ({ id, result, error }: Reply) =>
    error === undefined ? calls.get(id)?.resolve(result) : calls.get(id)?.reject(new Error(error)),
  );
  const call =
    (method: keyof OperatorUnderTest) =>
    (argument?: unknown): Promise<never> => {
      const id = calls.size;
      const reply = deferred<unknown>();
      calls.set(id, reply);
      void closed.then(reply.reject);
      child.send({ id, method, argument } satisfies Command, ignore);
      return reply.promise as Promise<never>;
    };
  return {
    describe: call("describe"),
    start: call("start"),
    settle: call("settle"),
    hurry: call("hurry"),
    checkConversions: call("checkConversions"),
    async kill() {
      child.kill("SIGKILL");
      await closed;
    },
  };
}

function show({ property, message, replay }: Finding, command: string): string {
  const text = `${message}\nTo replay: ${command} --only ${replay}`.replace(/[^\P{Cc}\n]/gu, " ");
  return `FAIL ${property}\n${text.replace(/^/gm, "  ")}\n\n`;
}

function commandLine(file: string, { samples, ignore: ignored }: Flags): string {
  const words = [
    "keelson",
    "check",
    file,
    ...(samples ? ["--samples", samples] : []),
    ...(ignored ? ["--ignore", ...ignored] : []),
  ];
  return words
    .map((word) => (/^[\w./@:-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`))
    .join(" ");
}

export async function check(file: string, flags: Flags): Promise<void> {
  const files = sampleFiles(samplesPath(file, flags.samples));
  const samples: object[] = [];
  for (const each of files) {
    for (const sample of await readObjects(each)) {
      for (const field of [
        sample.get("apiVersion"),
        sample.get("kind"),
        sample.get("metadata").get("name"),
      ])
        field.requiredText();
      samples.push(sample.value as object);
    }
  }
  if (samples.length === 0)
    throw new Error(
      "There are no samples. Put objects of your kinds into samples/ beside the operator, or name a file with --samples",
    );

  const signal = shutdownSignal();
  const startedAt = Date.now();
  console.error(
    "Checking on a local etcd and kube-apiserver. Your cluster is never touched, but the reconciler's calls to other systems are real.",
  );
  const plane = await startControlPlane({ signal });
  // The next life loads while the present one works.
  let next = forkOperator(file, plane.kubeconfigPath);
  const newOperator = async (): Promise<OperatorUnderTest> =>
    ([next, (next = forkOperator(file, plane.kubeconfigPath))] as const)[0];
  let shown = "";
  const onProgress: CheckJob["onProgress"] = ({ done, total, property }) => {
    const line =
      total === 0
        ? "Running the samples without faults"
        : `Case ${done + 1} of ${total}: ${property}`;
    if (process.stderr.isTTY) process.stderr.write(`${line}\u001b[K\r`);
    else if (property !== shown || done % 5 === 0) console.error(line);
    shown = property;
  };
  const { seed, only, ignore: ignored } = flags;
  const findings = await runCheck({
    plane,
    samples,
    seed,
    only,
    ignore: ignored,
    newOperator,
    onProgress,
    onFinding(finding) {
      if (process.stderr.isTTY) process.stderr.write("\u001b[K");
      if (!flags.json) process.stdout.write(show(finding, commandLine(file, flags)));
    },
    signal,
  })
    .catch((error: unknown) => {
      throw signal.aborted
        ? new Error("The check was stopped before its end", { cause: error })
        : error;
    })
    .finally(() => next.kill().then(plane.stop));

  if (process.stderr.isTTY) process.stderr.write("\u001b[K");
  if (findings.length > 0) process.exitCode = 1;
  if (flags.json) return print(`${JSON.stringify({ findings })}\n`);
  const summary =
    findings.length === 0
      ? "No findings"
      : `${findings.length} ${findings.length === 1 ? "finding" : "findings"}`;
  await print(`${summary}, in ${Math.round((Date.now() - startedAt) / 1_000)} s\n`);
}
