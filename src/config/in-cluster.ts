import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf, type Clock } from "../base/index.ts";
import type { ClusterConfig } from "./cluster-config.ts";
import { cachedCredentials, checkCertificates, checkToken, rotating } from "./credentials.ts";
import type { Environment } from "./proxy.ts";

export const serviceAccountFolder = "/var/run/secrets/kubernetes.io/serviceaccount";

/** The Pod's own cluster and service account, or `undefined` outside a Pod. */
export function inClusterConfig(
  folder: string,
  { env, clock }: { env: Environment; clock: Clock },
): ClusterConfig | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port || !existsSync(join(folder, "token"))) return undefined;

  const read = (name: string, check: (text: string) => string): string => {
    const path = join(folder, name);
    try {
      return check(readFileSync(path, "utf8"));
    } catch (cause) {
      throw new Error(`The service account's ${path} is unusable: ${messageOf(cause)}`, { cause });
    }
  };
  const token = rotating(() => read("token", checkToken));
  const ca = rotating(() => read("ca.crt", checkCertificates));
  return {
    server: new URL(`https://${host.includes(":") ? `[${host}]` : host}:${port}`),
    namespace: env.POD_NAMESPACE || read("namespace", (text) => text.trim()),
    credentials: cachedCredentials(
      async () => ({ headers: { authorization: `Bearer ${token()}` }, tls: { ca: ca() } }),
      clock,
    ),
  };
}
