import type { LogLevel } from "../../base/index.ts";
import { defaultPorts } from "../../deploy/index.ts";
import { shutdownSignal, type Operator } from "../../operator/index.ts";
import { UsageError } from "../usage-error.ts";

export interface RunFlags {
  readonly installName?: string;
  readonly labels?: Record<string, string>;
  readonly webhookConfiguration?: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespaces?: string[];
  readonly leaderElect?: boolean;
  readonly shard?: boolean;
  readonly logLevel?: LogLevel;
  readonly healthPort?: number | "off";
  readonly metricsPort?: number | "off";
  readonly webhookPort?: number;
  readonly webhookCertDir?: string;
  readonly debugPort?: number | "off";
}

function switchFrom(variable: string): boolean | undefined {
  const text = process.env[variable];
  if (!text) return undefined;
  if (/^(true|false|1|0)$/i.test(text)) return /^(true|1)$/i.test(text);
  throw new UsageError(`${variable} must be true or false`);
}

/** A port's flag as an override of the operator's options. */
export function listenOn(port: number | "off" | undefined): { port: number } | false | undefined {
  if (port === undefined) return undefined;
  return port === "off" ? false : { port };
}

export async function run(load: () => Promise<Operator>, flags: RunFlags): Promise<void> {
  const {
    leaderElect: leaderElection = switchFrom("KEELSON_LEADER_ELECT"),
    shard: sharding = switchFrom("KEELSON_SHARD"),
    healthPort,
    metricsPort,
    namespaces,
    webhookPort,
    webhookCertDir,
    webhookConfiguration,
    installName,
    debugPort,
    ...rest
  } = flags;
  const signal = shutdownSignal();
  const operator = await load();
  const { ports } = operator.requirements({ namespace: "default" });
  await operator.run({
    ...rest,
    signal,
    leaderElection,
    sharding,
    installName: installName || undefined,
    // A variable that is set but empty means no limit, as it does for other operators.
    namespaces: namespaces?.length ? namespaces : undefined,
    webhooks: {
      ...(webhookPort !== undefined && { port: webhookPort }),
      ...(webhookConfiguration && { configurationName: webhookConfiguration }),
      ...(webhookCertDir && { certDir: webhookCertDir }),
    },
    debug: listenOn(debugPort),
    health: listenOn(healthPort ?? ports.health ?? defaultPorts.health),
    metrics: listenOn(metricsPort ?? ports.metrics ?? defaultPorts.metrics),
  });
}
