import type { RequestOptions } from "node:https";
import { settlesWithin, type Clock } from "../base/index.ts";
import type { ClusterConfig } from "./cluster-config.ts";
import { cachedCredentials, type IdentitySource, type LoadedIdentity } from "./credentials.ts";
import { parseProxyUrl } from "./proxy.ts";

/** A `KubeConfig` of `@kubernetes/client-node`. */
export interface KubeConfigLike {
  getCurrentCluster(): { server: string; proxyUrl?: string; tlsServerName?: string } | null;
  getCurrentContext(): string;
  getContextObject(name: string): { namespace?: string } | null;
  applyToHTTPSOptions(options: RequestOptions): Promise<void>;
}

export function fromKubeConfigObject(config: KubeConfigLike, clock: Clock): ClusterConfig {
  const cluster = config.getCurrentCluster();
  if (cluster === null) {
    throw new Error("The KubeConfig has no current cluster. Call one of its load methods first");
  }
  const server = new URL(cluster.server);
  const load: IdentitySource = async ({ signal }) => {
    if (server.protocol === "http:") return { headers: {}, tls: {} };
    const options: RequestOptions = { headers: {} };
    const applying = config.applyToHTTPSOptions(options);
    // All requests share this load, so one that never ends would hang the client for good.
    if (!(await settlesWithin(applying, { timeoutMs: 60_000, clock, signal }))) {
      throw new Error("the KubeConfig gave no credentials for 60 s");
    }
    await applying;
    const { ca, cert, key, auth, headers, rejectUnauthorized } = options;
    const basic = auth && { authorization: `Basic ${Buffer.from(auth).toString("base64")}` };
    const given = Object.entries(headers ?? {}).map(([name, value]) => [name.toLowerCase(), value]);
    return {
      headers: { ...basic, ...(Object.fromEntries(given) as LoadedIdentity["headers"]) },
      tls: {
        ca: ca?.toString(),
        cert: cert?.toString(),
        key: (key as Buffer | string | undefined)?.toString(),
        serverName: cluster.tlsServerName,
        isInsecure: rejectUnauthorized === false,
      },
    };
  };
  return {
    server,
    namespace: config.getContextObject(config.getCurrentContext())?.namespace ?? "default",
    proxyUrl: cluster.proxyUrl ? parseProxyUrl(cluster.proxyUrl) : undefined,
    credentials: cachedCredentials(load, clock),
  };
}
