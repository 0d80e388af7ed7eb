import { mkdirSync } from "node:fs";
import { resolve } from "node:path";
import * as dependencies from "#dependencies";
import type { Logger, LogLevel } from "../base/index.ts";
import { inBackground, type RunningService } from "../lifecycle/index.ts";
import {
  operatorWith,
  webhookService,
  type Operator,
  type OperatorService,
  type ServiceHost,
} from "../operator/index.ts";
import type { Webhooks } from "../webhook/index.ts";
import { loadHooks } from "./config/discover.ts";
import { Dispatcher } from "./queues/dispatcher.ts";
import { BindingWatch } from "./queues/watches.ts";
import { removeLeftovers } from "./run/files.ts";
import { ShellMetrics } from "./run/run-metrics.ts";
import { RunningHooks } from "./running-hooks.ts";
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

  const running = new RunningHooks(watches, { ...settings, tmpDir });
  const ask = asker(() => running.runner);
  const services: OperatorService[] = [
    { stage: "servers", create: (host) => running.create(host) },
    ...webhookServices(
      { admission: admissionWebhooks(hooks, ask), conversion: conversionWebhooks(hooks, ask) },
      settings.placements,
    ),
    { stage: "caches", create: (host) => watching(watches, { host, metrics: running.metrics }) },
    {
      stage: "leader",
      create: (host) =>
        new Dispatcher({ runner: running.runner, metrics: running.metrics, hooks, host }),
    },
  ];
  return operatorWith(services, { ...settings.operator, logger });
}

/** shell-operator has a server for admission and another for conversion. */
function webhookServices(
  webhooks: Webhooks,
  placements: HooksSettings["placements"],
): OperatorService[] {
  return (["admission", "conversion"] as const)
    .filter((type) => webhooks[type].length > 0)
    .map((type) => ({
      ...webhookService(
        { admission: [], conversion: [], [type]: webhooks[type] },
        (_options, namespace) => placements[type](namespace),
      ),
      // What its users have granted is enough, although it is less than Keelson's own webhooks ask for.
      permissions: () => [],
    }));
}

function watching(
  watches: readonly BindingWatch[],
  { host, metrics }: { host: ServiceHost; metrics: ShellMetrics },
): RunningService {
  return {
    ...inBackground(host, async (signal) => {
      await Promise.all(watches.map((watch) => watch.run({ host, metrics, signal })));
    }),
    checks: (probe) =>
      (probe === "readiness" ? watches : [])
        .filter(({ stats }) => !stats)
        .map(({ labels }) => ({
          name: `cache/${labels.hook}/${labels.binding}`,
          problem: "waiting for its kind",
        })),
  };
}
