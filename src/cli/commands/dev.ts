import { fork, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { existsSync, statSync } from "node:fs";
import { basename, delimiter, dirname, join, relative, resolve } from "node:path";
import { watch } from "chokidar";
import { aborted, messageOf, systemClock as clock } from "../../base/index.ts";
import { shutdownSignal } from "../../operator/index.ts";
import { WorkQueue } from "../../queue/index.ts";
import { freePort, startControlPlane, type ControlPlane } from "../../testing/index.ts";
import { samplesPath } from "../files.ts";
import { packageFile } from "../package-file.ts";
import { UsageError } from "../usage-error.ts";

/** Each takes about 300 MiB. */
const maxClusters = 10;

/** What the operator's process is told. It sends back the path of each sample file that it applies. */
export interface DevJob {
  readonly file: string;
  readonly samples: string;
  readonly isHooks: boolean;
  readonly debug: boolean;
  readonly debugPort: number;
  /** The kubeconfigs of the further control planes. */
  readonly clusters: readonly string[];
  readonly applied?: readonly string[];
}

export async function dev(
  file: string,
  flags: {
    readonly samples?: string;
    readonly debug?: boolean;
    readonly clusters?: number;
    readonly debugPort?: number | "off";
  },
): Promise<void> {
  const samples = samplesPath(file, flags.samples);
  const { clusters: count = 0 } = flags;
  if (!Number.isInteger(count) || count < 0 || count > maxClusters)
    throw new UsageError(`--clusters must be a number from 0 to ${maxClusters}`);
  const signal = shutdownSignal();
  console.log("Starting etcd and kube-apiserver on this machine...");
  const planes: ControlPlane[] = [];
  const stopPlanes = (): Promise<unknown> => Promise.all(planes.map((each) => each.stop()));
  try {
    while (planes.length <= count) planes.push(await startPlane(signal));
  } catch (error) {
    await stopPlanes();
    if (signal.aborted) return;
    throw error;
  }
  const [plane, ...others] = planes as [ControlPlane, ...ControlPlane[]];
  const clusters = others.map(({ kubeconfigPath }) => kubeconfigPath);
  console.log("To explore, paste this into another terminal:");
  for (const [index, { kubectlPath = "kubectl", kubeconfigPath }] of planes.entries())
    console.log(
      `  alias kubectl${index || ""}='"${kubectlPath}" --kubeconfig "${kubeconfigPath}"'`,
    );

  const isHooks = statSync(file).isDirectory();
  const debugPort =
    flags.debugPort === "off" || isHooks ? 0 : flags.debugPort || (await freePort());
  if (debugPort) console.log(`Objects and runs: http://localhost:${debugPort}/`);
  const operator = new OperatorProcess(
    { file, samples, isHooks, debug: flags.debug ?? false, debugPort, clusters },
    plane,
  );
  // One key: saves that come in a burst, or during a reload, cause one more reload.
  const reloads = new WorkQueue<"reload">({
    clock,
    concurrency: 1,
    work: () => operator.restart().then(() => undefined),
    onError: (error) => console.error(`keelson: the reload failed: ${messageOf(error)}`),
  });
  const root = isHooks ? resolve(file) : projectFolder(resolve(file));
  const ignored = (path: string): boolean =>
    path !== root && /^(node_modules|dist|\..+)$/.test(basename(path));
  const watcher = watch([root, samples], { ignored, ignoreInitial: true }).on(
    "all",
    (_event, path) => {
      if (isHooks && !isSourceOfHooks(path)) return;
      if (!isHooks && !/\.([cm]?[jt]sx?|json|ya?ml)$/.test(path)) return;
      operator.appliedSamples.delete(path);
      console.log(`Saved ${relative(".", path)}: reloading`);
      reloads.add("reload", { delayMs: 100 });
    },
  );
  watcher.on("error", (error) =>
    console.error(`keelson: a change may go unnoticed: ${messageOf(error)}`),
  );
  watcher.once("ready", () => reloads.add("reload"));

  await aborted(signal);
  await watcher.close();
  await reloads.stop();
  await operator.stop();
  await stopPlanes();
}

async function startPlane(signal: AbortSignal): Promise<ControlPlane> {
  try {
    return await startControlPlane({ controllerManager: true, signal });
  } catch (error) {
    if (!messageOf(error).startsWith("kube-controller-manager is not installed")) throw error;
    console.log("Without kube-controller-manager, children are not deleted with their owners.");
    return startControlPlane({ signal });
  }
}

/** A hook may write files beside itself, which must not reload it. */
function isSourceOfHooks(path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  return (
    /\.(sh|py|jq|ya?ml)$/.test(path) ||
    (stats !== undefined && stats.isFile() && (stats.mode & 0o111) !== 0)
  );
}

/** The nearest folder with a package.json, or else the file's own. */
function projectFolder(file: string): string {
  for (let folder = dirname(file); folder !== dirname(folder); folder = dirname(folder)) {
    if (existsSync(join(folder, "package.json"))) return folder;
  }
  return dirname(file);
}

/** The operator has a process of its own, as only a new process loads all its modules anew. */
class OperatorProcess {
  /** Samples are applied once, and when they are saved. Otherwise a reload would undo edits. */
  readonly appliedSamples = new Set<string>();
  readonly #job: DevJob;
  readonly #env: NodeJS.ProcessEnv;
  #child: ChildProcess | undefined;

  constructor(job: DevJob, { kubeconfigPath, kubectlPath }: ControlPlane) {
    this.#job = job;
    const PATH = [process.env.PATH, kubectlPath && dirname(kubectlPath)]
      .filter(Boolean)
      .join(delimiter);
    this.#env = { KUBECONFIG: kubeconfigPath, PATH };
  }

  async restart(): Promise<void> {
    await this.stop();
    // Code that connects by itself must find the local control plane too, never the user's cluster.
    const env = { ...process.env, ...this.#env };
    const job = JSON.stringify({ ...this.#job, applied: [...this.appliedSamples] });
    const child = fork(packageFile("dist/cli/dev-process.js"), [job], { env });
    child.on("message", (path: string) => this.appliedSamples.add(path));
    child.on("exit", (code) => {
      if (this.#child !== child) return;
      this.#child = undefined;
      if (code) console.log("The operator has stopped. Save a file to try again.");
    });
    this.#child = child;
  }

  async stop(): Promise<void> {
    const child = this.#child;
    this.#child = undefined;
    if (!child?.kill("SIGTERM")) return;
    const force = clock.after(5_000, () => child.kill("SIGKILL"));
    await once(child, "exit");
    force.cancel();
  }
}
