import {
  backoffDelay,
  deferred,
  LogLimiter,
  messageOf,
  onAbort,
  retry,
  sleep,
  unlessAborted,
  type Clock,
} from "../../base/index.ts";
import {
  LiveMonitor,
  planMonitor,
  type MonitorItem,
  type MonitorStats,
  type MonitorUpdate,
} from "../../monitor/index.ts";
import type { ServiceHost } from "../../operator/index.ts";
import type { Binding } from "../config/bindings.ts";
import type { Hook } from "../config/discover.ts";
import type { RunLabels, ShellMetrics } from "../run/run-metrics.ts";

interface Options {
  readonly host: ServiceHost;
  readonly metrics: ShellMetrics;
  readonly signal: AbortSignal;
}

/** A snapshot that is not the first stands for changes that the monitor could not keep up with. */
type UpdateListener = (update: MonitorUpdate, bytes: number) => void;

const kindBackoff = { initialMs: 500, maxMs: 5_000 };

/** One `kubernetes` binding's monitor. It runs on every replica, so that a standby is warm and can serve webhooks. */
export class BindingWatch {
  readonly binding: Binding;
  /** Set by the leader, once the binding's Synchronization is queued. */
  listener: UpdateListener | undefined;
  readonly #hook: Hook;
  readonly #synced = deferred();
  #monitor: LiveMonitor | undefined;

  constructor(hook: Hook, binding: Binding) {
    this.#hook = hook;
    this.binding = binding;
  }

  get synced(): Promise<void> {
    return this.#synced.promise;
  }

  get stats(): MonitorStats | undefined {
    return this.#monitor?.stats();
  }

  get labels(): RunLabels {
    return {
      hook: this.#hook.name,
      binding: this.binding.name,
      queue: this.binding.queue ?? "main",
    };
  }

  snapshot(): MonitorItem[] {
    const items = this.#monitor!.snapshot();
    if (this.binding.options.keepObjects !== false) return items;
    // shell-operator sorts these by a text of its own, in which "a-b/" comes before "a/".
    const keyed = items.map((item) => ({
      item,
      text: `${item.ref.namespace ?? ""}/${item.ref.name}`,
    }));
    return keyed.sort((a, b) => (a.text < b.text ? -1 : 1)).map(({ item }) => item);
  }

  /** Resolves when the snapshot has what the hooks before this one have written. */
  async catchUp({ clock, signal }: { clock: Clock; signal: AbortSignal }): Promise<void> {
    await unlessAborted(this.synced, signal);
    await this.#monitor?.view?.catchUp(signal);
    for (
      const deadline = clock.now() + 5_000;
      this.#monitor?.isBusy && clock.now() < deadline && !signal.aborted;
    )
      await sleep(2, { clock, signal });
  }

  async run({ host, metrics, signal }: Options): Promise<void> {
    const { client, clock, caches } = host;
    const { kind: name, options } = this.binding;
    const logger = host.logger.child(this.labels);
    const limiter = new LogLimiter(clock);
    // A hook may be about to install the kind's CRD.
    const delayAfter = (error: unknown, failures: number): number => {
      metrics.record("hook_enable_kubernetes_bindings_errors_total", { hook: this.#hook.name }, 1);
      if (limiter.allow("kind")) logger.warn(`The binding waits for its kind. ${messageOf(error)}`);
      return backoffDelay(failures, kindBackoff);
    };
    const kind = await retry(
      () => client.resolveKind(name, { apiVersion: options.apiVersion, signal }),
      { clock, signal, delayAfter },
    );

    const plan = planMonitor(kind, { ...options, client, logger, signal });
    const filter = { ...plan.filter, keepsManagedFields: options.jq?.includes("managedFields") };
    // As in shell-operator, the objects of a namespace that enters or leaves the selection give no event.
    const origins = ["watch", "relist"] as const;
    const monitor = new LiveMonitor(
      { ...plan, filter, origins },
      { metrics: metrics.ofMonitor(this.labels) },
    );
    this.#monitor = monitor;
    onAbort(signal, caches.add(monitor.cacheFor(`${this.#hook.name}/${this.binding.name}`)));
    for await (const update of monitor) {
      this.#synced.resolve();
      this.listener?.(update, monitor.lastUpdateBytes);
    }
  }
}
