import { tmpdir } from "node:os";
import { checkOptionNames } from "../base/index.ts";
import type { Client } from "../client/index.ts";
import { connect } from "../cluster/index.ts";
import type { Operator, OperatorOverrides } from "../operator/index.ts";
import { startFaultProxy, type FaultProxy } from "./proxy/fault-proxy.ts";
import { installCrds, type CrdSource } from "./install-crds.ts";
import { planeAccess } from "./kit/install.ts";
import { runOperator, type RunningOperator } from "./kit/run.ts";
import { findBinaries } from "./servers/binaries.ts";
import { Servers } from "./servers/servers.ts";
import { Supervisor } from "./supervisor.ts";
import { StandInNode, type Workloads } from "./workloads/workloads.ts";

/** The options of `startControlPlane`. */
export interface ControlPlaneOptions {
  /** Results of `defineResource`, or CRD objects. They are served when the start resolves. */
  readonly crds?: readonly CrdSource[] | undefined;
  /** Adds kube-controller-manager, which collects owned objects and deletes namespaces. */
  readonly controllerManager?: boolean | undefined;
  /**
   * Adds that, and the controllers of Deployments, StatefulSets, DaemonSets and Jobs. A stand-in
   * kubelet makes their Pods ready, and claims are bound.
   */
  readonly workloads?: boolean | undefined;
  /** Further flags of kube-apiserver, such as `--watch-cache=false`. */
  readonly apiServerFlags?: readonly string[] | undefined;
  /** Calls the start off. */
  readonly signal?: AbortSignal | undefined;
}

/** A real etcd and kube-apiserver on loopback. No container is ever run. */
export interface ControlPlane {
  /** The administrator's. `stop` closes it. */
  readonly client: Client;
  readonly kubeconfigPath: string;
  /** kubectl, if it came with the servers or is on the PATH. */
  readonly kubectlPath: string | undefined;
  /** Its methods throw unless the plane was started with `workloads: true`. */
  readonly workloads: Workloads;
  /**
   * Runs an operator as it would be deployed: with its CRDs, only its derived and declared rights, and
   * its webhooks. The options are those of `operator.run`. `stop` ends it too.
   */
  run(
    operator: Operator,
    options?: Omit<OperatorOverrides, "client" | "kubeconfig" | "context" | "events">,
  ): Promise<RunningOperator>;
  /** Kills the API server, as a crash would. */
  stopApiServer(): Promise<void>;
  /** Kills the API server if it runs, and starts it on the same port with the same data. */
  restartApiServer(): Promise<void>;
  /** A proxy in front of the API server that breaks things on demand. `stop` ends it too. */
  startFaultProxy(): Promise<FaultProxy>;
  /** Ends the servers and removes their files. That also happens when this process dies. */
  stop(this: void): Promise<void>;
}

/** Starts etcd and kube-apiserver on loopback. On first use it installs them. */
export async function startControlPlane(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  return (await startServers(options)).plane;
}

/** Also gives the servers themselves, for Keelson's own tests of faults in etcd. */
export async function startServers(
  options: ControlPlaneOptions,
  parentFolder: string = tmpdir(),
): Promise<{ plane: ControlPlane; servers: Servers }> {
  const known = ["crds", "controllerManager", "workloads", "apiServerFlags", "signal"];
  checkOptionNames(options, { of: "startControlPlane", known });
  const { crds = [], workloads = false, apiServerFlags = [], signal } = options;
  const controllerManager = workloads || (options.controllerManager ?? false);
  const binaries = await findBinaries({
    env: process.env,
    needsControllerManager: controllerManager,
    report: (progress) => void process.stderr.write(`${progress}\n`),
    signal,
  });
  const supervisor = await Supervisor.start(parentFolder);
  let client: Client | undefined;
  let node: StandInNode | undefined;
  const proxies: FaultProxy[] = [];
  const operators: RunningOperator[] = [];
  const stop = async (): Promise<void> => {
    await Promise.allSettled(operators.splice(0).map((each) => each.stop()));
    await node?.stop();
    await client?.close();
    await Promise.all(proxies.map((proxy) => proxy.stop()));
    await supervisor.stop();
  };
  try {
    const servers = new Servers({ binaries, supervisor, apiServerFlags, signal });
    await servers.start();
    const kubeconfigPath = servers.writeKubeconfig();
    client = await connect({ kubeconfig: kubeconfigPath });
    await installCrds(client, crds);
    // After the CRDs, as the garbage collector looks for new kinds only every 30 s.
    const collectors = controllerManager ? ["garbagecollector", "namespace"] : [];
    if (workloads) node = await StandInNode.start({ client, servers, also: collectors });
    else if (controllerManager) await servers.startControllerManager(collectors);
    const stopApiServer = (): Promise<void> => servers.kill("kube-apiserver");
    const restartApiServer = (): Promise<void> =>
      stopApiServer().then(() => servers.startApiServer());
    const kubectlPath = binaries.kubectl;
    const plane = { client, kubeconfigPath, kubectlPath, stopApiServer, restartApiServer, stop };
    const startProxy = async (): Promise<FaultProxy> => {
      const proxy = await startFaultProxy(servers.asUpstream());
      proxies.push(proxy);
      return proxy;
    };
    const access = { client, servers, node, collectsGarbage: controllerManager };
    const run: ControlPlane["run"] = async (operator, given = {}) => {
      const running = await runOperator(access, { operator, given });
      operators.push(running);
      return running;
    };
    return {
      plane: Object.assign(
        { ...plane, workloads: workloadsOf(node), run, startFaultProxy: startProxy },
        { [planeAccess]: access },
      ),
      servers,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

function workloadsOf(node: StandInNode | undefined): Workloads {
  const started = (): StandInNode => {
    if (node !== undefined) return node;
    throw new TypeError("There are no Pods here. Pass workloads: true to startControlPlane");
  };
  return {
    failWhen: (test) => started().failWhen(test),
    onExec: (handler) => started().onExec(handler),
  };
}
