import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import {
  checkNumbers,
  checkOptionNames,
  defaultLogger,
  systemClock,
  type Clock,
  type Logger,
} from "../base/index.ts";
import {
  fromKubeConfigObject,
  inClusterConfig,
  loadKubeconfig,
  proxyFromEnvironment,
  serviceAccountFolder,
  type ClusterConfig,
  type Environment,
  type KubeConfigLike,
} from "../config/index.ts";
import { ApiClient } from "./api-client.ts";
import type { Client } from "./client.ts";
import { Connection } from "./connection.ts";
import { Discovery } from "./discovery.ts";
import { loadProxyDial } from "./proxy-dial.ts";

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
  readonly logger?: Logger | undefined;
  readonly clock?: Clock | undefined;
}

/** Where the process finds its configuration. Tests pass their own. */
interface Surroundings {
  readonly env: Environment;
  readonly home: string;
  readonly serviceAccountFolder: string;
}

/** Reads the configuration and makes a client. The first request opens the first connection. */
export function connect(options: ConnectOptions = {}): Promise<Client> {
  return connectFrom({ env: process.env, home: homedir(), serviceAccountFolder }, options);
}

export async function connectFrom(where: Surroundings, options: ConnectOptions): Promise<Client> {
  const known = [
    "kubeconfig",
    "context",
    "timeoutMs",
    "watchIdleMs",
    "userAgent",
    "logger",
    "clock",
  ];
  checkOptionNames(options, { of: "connect", known });
  // The server sends a bookmark about once a minute, even when nothing changes.
  const { timeoutMs = 30_000, watchIdleMs = 70_000, clock = systemClock } = options;
  const { userAgent = "keelson", logger = defaultLogger() } = options;
  checkNumbers({ timeoutMs, watchIdleMs });

  const cluster = findCluster(where, { ...options, clock });
  const proxyUrl = cluster.proxyUrl ?? proxyFromEnvironment(cluster.server, where.env);
  const proxy = proxyUrl && (await loadProxyDial(proxyUrl));
  const settings = { clock, logger, timeoutMs, watchIdleMs, userAgent, proxy };
  const connection = new Connection(cluster, settings);
  return new ApiClient({ connection, discovery: new Discovery(connection) });
}

function findCluster(
  where: Surroundings,
  options: ConnectOptions & { clock: Clock },
): ClusterConfig {
  const { kubeconfig, context, clock } = options;
  const { env } = where;
  if (typeof kubeconfig === "object") {
    if (context === undefined) return fromKubeConfigObject(kubeconfig, clock);
    throw new TypeError("With a KubeConfig object, choose the context by its setCurrentContext");
  }
  const search = { context, env, clock, mustExist: kubeconfig !== undefined };
  if (kubeconfig !== undefined) return loadKubeconfig({ ...search, paths: [kubeconfig] });

  const paths = [...new Set(env.KUBECONFIG?.split(delimiter).filter((path) => path !== ""))];
  if (paths.length > 0) return loadKubeconfig({ ...search, paths });
  const own = context === undefined && inClusterConfig(where.serviceAccountFolder, { env, clock });
  return own || loadKubeconfig({ ...search, paths: [join(where.home, ".kube", "config")] });
}
