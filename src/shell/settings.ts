import { existsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { checkNumbers, messageOf } from "../base/index.ts";
import type { OperatorOptions } from "../operator/index.ts";
import { patchingAccess, type Placement } from "../webhook/index.ts";
import { parseDuration } from "./config/schedule.ts";
import { updatingAccess } from "./registration.ts";
import type { RunSettings } from "./run/hook-runner.ts";
import { flagOf, hookVariables } from "./variables.ts";

export interface HooksSettings extends RunSettings {
  readonly folder: string;
  readonly metricsPrefix: string;
  readonly operator: OperatorOptions;
  readonly placements: Readonly<
    Record<"admission" | "conversion", (ownNamespace: string) => Placement>
  >;
}

/** `given` has the values by variable, flags included. `local` is for an API server on loopback. */
export function hooksSettings(
  given: Readonly<Record<string, string | undefined>>,
  { isLocal = false } = {},
): HooksSettings {
  const text = (name: string): string => given[name]?.trim() || hookVariables[name]!;
  const read = <T>(name: string, parse: (value: string) => T): T => {
    try {
      return parse(text(name));
    } catch (cause) {
      throw new TypeError(`${flagOf(name)}, or ${name}, is wrong. ${messageOf(cause)}`, { cause });
    }
  };
  const number = (name: string, bounds: Parameters<typeof checkNumbers>[1]): number =>
    read(name, (value) => {
      checkNumbers({ It: Number.isNaN(Number(value)) ? value : Number(value) }, bounds);
      return Number(value);
    });
  const port = (name: string): number => number(name, { min: 0, max: 65_535, isInteger: true });
  // In Go an unspecified address means both IP families, as no address does in Node.
  const host = (name: string): string | undefined => {
    const address = text(name).replace(/^\[(.*)\]$/, "$1");
    return address === "0.0.0.0" || address === "::" ? undefined : address;
  };
  const oneOf = <T>(name: string, choices: Readonly<Record<string, T>>): T =>
    read(name, (value) => {
      if (Object.hasOwn(choices, value.toLowerCase())) return choices[value.toLowerCase()]!;
      throw new TypeError(`It must be one of: ${Object.keys(choices).join(", ")}`);
    });
  const isOn = (name: string): boolean =>
    oneOf(name, { true: true, false: false, yes: true, no: false, 1: true, 0: false });

  const placement = (
    type: "VALIDATING" | "CONVERSION",
  ): HooksSettings["placements"]["admission"] => {
    const of = (name: string): string => text(`${type}_WEBHOOK_${name}`);
    const files = { cert: of("SERVER_CERT"), key: of("SERVER_KEY"), ca: of("CA") };
    const isMounted =
      !isLocal && (existsSync(files.cert) || Boolean(given[`${type}_WEBHOOK_SERVER_CERT`]));
    const listening = isLocal
      ? { port: 0, host: "127.0.0.1" }
      : { port: port(`${type}_WEBHOOK_LISTEN_PORT`), host: host(`${type}_WEBHOOK_LISTEN_ADDRESS`) };
    const clientCas = of("CLIENT_CA")
      .split(/[,\n]/)
      .flatMap((path) => path.trim() || []);
    return (ownNamespace) => ({
      ...listening,
      service: {
        name: of("SERVICE_NAME"),
        namespace: text("SHELL_OPERATOR_NAMESPACE") || ownNamespace,
        port: 443,
      },
      configurationName: `${text("VALIDATING_WEBHOOK_CONFIGURATION_NAME")}-${type === "VALIDATING" ? "hooks" : "conversion"}`,
      secretName: `${of("SERVICE_NAME")}-webhook`,
      labels: { "app.kubernetes.io/name": "shell-operator" },
      files: isMounted ? files : undefined,
      clientCas,
      hasPrivatePaths: clientCas.length === 0,
      deployment: undefined,
      isLocal,
      registersItself: true,
      access: isMounted ? updatingAccess : patchingAccess,
    });
  };

  const limited = ["OBJECT_PATCHER_KUBE_CLIENT", "KUBE_CLIENT"].find((prefix) =>
    text(`${prefix}_QPS`),
  );
  const listening = {
    port: port("SHELL_OPERATOR_LISTEN_PORT"),
    host: host("SHELL_OPERATOR_LISTEN_ADDRESS"),
  };
  const level = oneOf("LOG_LEVEL", {
    trace: "debug",
    debug: "debug",
    info: "info",
    warn: "warn",
    error: "error",
    fatal: "error",
  } as const);
  return {
    folder: text("SHELL_OPERATOR_HOOKS_DIR"),
    tmpDir: text("SHELL_OPERATOR_TMP_DIR") || join(tmpdir(), "shell-operator"),
    metricsPrefix: text("SHELL_OPERATOR_PROMETHEUS_METRICS_PREFIX"),
    hookTimeoutMs: read("KEELSON_HOOK_TIMEOUT", parseDuration) || undefined,
    patchTimeoutMs: read("OBJECT_PATCHER_KUBE_CLIENT_TIMEOUT", parseDuration) || undefined,
    joinsJson: isOn("LOG_PROXY_HOOK_JSON"),
    placements: { admission: placement("VALIDATING"), conversion: placement("CONVERSION") },
    operator: {
      name: "shell-operator",
      kubeconfig: text("KUBE_CONFIG") || undefined,
      context: text("KUBE_CONTEXT") || undefined,
      rateLimit: limited
        ? {
            qps: number(`${limited}_QPS`, { min: 0.001 }),
            burst: number(`${limited}_BURST`, { isInteger: true }),
          }
        : undefined,
      leaderElection: isOn("KEELSON_LEADER_ELECT") && {
        name: text("KEELSON_LEASE_NAME"),
        namespace: text("SHELL_OPERATOR_NAMESPACE") || undefined,
      },
      logLevel: level,
      health: listening,
      metrics: listening,
    },
  };
}
