import { sleep } from "../base/index.ts";
import { inBackground, type PageResponse, type RunningService } from "../lifecycle/index.ts";
import type { ServiceHost } from "../operator/index.ts";
import type { BindingWatch } from "./queues/watches.ts";
import { HookMetrics } from "./run/hook-metrics.ts";
import { HookRunner } from "./run/hook-runner.ts";
import { ShellMetrics } from "./run/run-metrics.ts";
import type { HooksSettings } from "./settings.ts";

const indexPage =
  "Keelson runs shell-operator's hooks. See /metrics, /metrics/hooks, /healthz and /readyz\n";

/** What the queues, the bindings and the webhooks share while the operator runs: the runner and the metrics. */
export class RunningHooks {
  /** Both are there once its service has been created, which is before any other of the hooks'. */
  runner!: HookRunner;
  metrics!: ShellMetrics;
  readonly #watches: readonly BindingWatch[];
  readonly #settings: HooksSettings;

  constructor(watches: readonly BindingWatch[], settings: HooksSettings) {
    this.#watches = watches;
    this.#settings = settings;
  }

  create(host: ServiceHost): RunningService {
    const { pages, untilStop, clock } = host;
    const metrics = new ShellMetrics(host.metrics, this.#settings.metricsPrefix);
    const hookMetrics = new HookMetrics();
    this.metrics = metrics;
    this.runner = new HookRunner({ ...this.#settings, ...host, metrics, hookMetrics });
    this.#collectFromWatches();
    untilStop(() => metrics.stop());

    const headers = { "content-type": "text/plain; version=0.0.4; charset=utf-8" };
    const respond = (): PageResponse => ({ body: hookMetrics.text(), headers });
    untilStop(pages.add({ port: "metrics", path: "/", respond: () => ({ body: indexPage }) }));
    untilStop(pages.add({ port: "metrics", path: "/metrics/hooks", respond }));
    return inBackground(host, async (signal) => {
      while (!signal.aborted) {
        metrics.record("live_ticks", {}, 1);
        await sleep(10_000, { clock, signal });
      }
    });
  }

  #collectFromWatches(): void {
    const watches = this.#watches;
    this.metrics.collect("kube_snapshot_objects", {
      labels: ["hook", "binding", "queue"],
      read: () => watches.map(({ labels, stats }) => [labels, stats?.count ?? 0]),
    });
    const errors = (): number =>
      watches.reduce((sum, { stats }) => sum + (stats?.watchErrors ?? 0), 0);
    this.metrics.collect("kubernetes_client_watch_errors_total", {
      labels: ["error_type"],
      read: () => [[{ error_type: "fail" }, errors()]],
    });
  }
}
