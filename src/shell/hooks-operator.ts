import { mkdirSync } from "node:fs";
import { resolve } from "node:path";
import * as dependencies from "#dependencies";
import { sleep, type Logger, type LogLevel } from "../base/index.ts";
import { inBackground, type PageResponse } from "../lifecycle/index.ts";
import { createOperator, internalsOf, webhookService, type Operator } from "../operator/index.ts";
import { loadHooks } from "./config/discover.ts";
import { Dispatcher } from "./queues/dispatcher.ts";
import { BindingWatch } from "./queues/watches.ts";
import { removeLeftovers } from "./run/files.ts";
import { HookMetrics } from "./run/hook-metrics.ts";
import { HookRunner } from "./run/hook-runner.ts";
import { ShellMetrics } from "./run/run-metrics.ts";
import type { HooksSettings } from "./settings.ts";
import { admissionWebhooks, asker, conversionWebhooks } from "./webhooks.ts";

/** shell-operator's format: JSON lines on standard output. */
export function shellLogger(level: LogLevel = "info"): Logger {
  const pino = dependencies.pino();
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino(
    {
      level,
      base: { logger: "shell-operator" },
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters,
    },
    process.stdout,
  );
}

/** An operator that runs a folder of shell-operator's hooks. */
export async function hooksOperator(
  settings: HooksSettings,
  { logger, signal }: { logger: Logger; signal: AbortSignal },
): Promise<Operator> {
  const hooks = (await loadHooks(settings.folder, { logger, signal })).map((hook) => ({
    hook,
    watches: hook.kubernetes.map((binding) => new BindingWatch(hook, binding)),
  }));
  const watches = hooks.flatMap((live) => live.watches);
  if (hooks.length === 0)
    logger.warn(`There are no hooks in ${settings.folder}. A hook must be executable`);
  const tmpDir = resolve(settings.tmpDir);
  mkdirSync(tmpDir, { recursive: true });
  removeLeftovers(tmpDir);

  const operator = createOperator({ ...settings.operator, logger });
  const { addService } = internalsOf(operator);
  let shared: { runner: HookRunner; metrics: ShellMetrics };

  addService({
    stage: "servers",
    create(host) {
      const [metrics, hookMetrics] = [
        new ShellMetrics(host.metrics, settings.metricsPrefix),
        new HookMetrics(),
      ];
      shared = {
        metrics,
        runner: new HookRunner({ ...settings, ...host, tmpDir, metrics, hookMetrics }),
      };
      const body =
        "Keelson runs shell-operator's hooks. See /metrics, /metrics/hooks, /healthz and /readyz\n";
      host.untilStop(host.pages.add({ port: "metrics", path: "/", respond: () => ({ body }) }));
      const headers = { "content-type": "text/plain; version=0.0.4; charset=utf-8" };
      const respond = (): PageResponse => ({ body: hookMetrics.text(), headers });
      host.untilStop(host.pages.add({ port: "metrics", path: "/metrics/hooks", respond }));
      metrics.collect("kube_snapshot_objects", {
        labels: ["hook", "binding", "queue"],
        read: () => watches.map(({ labels, stats }) => [labels, stats?.count ?? 0]),
      });
      const errors = (): number =>
        watches.reduce((sum, { stats }) => sum + (stats?.watchErrors ?? 0), 0);
      metrics.collect("kubernetes_client_watch_errors_total", {
        labels: ["error_type"],
        read: () => [[{ error_type: "fail" }, errors()]],
      });
      return inBackground(host, async (ending) => {
        for (; !ending.aborted; await sleep(10_000, { clock: host.clock, signal: ending }))
          metrics.record("live_ticks", {}, 1);
        metrics.stop();
      });
    },
  });

  const ask = asker(() => shared.runner);
  const webhooks = {
    admission: admissionWebhooks(hooks, ask),
    conversion: conversionWebhooks(hooks, ask),
  };
  for (const type of ["admission", "conversion"] as const) {
    if (webhooks[type].length === 0) continue;
    const service = webhookService(
      { admission: [], conversion: [], [type]: webhooks[type] },
      (_options, namespace) => settings.placements[type](namespace),
    );
    // What its users have granted is enough, although it is less than Keelson's own webhooks ask for.
    addService({ ...service, permissions: () => [] });
  }

  addService({
    stage: "caches",
    create: (host) => ({
      ...inBackground(host, async (ending) => {
        await Promise.all(
          watches.map((watch) => watch.run({ host, metrics: shared.metrics, signal: ending })),
        );
      }),
      checks: (probe) =>
        probe === "readiness"
          ? watches
              .filter(({ stats }) => !stats)
              .map(({ labels }) => ({
                name: `cache/${labels.hook}/${labels.binding}`,
                problem: "waiting for its kind",
              }))
          : [],
    }),
  });
  addService({ stage: "leader", create: (host) => new Dispatcher({ ...shared, hooks, host }) });
  return operator;
}
