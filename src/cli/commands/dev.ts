import { statSync } from "node:fs";
import * as inspector from "node:inspector";
import { relative } from "node:path";
import { aborted, defaultLogger, messageOf, systemClock as clock } from "../../base/index.ts";
import { loadPageCode } from "../../diagnostics/index.ts";
import { Registry, type Page } from "../../lifecycle/index.ts";
import { PageServer, shutdownSignal } from "../../operator/index.ts";
import { WorkQueue } from "../../queue/index.ts";
import { startControlPlane, type ControlPlane } from "../../testing/index.ts";
import type { DevJob } from "../dev/messages.ts";
import { OperatorProcess } from "../dev/operator-process.ts";
import { SecretValues } from "../dev/secret-values.ts";
import { watchSources } from "../dev/sources.ts";
import { samplesPath } from "../files.ts";
import { UsageError } from "../usage-error.ts";
import type { RunFlags } from "./run.ts";

/** Each takes about 300 MiB. */
const maxClusters = 10;

interface DevFlags extends Pick<
  RunFlags,
  "logLevel" | "healthPort" | "metricsPort" | "webhookPort" | "debugPort"
> {
  readonly samples?: string;
  readonly debug?: boolean;
  readonly workloads?: boolean;
  readonly clusters?: number;
  readonly inspect?: string;
}

export async function dev(file: string, flags: DevFlags): Promise<void> {
  const { clusters: count = 0, debugPort = 0, workloads = false } = flags;
  const samples = samplesPath(file, flags.samples);
  if (!Number.isInteger(count) || count < 0 || count > maxClusters)
    throw new UsageError(`--clusters must be a number from 0 to ${maxClusters}`);
  const isHooks = statSync(file).isDirectory();
  const hasPage = debugPort !== "off" && !isHooks;
  const execArgv = flagsOfNode(flags.inspect);
  const signal = shutdownSignal();
  const planes: ControlPlane[] = [];
  let page: PageServer | undefined;
  try {
    console.log("Starting etcd and kube-apiserver on this machine...");
    while (planes.length <= count) planes.push(await startPlane({ workloads, signal }));
    showAliases(planes);
    const { logLevel, healthPort, metricsPort, webhookPort = 0, debug = false } = flags;
    const clusters = planes.slice(1).map(({ kubeconfigPath }) => kubeconfigPath);
    const ports = { healthPort, metricsPort, webhookPort };
    const job = { file, samples, isHooks, hasPage, debug, clusters, logLevel, ...ports };
    const operator = new OperatorProcess(job, { plane: planes[0]!, execArgv });
    if (hasPage) page = await servePage(operator, { port: debugPort, planes, signal });
    await reloadOnSave(operator, { job, signal });
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await page?.close();
    await Promise.all(planes.map((each) => each.stop()));
  }
}

/** With `--inspect` for Node itself, or in NODE_OPTIONS, this process has taken the port that the operator needs. */
function flagsOfNode(inspect: string | undefined): string[] {
  const given = `${process.execArgv.join(" ")} ${process.env.NODE_OPTIONS}`;
  if (given.includes("--inspect")) inspector.close();
  return inspect === undefined ? process.execArgv : [...process.execArgv, `--inspect=${inspect}`];
}

async function startPlane(options: {
  workloads: boolean;
  signal: AbortSignal;
}): Promise<ControlPlane> {
  try {
    return await startControlPlane({ controllerManager: true, ...options });
  } catch (error) {
    const isMissing = messageOf(error).startsWith("kube-controller-manager is not installed");
    if (!isMissing || options.workloads) throw error;
    console.log("Without kube-controller-manager, children are not deleted with their owners.");
    return startControlPlane(options);
  }
}

function showAliases(planes: readonly ControlPlane[]): void {
  console.log("To explore, paste this into another terminal:");
  for (const [index, { kubectlPath = "kubectl", kubeconfigPath }] of planes.entries())
    console.log(
      `  alias kubectl${index || ""}='"${kubectlPath}" --kubeconfig "${kubeconfigPath}"'`,
    );
}

/** This process serves the page, so that it is there during a reload, and when the operator cannot be loaded. */
async function servePage(
  operator: OperatorProcess,
  { port, planes, signal }: { port: number; planes: readonly ControlPlane[]; signal: AbortSignal },
): Promise<PageServer> {
  const { debugPages } = await loadPageCode();
  const pages = new Registry<Page>();
  const secrets = new SecretValues(
    planes.map(({ client }) => client),
    signal,
  );
  await secrets.start();
  for (const page of debugPages(async (query) => secrets.hideIn(await operator.ask(query))))
    pages.add(page);
  const server = new PageServer({ pages, logger: defaultLogger() });
  await server.listen("debug", { port, host: "127.0.0.1" });
  console.log(`The live page: http://localhost:${server.ports.debug}/`);
  return server;
}

async function reloadOnSave(
  operator: OperatorProcess,
  { job, signal }: { job: DevJob; signal: AbortSignal },
): Promise<void> {
  // One key: saves that come in a burst, or during a reload, cause one more reload.
  const reloads = new WorkQueue<"reload">({
    clock,
    concurrency: 1,
    work: () => operator.restart().then(() => undefined),
    onError: (error) => console.error(`keelson: the reload failed: ${messageOf(error)}`),
  });
  const watcher = watchSources(job, (path) => {
    operator.appliedSamples.delete(path);
    console.log(`Saved ${relative(".", path)}: reloading`);
    reloads.add("reload", { delayMs: 100 });
  });
  watcher.once("ready", () => reloads.add("reload"));

  await aborted(signal);
  await watcher.close();
  await reloads.stop();
  await operator.stop();
}
