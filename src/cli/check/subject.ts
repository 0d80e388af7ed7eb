// What `keelson check` runs: an operator's file, or any command.
import { fork } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { deferred, ignore, settlesWithin, systemClock, type Deferred } from "../../base/index.ts";
import { foreignOperator, type CheckJob } from "../../check/index.ts";
import type { Crd } from "../../crd/index.ts";
import type { ControlPlane } from "../../testing/index.ts";
import type { CheckProcess, Command, Reply } from "./serve.ts";
import { readObjects, sampleFiles } from "../files.ts";
import { packageFile } from "../package-file.ts";
import { bundleForCheck } from "./bundle.ts";

export interface Subject {
  readonly job: Pick<CheckJob, "newOperator" | "external" | "brokenInvariant" | "exec" | "ignore">;
  stop(): Promise<unknown>;
}

/** A process of its own, so that nothing is left of the last life's module state. */
function forkOperator(args: readonly string[], kubeconfig: string): CheckProcess {
  // Code that connects by itself must find the local control plane too, never the user's cluster.
  const env = { ...process.env, KUBECONFIG: kubeconfig };
  const child = fork(packageFile("dist/cli/check/process.js"), args, {
    env,
    stdio: ["ignore", "ignore", "pipe", "ipc"],
  });
  const calls = new Map<number, Deferred<unknown>>();
  let lastId = 0;
  let errors = "";
  let ending: Error | undefined;
  child.stderr?.on("data", (chunk: Buffer) => (errors = (errors + chunk.toString()).slice(-2_000)));
  const closed = once(child, "exit").then(() => {
    ending = new Error(`The operator's process has ended. ${errors.trim()}`);
    for (const { reject } of calls.values()) reject(ending);
    return undefined;
  });
  child.on("message", ({ id, result, error }: Reply) => {
    if (error === undefined) calls.get(id)?.resolve(result);
    else calls.get(id)?.reject(new Error(error));
    calls.delete(id);
  });
  const call =
    (method: keyof CheckProcess) =>
    (argument?: unknown): Promise<never> => {
      const reply = deferred<unknown>();
      if (ending) reply.reject(ending);
      calls.set(++lastId, reply);
      child.send({ id: lastId, method, argument } satisfies Command, ignore);
      return reply.promise as Promise<never>;
    };
  return {
    describe: call("describe"),
    start: call("start"),
    settle: call("settle"),
    locateFailures: call("locateFailures"),
    hurry: call("hurry"),
    checkConversions: call("checkConversions"),
    settings: call("settings"),
    keepCode: call("keepCode"),
    observe: call("observe"),
    reset: call("reset"),
    brokenInvariant: call("brokenInvariant"),
    exec: call("exec"),
    async kill() {
      child.kill("SIGKILL");
      await closed;
    },
  };
}

/** The process may be caught in an endless loop. */
async function killAfterKeepingCode(life: CheckProcess): Promise<void> {
  await settlesWithin(life.keepCode(), { timeoutMs: 2_000, clock: systemClock });
  await life.kill();
}

export async function fileSubject(
  file: string,
  { kubeconfigPath }: ControlPlane,
): Promise<Subject> {
  // It outlives the lives, and runs what the file exports as `check`.
  const keeper = forkOperator([file], kubeconfigPath);
  const { names, ignore: ignored } = await keeper.settings().catch(async (error: unknown) => {
    await keeper.kill();
    throw error;
  });
  const bundle = await bundleForCheck(file, dirname(kubeconfigPath));
  const forkLife = (): CheckProcess =>
    forkOperator(bundle ? [file, bundle] : [file], kubeconfigPath);
  // The next lives load while the present one works. A crash needs two in quick succession.
  const loaded = [forkLife(), forkLife()];
  let lives = 0;
  return {
    job: {
      async newOperator() {
        loaded.push(forkLife());
        const life = loaded.shift()!;
        // The first only describes the operator, and the second runs all the samples.
        if (++lives !== 2) return life;
        return { ...life, kill: () => killAfterKeepingCode(life) };
      },
      ignore: ignored,
      external: names.includes("external") ? keeper : undefined,
      brokenInvariant: names.includes("always")
        ? (objects) => keeper.brokenInvariant(objects)
        : undefined,
      exec: names.includes("exec") ? (call) => keeper.exec(call) : undefined,
    },
    stop: () => Promise.all([keeper, ...loaded].map((each) => each.kill())),
  };
}

/** The CRDs among the objects of a file or a folder. */
export async function readCrds(path: string): Promise<Crd[]> {
  if (!existsSync(path)) throw new Error(`There is no file ${path}. Check the path`);
  const objects = (await Promise.all(sampleFiles(path).map(readObjects))).flat();
  const crds = objects.filter((each) => each.get("kind").text() === "CustomResourceDefinition");
  if (crds.length === 0)
    throw new Error(
      `${path} has no CustomResourceDefinition. Name the operator's CRDs with --crds`,
    );
  for (const spec of crds.map((each) => each.get("spec"))) {
    spec.get("group").requiredText();
    spec.get("names").get("kind").requiredText();
  }
  return crds.map(({ value }) => value as Crd);
}

export function commandSubject(
  command: readonly string[],
  { plane, crds }: { plane: ControlPlane; crds: readonly Crd[] },
): Subject {
  return {
    job: { newOperator: async () => foreignOperator({ plane, crds, command }) },
    stop: async () => undefined,
  };
}
