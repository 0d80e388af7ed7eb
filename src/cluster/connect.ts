import { homedir } from "node:os";
import {
  checkNumbers,
  checkOptionNames,
  systemClock,
  type Clock,
  type Logger,
} from "../base/index.ts";
import type { Client } from "../client/index.ts";
import {
  findConfig,
  proxyFromEnvironment,
  serviceAccountFolder,
  type KubeConfigLike,
  type ProcessEnvironment,
} from "../config/index.ts";
import {
  HttpTransport,
  LeanPool,
  loadProxyDial,
  type SocketPoolClass,
} from "../transport/index.ts";
import { Cluster } from "./cluster.ts";

/** The options of `connect`. */
export interface ConnectOptions {
  /** A file, or a `KubeConfig`. Default: `KUBECONFIG`, the Pod's account, `~/.kube/config`. */
  readonly kubeconfig?: string | KubeConfigLike | undefined;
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
    "context",
    "timeoutMs",
    "watchIdleMs",
    "userAgent",
    "rateLimit",
    "logger",
    "clock",
  ];
  checkOptionNames(options, { of: "connect", known });
  const { timeoutMs, watchIdleMs, userAgent, logger, rateLimit, clock = systemClock } = options;
  checkNumbers({ timeoutMs, watchIdleMs });
  checkRateLimit(rateLimit);

  const config = findConfig(where, { ...options, clock });
  const proxyUrl = config.proxyUrl ?? proxyFromEnvironment(config.server, where.env);
  const proxy = proxyUrl && (await loadProxyDial(proxyUrl));
  const transport = new HttpTransport(config.server, {
    clock,
    proxy,
    rateLimit,
    Pool: where.Pool ?? LeanPool,
  });
  const settings = { config, clock, logger, timeoutMs, watchIdleMs, userAgent };
  return Cluster.over(transport, settings).client;
}

export function checkRateLimit(rateLimit: ConnectOptions["rateLimit"]): void {
  if (rateLimit === undefined) return;
  checkOptionNames(rateLimit, { of: "rateLimit", known: ["qps", "burst"] });
  checkNumbers({ "rateLimit.qps": rateLimit.qps ?? NaN }, { min: 0.001 });
  checkNumbers({ "rateLimit.burst": rateLimit.burst ?? NaN }, { isInteger: true });
}
