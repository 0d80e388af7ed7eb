// A controller with `in` has an instance in each cluster that is connected and is this replica's.
// The instances share the controller's workers in turn, and its metrics.
import {
  callAll,
  ignore,
  isSameData,
  onAbort,
  sharedAbortController,
  unlessAborted,
  type Logger,
} from "../../base/index.ts";
import type { Cluster } from "../../cluster/index.ts";
import {
  Controller,
  ControllerMetrics,
  inCluster,
  type ControllerHost,
  type ControllerInspection,
  type Declaration,
} from "../../controller/index.ts";
import { createEventPipeline } from "../../events/index.ts";
import type { LiveFleet, Member } from "../../fleet/index.ts";
import { Workers, type KeyOwnership, type KeySet } from "../../queue/index.ts";
import type { Labels } from "../../resource/index.ts";
import type { ServiceHost } from "../service.ts";

type Base = Omit<ControllerHost, "history"> &
  Pick<ServiceHost, "runLog" | "controllers" | "options">;

interface Instance {
  readonly controller: Controller;
  readonly cluster: Cluster;
  labels: Labels;
  /** With a reason, its runs are aborted. Resolves when they have ended. */
  readonly stop: (reason?: unknown) => Promise<void>;
}

const flushMs = 2_000;

export class Instances {
  readonly #declaration: Declaration;
  readonly #host: Base;
  readonly #live: LiveFleet;
  readonly #shared: Omit<NonNullable<ControllerHost["instance"]>, "member">;
  readonly #holds = new Map<Member, () => void>();
  /** By the name of the cluster, like the next. */
  readonly #running = new Map<string, Instance>();
  /** A key must not run twice at once, so the next instance waits for the runs of these. */
  readonly #ending = new Map<string, { instance: Instance; ended: Promise<void> }>();
  #unsubscribe: () => void = ignore;

  constructor(declaration: Declaration, host: Base) {
    const { name: controller, concurrency, fleet } = declaration;
    const live = host.fleets.all().find((each) => each.fleet === fleet)!;
    this.#declaration = declaration;
    this.#host = host;
    this.#live = live;
    const queues = () => this.all.map(({ queue }) => queue);
    const queue = {
      get depth() {
        const sum = (priority: "high" | "low"): number =>
          queues().reduce((total, { depth }) => total + depth[priority], 0);
        return { high: sum("high"), low: sum("low") };
      },
      running: () => queues().flatMap((each) => each.running()),
    };
    this.#shared = {
      workers: new Workers(concurrency),
      metrics: new ControllerMetrics(host.metrics, { controller, concurrency, queue }),
    };
  }

  get all(): Controller[] {
    return [...this.#running.values()].map(({ controller }) => controller);
  }

  start(): void {
    const holdAll = (): void => {
      for (const member of this.#live.members.values()) this.#hold(member);
    };
    this.#unsubscribe = callAll([
      this.#host.ownership.subscribe({
        onWon: holdAll,
        onLost: (names, reason) => this.#letGo(names, reason),
      }),
      this.#live.listeners.add(
        ({ current }) => current && this.#hold(this.#live.members.get(current.key)!),
      ),
    ]);
    holdAll();
  }

  async stop(): Promise<void> {
    await unlessAborted(
      this.#letGo(() => true),
      this.#host.halted,
    );
    this.#unsubscribe();
    this.#shared.metrics.stop();
  }

  inspect(): ControllerInspection {
    const { ownership, stopping } = this.#host;
    const ending = [...this.#ending].map(([cluster, { instance }]) => [cluster, instance] as const);
    const parts = [...this.#running, ...ending].map(([cluster, { controller }]) => ({
      cluster,
      ...controller.inspect(),
    }));
    return {
      name: this.#declaration.name,
      state: stopping.aborted ? "stopped" : ownership.ownsAny ? "running" : "standby",
      queueDepth: parts.reduce((sum, { queueDepth }) => sum + queueDepth, 0),
      running: parts.flatMap(({ cluster, running }) =>
        running.map((each) => ({ cluster, ...each })),
      ),
      failing: parts.flatMap(({ cluster, failing }) =>
        failing.map((each) => ({ cluster, ...each })),
      ),
      lastError: parts.findLast(({ lastError }) => lastError)?.lastError,
      stateSize: parts.reduce((sum, { stateSize }) => sum + stateSize, 0),
    };
  }

  #isOurs(name: string): boolean {
    return this.#host.ownership.owns(name) && !this.#host.stopping.aborted;
  }

  #hold(member: Member): void {
    if (this.#holds.has(member) || !this.#isOurs(member.name)) return;
    this.#holds.set(
      member,
      member.hold(() => this.#follow(member)),
    );
    this.#follow(member);
  }

  async #letGo(names: KeySet, reason?: unknown): Promise<void> {
    const held = [...this.#holds].filter(([{ name }]) => names(name));
    for (const [member] of held) {
      this.#holds.delete(member);
      this.#end(member.name, reason);
    }
    const ending = [...this.#ending].filter(([name]) => names(name));
    for (const [, { instance }] of reason === undefined ? [] : ending) void instance.stop(reason);
    await Promise.all(ending.map(([, { ended }]) => ended));
    for (const [, release] of held) release();
  }

  #follow(member: Member): void {
    const { name, connected, labels } = member;
    const instance = this.#running.get(name);
    if (!this.#holds.has(member)) return;
    if (instance && instance.cluster !== connected) this.#end(name, member.unavailability());
    else if (instance && !isSameData(instance.labels, labels)) {
      instance.labels = labels;
      instance.controller.runAll();
    }
    if (member.state === "removed") this.#holds.delete(member);
    if (connected && !this.#running.has(name) && !this.#ending.has(name) && this.#isOurs(name))
      this.#running.set(
        name,
        startInstance(this.#declaration, {
          host: this.#host,
          instance: { member, ...this.#shared },
        }),
      );
  }

  #end(name: string, reason: unknown): void {
    const instance = this.#running.get(name);
    if (instance === undefined) return;
    this.#running.delete(name);
    const ended = instance.stop(reason).finally(() => {
      this.#ending.delete(name);
      const member = this.#live.members.get(name);
      if (member) this.#follow(member);
    });
    this.#ending.set(name, { instance, ended });
  }
}

function startInstance(
  declaration: Declaration,
  { host, instance }: { host: Base; instance: NonNullable<ControllerHost["instance"]> },
): Instance {
  const { name, connected, labels } = instance.member;
  const cluster = connected!;
  const stopping = sharedAbortController();
  const halting = sharedAbortController();
  const logger: Logger = host.logger.child({ cluster: name });
  const events = createEventPipeline({ client: cluster.client, clock: host.clock, logger });
  const history = host.runLog.open(inCluster(declaration.name, name), declaration.kind.kind);
  const { stats } = host;
  const controller = new Controller(declaration, {
    ...host,
    instance,
    cluster,
    logger,
    history,
    client: cluster.client.with({ guard: ({ action }) => host.client.assertMayWrite(action) }),
    ownership: ofOneCluster(host.ownership, name),
    namespaces: undefined,
    recorder: declaration.options.recorder ?? events.recorder({ component: host.options.name }),
    stats: stats && { report: (stat) => stats.report({ cluster: name, ...stat }) },
    caches: { add: (cache) => host.caches.add({ ...cache, cluster: name, isOnDemand: true }) },
    stopping: stopping.signal,
    halted: halting.signal,
  });
  const detach = callAll([
    onAbort(host.stopping, () => stopping.abort()),
    onAbort(host.halted, () => halting.abort(host.halted.reason)),
    host.controllers.add(controller),
    history.close,
  ]);
  void controller.start();
  const finish = async (): Promise<void> => {
    await controller.stop();
    await Promise.all([
      controller.drained(),
      events.close({ timeoutMs: halting.signal.aborted ? 0 : flushMs }),
    ]);
    detach();
  };
  let stopped: Promise<void> | undefined;
  const stop: Instance["stop"] = (reason) => {
    stopping.abort();
    if (reason !== undefined) halting.abort(reason);
    return (stopped ??= finish());
  };
  return { controller, cluster, labels, stop };
}

/** Sharding divides such a controller by cluster, so the cluster's name stands for each of its keys. */
function ofOneCluster(ownership: KeyOwnership, name: string): KeyOwnership {
  return {
    isShared: false,
    get ownsAny() {
      return ownership.owns(name);
    },
    owns: () => ownership.owns(name),
    holderOf: () => ownership.holderOf?.(name),
    assertMayWrite: () => ownership.assertMayWrite(name),
    subscribe: () => ignore,
  };
}
