import { homedir } from "node:os";
import {
  checkNumbers,
  checkOptionNames,
  systemClock,
  ignore,
  type Clock,
  type Logger,
} from "../base/index.ts";
import type { Client } from "../client/index.ts";
import {
  findConfig,
  proxyFromEnvironment,
  serviceAccountFolder,
  untrustedConfig,
  type ClusterConfig,
  type KubeConfigLike,
  type ProcessEnvironment,
} from "../config/index.ts";
import {
  HttpTransport,
  LeanPool,
  loadProxyDial,
  type Dial,
  type SocketPoolClass,
} from "../transport/index.ts";
import { Cluster, type ClusterOptions } from "./cluster.ts";

/** The options of `connect`. */
export interface ConnectOptions {
  /** A file, or a `KubeConfig`. Default: `KUBECONFIG`, the Pod's account, `~/.kube/config`. */
  readonly kubeconfig?: string | KubeConfigLike | undefined;
  /** A kubeconfig's content, in place of `kubeconfig`. It is untrusted: commands, file paths, `http:` and unverified TLS are refused. */
  readonly kubeconfigText?: string | undefined;
  /** Default: the kubeconfig's current context. */
  readonly context?: string | undefined;
  /** The longest wait for an answer, or for the next bytes of a list. Default: 30 s. */
  readonly timeoutMs?: number | undefined;
  /** A watch that is silent for this long is opened anew. Default: 70 s. */
  readonly watchIdleMs?: number | undefined;
  /** Default: `keelson`. It is also the field manager of writes that name none. */
  readonly userAgent?: string | undefined;
  /** At most `qps` requests a second, after a `burst`. Watches and Leases are exempt. Default: off. */
  readonly rateLimit?: { readonly qps: number; readonly burst: number } | undefined;
  readonly logger?: Logger | undefined;
  readonly clock?: Clock | undefined;
}

/** Reads the configuration and makes a client. The first request opens the first connection. */
export function connect(options: ConnectOptions = {}): Promise<Client> {
  return connectFrom({ env: process.env, home: homedir(), serviceAccountFolder }, options);
}

export async function connectFrom(
  where: ProcessEnvironment & { readonly Pool?: SocketPoolClass | undefined },
  options: ConnectOptions,
): Promise<Client> {
  const known = [
    "kubeconfig",
    "kubeconfigText",
    "context",
    "timeoutMs",
    "watchIdleMs",
    "userAgent",
    "rateLimit",
    "logger",
    "clock",
  ];
  checkOptionNames(options, { of: "connect", known });
  const {
    kubeconfigText,
    context,
    timeoutMs,
    watchIdleMs,
    rateLimit,
    clock = systemClock,
  } = options;
  checkNumbers({ timeoutMs, watchIdleMs });
  checkRateLimit(rateLimit);

  const hasText = "kubeconfigText" in options && options.kubeconfig === undefined;
  // A missing text must not lead to the process's own cluster.
  if (hasText ? typeof kubeconfigText !== "string" : kubeconfigText !== undefined)
    throw new TypeError(
      "kubeconfigText must be a kubeconfig's content, and cannot be given beside kubeconfig",
    );
  const distrust = { shown: "kubeconfigText", context, commands: [], env: {}, clock };
  const config = hasText
    ? untrustedConfig(Buffer.from(kubeconfigText!), distrust)
    : findConfig(where, { ...options, clock });
  return clusterFor(config, { ...options, ...where, clock }).client;
}

export function clusterFor(
  config: ClusterConfig,
  options: ConnectOptions &
    Pick<ProcessEnvironment, "env"> &
    Pick<ClusterOptions, "maxRetryAfterMs" | "maxCacheBytes"> & {
      readonly clock: Clock;
      readonly Pool?: SocketPoolClass | undefined;
    },
): Cluster {
  const {
    env,
    clock,
    logger,
    timeoutMs,
    watchIdleMs,
    userAgent,
    rateLimit,
    Pool = LeanPool,
  } = options;
  const proxyUrl = config.proxyUrl ?? proxyFromEnvironment(config.server, env);
  const loading = proxyUrl && loadProxyDial(proxyUrl);
  loading?.catch(ignore);
  const proxy: Dial | undefined = loading && (async (...given) => (await loading)(...given));
  const transport = new HttpTransport(config.server, { clock, proxy, rateLimit, Pool });
  return Cluster.over(transport, {
    config,
    clock,
    logger,
    timeoutMs,
    watchIdleMs,
    userAgent,
    maxRetryAfterMs: options.maxRetryAfterMs,
    maxCacheBytes: options.maxCacheBytes,
  });
}

export function checkRateLimit(rateLimit: ConnectOptions["rateLimit"]): void {
  if (rateLimit === undefined) return;
  checkOptionNames(rateLimit, { of: "rateLimit", known: ["qps", "burst"] });
  checkNumbers({ "rateLimit.qps": rateLimit.qps ?? NaN }, { min: 0.001 });
  checkNumbers({ "rateLimit.burst": rateLimit.burst ?? NaN }, { isInteger: true });
}
