import { createLogger, ignore, messageOf, sleep, systemClock } from "../../base/index.ts";
import { parseFilter, type Change, type View } from "../../cache/index.ts";
import { isApiError, pathOf, type Client } from "../../client/index.ts";
import { clusterOf } from "../../cluster/index.ts";
import {
  Node,
  PersistentVolumeClaim,
  ReplicaSet,
  StorageClass,
  type Pod,
} from "../../kinds/index.ts";
import type { KubeObject } from "../../resource/index.ts";
import type { Servers } from "../servers/servers.ts";
import { startExecServer, type ExecHandler } from "./exec.ts";
import { nodeName, nodeSteps, type NodeStep } from "./node.ts";
import { isOfKind, workloadKinds } from "./objects.ts";
import { quietNeededMs } from "./progress.ts";

/** How the Pods of a control plane behave. It may gain members in any release. */
export interface Workloads {
  /**
   * Pods that pass the test are not ready, and fail if their `restartPolicy` is `Never`. That holds
   * for those that run already too. Returns the way to lift it.
   */
  failWhen(test: (pod: Pod) => boolean): () => void;
  /** Answers each `exec` from now on. Returns the way to put the earlier handler back. */
  onExec(handler: ExecHandler): () => void;
}

const controllers = ["deployment", "replicaset", "statefulset", "daemonset", "job"];
const defaultClass = "standard";

/** Stands in for a Node with its kubelet, a scheduler and a volume binder, and follows all workloads. */
export class StandInNode implements Workloads {
  /** How many changes it has seen. */
  changes = 0;
  readonly #client: Client;
  readonly #views: readonly View[];
  readonly #tests = new Set<(pod: Pod) => boolean>();
  /** By name, whether it has made the class itself. */
  readonly #classes = new Map<string, boolean>();
  #exec: ExecHandler = ignore;
  #stopServer: () => void = ignore;
  #stopControllers: () => unknown = ignore;
  /** While somebody has taken over, that one is told of changes, and decides when steps are taken. */
  #driver: ((change: Change) => void) | undefined;
  #working: Promise<void> | undefined;
  #isDue = false;
  #isStopped = false;
  #changedAt = 0;
  #ips = 0;
  #failure: Error | undefined;

  /** Starts the workload controllers with it. `also` names others that are to run in their process. */
  static async start(options: {
    client: Client;
    servers: Servers;
    also?: readonly string[];
  }): Promise<StandInNode> {
    const { client, servers, also = [] } = options;
    const node = new StandInNode(client);
    try {
      node.#stopControllers = await servers.startControllerManager([...controllers, ...also]);
      await node.#start(servers);
      await awaitControllers(client);
    } catch (error) {
      await node.stop();
      throw error;
    }
    return node;
  }

  private constructor(client: Client) {
    this.#client = client;
    const listener = { onChange: (change: Change) => this.#onChange(change), onState: ignore };
    const options = { logger: createLogger("silent"), listener };
    const filter = { ...parseFilter({}), keepsManagedFields: true };
    this.#views = workloadKinds.map((kind) => clusterOf(client).view({ ...filter, kind }, options));
  }

  async #start(servers: Servers): Promise<void> {
    const { port, stop } = await startExecServer(servers.asUpstream(), (call) => this.#exec(call));
    this.#stopServer = stop;
    const labels = { "kubernetes.io/hostname": nodeName, "kubernetes.io/os": "linux" };
    await this.#client.apply(Node, { metadata: { name: nodeName, labels } });
    const status = {
      addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
      daemonEndpoints: { kubeletEndpoint: { Port: port } },
      conditions: [{ type: "Ready", status: "True" }],
    };
    await this.#client.patch(
      Node,
      { name: nodeName },
      { merge: { status }, subresource: "status" },
    );
    // Admission taints a new Node as not ready, which would keep DaemonSets off it.
    await this.#client.patch(Node, { name: nodeName }, { merge: { spec: { taints: null } } });
    await this.#provideClass(defaultClass);
    for (const view of this.#views) view.start();
    while (!this.#views.every(({ isSynced }) => isSynced)) await sleep(5, { clock: systemClock });
  }

  get objects(): KubeObject[] {
    return this.#views.flatMap((view) => view.watched().map((entry) => entry.read()));
  }

  failWhen(test: (pod: Pod) => boolean): () => void {
    if (typeof test !== "function") throw new TypeError("failWhen takes a function of a Pod");
    const own = (pod: Pod): boolean => test(pod);
    this.#tests.add(own);
    this.#wake();
    return () => {
      this.#tests.delete(own);
      this.#wake();
    };
  }

  onExec(handler: ExecHandler): () => void {
    if (typeof handler !== "function") throw new TypeError("onExec takes a function");
    const earlier = this.#exec;
    this.#exec = handler;
    return () => void (this.#exec = earlier);
  }

  get isExecScripted(): boolean {
    return this.#exec !== ignore;
  }

  /** It takes no step by itself until the returned function is called. */
  takeOver(onChange: (change: Change) => void): () => void {
    this.#driver = onChange;
    return () => {
      this.#driver = undefined;
      this.#wake();
    };
  }

  /** What is to be written next, for these objects. */
  async stepsFor(objects: readonly KubeObject[]): Promise<NodeStep[]> {
    const steps = nodeSteps(objects, {
      fails: (pod) => [...this.#tests].some((test) => test(pod)),
      newIp: () => `10.244.${(++this.#ips >> 8) & 255}.${this.#ips & 255}`,
      wallTime: systemClock.wallTime(),
    });
    for (const { object } of steps) {
      if (isOfKind(object, PersistentVolumeClaim) && object.spec?.storageClassName)
        await this.#provideClass(object.spec.storageClassName);
    }
    return steps;
  }

  /** Resolves when it has seen every write so far. */
  async catchUp(signal: AbortSignal): Promise<void> {
    await Promise.all(this.#views.map((view) => view.catchUp(signal)));
  }

  /** Resolves when neither it nor the workload controllers have anything left to do, or the signal fires. */
  async settled(signal: AbortSignal): Promise<void> {
    for (let seen = -1; seen !== this.changes && !signal.aborted;) {
      seen = this.changes;
      await this.#working;
      await this.catchUp(signal);
      const isQuiet = (): boolean =>
        systemClock.now() - this.#changedAt >= quietNeededMs(this.objects);
      while (!isQuiet() && !signal.aborted) await sleep(10, { clock: systemClock });
      if (this.#working !== undefined) seen = -1;
      if (this.#failure !== undefined) throw this.#failure;
    }
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    for (const view of this.#views) view.stop();
    this.#stopServer();
    await Promise.all([this.#working, this.#stopControllers()]);
  }

  /** For a control plane that lives on without workloads. */
  async remove(): Promise<void> {
    await this.stop();
    await this.#client.delete(Node, { name: nodeName });
    for (const [name, isOwn] of this.#classes)
      if (isOwn) await this.#client.delete(StorageClass, { name });
  }

  #onChange(change: Change): void {
    this.changes += 1;
    this.#changedAt = systemClock.now();
    this.#driver?.(change);
    this.#wake();
  }

  #wake(): void {
    this.#isDue = true;
    if (this.#driver === undefined)
      this.#working ??= this.#work().finally(() => (this.#working = undefined));
  }

  async #work(): Promise<void> {
    while (this.#isDue && !this.#isStopped && this.#driver === undefined) {
      this.#isDue = false;
      try {
        await Promise.all((await this.stepsFor(this.objects)).map((step) => this.#take(step)));
        this.#failure = undefined;
      } catch (cause) {
        // The API server may be restarting, or a webhook may be refusing the write.
        if (!isApiError(cause))
          this.#failure = new Error(`A test of failWhen has thrown: ${messageOf(cause)}`, {
            cause,
          });
        this.#isDue ||= isApiError(cause);
        await sleep(100, { clock: systemClock });
      }
    }
  }

  async #take({ object, writes }: NodeStep): Promise<void> {
    const target = workloadKinds.find((kind) => isOfKind(object, kind))!;
    const path = pathOf({ verb: "get", target, ...object.metadata });
    try {
      for (const { subresource = "", ...write } of writes)
        await this.#client.request({ ...write, path: path + subresource });
    } catch (error) {
      // The cache was behind, and the change that it lacked will bring another step.
      if (!isApiError(error, "Conflict", "NotFound", "Invalid")) throw error;
    }
  }

  /** The server lets a claim grow only if its class exists and allows that. */
  async #provideClass(name: string): Promise<void> {
    if (this.#classes.has(name)) return;
    const isDefault = String(name === defaultClass);
    const annotations = { "storageclass.kubernetes.io/is-default-class": isDefault };
    const provisioner = "keelson.dev/stand-in";
    const draft = { metadata: { name, annotations }, provisioner, allowVolumeExpansion: true };
    const made = await this.#client.create(StorageClass, draft).catch((error: unknown) => {
      if (!isApiError(error, "AlreadyExists")) throw error;
    });
    this.#classes.set(name, made !== undefined);
  }
}

/** Their log says that they have started before their caches are filled, so this gives one some work. */
async function awaitControllers(client: Client): Promise<void> {
  const key = { namespace: "default", name: "keelson-probe" };
  const labels = { "keelson.dev/probe": "workloads" };
  const template = { metadata: { labels }, spec: { containers: [{ name: "a", image: "a" }] } };
  const spec = { replicas: 0, selector: { matchLabels: labels }, template };
  await client.apply(ReplicaSet, { metadata: key, spec });
  const deadline = systemClock.now() + 120_000;
  while (!(await client.get(ReplicaSet, key))?.status?.observedGeneration) {
    if (systemClock.now() > deadline)
      throw new Error("The workload controllers have not begun to work within 2 minutes");
    await sleep(20, { clock: systemClock });
  }
  await client.delete(ReplicaSet, key);
}
