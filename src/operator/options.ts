import {
  checkNumbers,
  checkOptionNames,
  logLevels,
  quote,
  type Clock,
  type Logger,
  type LogLevel,
  type MetricsRegistry,
} from "../base/index.ts";
import { checkNamespaces } from "../cache/index.ts";
import type { Client } from "../client/index.ts";
import { checkRateLimit, type ConnectOptions } from "../cluster/index.ts";
import type { StatsReporter } from "../controller/index.ts";
import {
  electionOptionNames,
  electionSettings,
  type ElectionOptions,
  type ElectionSettings,
} from "../election/index.ts";
import type { EventPipeline } from "../events/index.ts";
import {
  checkDnsLabel,
  checkKind,
  checkQualifiedName,
  isLabelValue,
  type Kind,
} from "../resource/index.ts";
import { checkMapOptions, type StatusMapLocation } from "../status-map/index.ts";
import { checkWebhookOptions, type WebhookOptions } from "../webhook/index.ts";

/** A permission beyond those that Keelson derives, for what `ctx.client`, `anyKind` and tasks do. */
export type Permission = KindPermission | RulePermission;

/** A permission as a Role would have it. Each list may hold `"*"`. */
export interface RulePermission {
  readonly apiGroups: readonly string[];
  readonly resources: readonly string[];
  readonly verbs: readonly string[];
  readonly resourceNames?: readonly string[] | undefined;
  /** Default: the operator's. With any, the rule does not reach cluster-scoped kinds. */
  readonly namespaces?: readonly string[] | undefined;
}

/** A permission for one kind. */
export interface KindPermission {
  readonly kind: Kind;
  readonly verbs: readonly string[];
  /** Such as `scale` or `status`. */
  readonly subresource?: string | undefined;
  /** Default: the operator's. */
  readonly namespaces?: readonly string[] | undefined;
  /** Only the objects with these names. */
  readonly names?: readonly string[] | undefined;
}

/** The options of `createOperator`. `operator.run` takes all of them but `name`. */
export interface OperatorOptions extends Pick<
  ConnectOptions,
  "kubeconfig" | "context" | "rateLimit"
> {
  /** Names the field managers, the Events' reporter, the Lease and the RBAC objects. */
  readonly name: string;
  /** Takes the place of `name` in the Lease, the status ConfigMap and the webhooks' objects, so that two installs can share a namespace. */
  readonly installName?: string | undefined;
  /** Of the Leases, the Secret and the ConfigMap that it makes for itself. `app.kubernetes.io/name` defaults to `name`. */
  readonly labels?: Readonly<Record<string, string>> | undefined;
  /** Default: one made from `kubeconfig`, `context` and `rateLimit`, and closed at the stop. */
  readonly client?: Client | undefined;
  /** Confines every cache that lists no namespaces of its own. Default: all namespaces. */
  readonly namespaces?: readonly string[] | undefined;
  /** Needed with more than one replica. Default: off. */
  readonly leaderElection?: boolean | ElectionOptions | undefined;
  /** Every replica works, each on its own keys. It includes an election, and takes the same options. Default: off. */
  readonly sharding?: boolean | ElectionOptions | undefined;
  /** Default: pino on standard error. */
  readonly logger?: Logger | undefined;
  /** Default: `info`, or the level of your own logger. */
  readonly logLevel?: LogLevel | undefined;
  /** A ConfigMap whose keys `level` and `level.<controller>` set the log level without a restart. */
  readonly logLevelMap?:
    { readonly name: string; readonly namespace?: string | undefined } | undefined;
  /** Serves `/metrics` on the port, feeds your own registry, or both. */
  readonly metrics?:
    | {
        readonly port?: number | undefined;
        readonly host?: string | undefined;
        readonly registry?: MetricsRegistry | undefined;
      }
    | undefined;
  /** Serves `/healthz` and `/readyz`. */
  readonly health?:
    | {
        readonly port: number;
        readonly host?: string | undefined;
        /** Not ready once a watch has been failing for this long. Default: 30 s. */
        readonly staleAfterMs?: number | undefined;
        /** Not live once a run is this far past its timeout. Default: 2 minutes. */
        readonly stuckAfterMs?: number | undefined;
      }
    | undefined;
  /** Serves a read-only page of its objects and runs, on loopback. Default: off. */
  readonly debug?: { readonly port: number } | undefined;
  /** How validators, mutators and conversions are served. Without any of those, no port is opened. */
  readonly webhooks?: WebhookOptions | undefined;
  /** The leader keeps a ConfigMap that tells how the operator is doing. Default: off. */
  readonly statusMap?:
    | boolean
    | (StatusMapLocation & {
        /** How often it is brought up to date. Default: 10 s. */
        readonly intervalMs?: number | undefined;
        readonly enabled?: boolean | undefined;
      })
    | undefined;
  /** A pipeline of your own, which the stop flushes and leaves open. */
  readonly events?: EventPipeline | undefined;
  readonly stats?: StatsReporter | undefined;
  readonly permissions?: readonly Permission[] | undefined;
  /** How long running reconciles and tasks get to finish at the stop. Default: 30 s. */
  readonly shutdownTimeoutMs?: number | undefined;
  /** Called when all work has ended, to flush spans and the like. `run` waits up to 5 s for it. */
  readonly onStop?: (() => unknown) | undefined;
  readonly clock?: Clock | undefined;
}

/** Settings that replace the operator's own, for one run. */
export type OperatorOverrides = Partial<
  Omit<OperatorOptions, "name" | "health" | "metrics" | "debug">
> & {
  /** `false` closes the port. */
  readonly health?: OperatorOptions["health"] | false;
  readonly metrics?: OperatorOptions["metrics"] | false;
  readonly debug?: OperatorOptions["debug"] | false;
};

export const defaultShutdownTimeoutMs = 30_000;

const known =
  "name installName labels client kubeconfig context rateLimit namespaces leaderElection sharding logger logLevel logLevelMap metrics " +
  "health debug webhooks statusMap events stats permissions shutdownTimeoutMs onStop clock";

export function checkOperatorOptions(options: OperatorOptions): void {
  checkOptionNames(options, { of: "createOperator", known: known.split(" ") });
  const {
    name,
    metrics = {},
    health,
    logLevel = "info",
    permissions = [],
    leaderElection,
    statusMap,
  } = options;
  checkDnsLabel(name, "The operator's name");
  checkDnsLabel(options.installName ?? name, "installName");
  for (const [key, value] of Object.entries(options.labels ?? {})) {
    checkQualifiedName(key, "A key of labels");
    if (typeof value !== "string" || !isLabelValue(value))
      throw new TypeError(`labels has ${quote(value)} for ${key}, which is no valid label value`);
  }
  checkNamespaces(options.namespaces);
  checkRateLimit(options.rateLimit);
  checkWebhookOptions(options.webhooks ?? {});
  if (!logLevels.includes(logLevel))
    throw new TypeError(`logLevel must be one of: ${logLevels.join(", ")}`);
  if (options.onStop !== undefined && typeof options.onStop !== "function")
    throw new TypeError("onStop must be a function");
  const nested = {
    metrics: [metrics, "port host registry".split(" ")],
    health: [health, "port host staleAfterMs stuckAfterMs".split(" ")],
    leaderElection: [leaderElection, electionOptionNames],
    sharding: [options.sharding, electionOptionNames],
    statusMap: [statusMap, "namespace name annotation heartbeatMs intervalMs enabled".split(" ")],
  } as const;
  for (const [of, [value, names]] of Object.entries(nested)) {
    if (typeof value === "object") checkOptionNames(value, { of, known: names });
  }
  const ports = {
    "debug.port": options.debug && (options.debug.port ?? NaN),
    "metrics.port": metrics.port,
    "health.port": health && (health.port ?? NaN),
  };
  checkNumbers(ports, { min: 0, max: 65_535, isInteger: true });
  const { staleAfterMs, stuckAfterMs } = health ?? {};
  checkNumbers(
    { shutdownTimeoutMs: options.shutdownTimeoutMs, staleAfterMs, stuckAfterMs },
    { min: 0 },
  );
  for (const permission of permissions) checkPermission(permission);
  electionOf(options, "default");
  statusMapOf(options, "default");
}

export function checkPermission(permission: Permission): void {
  checkNamespaces(permission.namespaces);
  const isList = (list: unknown): boolean =>
    Array.isArray(list) && list.length > 0 && list.every((each) => typeof each === "string");
  if ("kind" in permission) {
    checkKind(permission.kind);
    if (isList(permission.verbs)) return;
    throw new TypeError(`The permission for ${permission.kind.kind} needs verbs`);
  }
  const known = ["apiGroups", "resources", "verbs", "resourceNames", "namespaces"];
  checkOptionNames(permission, { of: "A permission without a kind", known });
  const { apiGroups, resources, verbs, resourceNames = ["any"] } = permission;
  if (![apiGroups, resources, verbs, resourceNames].every(isList))
    throw new TypeError(
      "A permission needs kind and verbs, or apiGroups, resources and verbs. No list may be empty",
    );
}

/** An override that is `undefined` changes nothing. One for a port keeps the settings beside it. */
export function withOverrides(
  options: OperatorOptions,
  overrides: OperatorOverrides,
): OperatorOptions {
  const given = Object.entries(overrides).filter(([, value]) => value !== undefined);
  const { labels, metrics, health, debug, webhooks, leaderElection } = overrides;
  const registry = options.metrics?.registry;
  const merged: OperatorOptions = {
    ...options,
    // A cluster that is named for this run wins over the operator's own client.
    ...((overrides.kubeconfig ?? overrides.context) !== undefined && { client: undefined }),
    ...Object.fromEntries(given),
    ...(labels && { labels: { ...options.labels, ...labels } }),
    ...(metrics && { metrics: { ...options.metrics, ...metrics } }),
    ...(health && { health: { ...options.health, ...health } }),
    ...(webhooks && { webhooks: { ...options.webhooks, ...webhooks } }),
    ...(metrics === false && { metrics: registry && { registry } }),
    ...(health === false && { health: undefined }),
    ...(debug === false && { debug: undefined }),
    ...(overrides.sharding === true && { sharding: options.sharding || true }),
    ...(leaderElection === true && { leaderElection: options.leaderElection || true }),
  };
  checkOperatorOptions(merged);
  return merged;
}

export function labelsOf({ name, labels }: OperatorOptions): Record<string, string> {
  return { "app.kubernetes.io/name": name, ...labels };
}

export function electionOf(
  options: OperatorOptions,
  ownNamespace: string,
): ElectionSettings | undefined {
  const { name, installName = name, leaderElection, sharding } = options;
  if (!leaderElection && !sharding) return undefined;
  // The leader's Lease must stay the same one when sharding is turned on.
  const optionsOf = (each: typeof sharding): ElectionOptions =>
    typeof each === "object" ? each : {};
  const given = { ...optionsOf(leaderElection), ...optionsOf(sharding) };
  const settings = electionSettings({ ...given, name: given.name ?? installName }, ownNamespace);
  return { ...settings, labels: labelsOf(options) };
}

type StatusMapSettings = ReturnType<typeof checkMapOptions> & {
  readonly intervalMs: number;
};

export function statusMapOf(
  { name, installName = name, statusMap }: OperatorOptions,
  ownNamespace: string,
): StatusMapSettings | undefined {
  if (!statusMap) return undefined;
  const { intervalMs = 10_000, enabled = true, ...place } = statusMap === true ? {} : statusMap;
  checkNumbers({ "statusMap.intervalMs": intervalMs });
  return enabled
    ? { ...checkMapOptions({ ...place, component: installName }, ownNamespace), intervalMs }
    : undefined;
}
