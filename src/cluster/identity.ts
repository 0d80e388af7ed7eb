import { hash } from "node:crypto";
import { isApiError, type Client, type RequestOptions } from "../client/index.ts";
import { Namespace } from "../kinds/index.ts";
import { RetryableError } from "../resource/index.ts";

/** No backup tool can restore its UID, and no cluster is without it. */
export const identityNamespace = "kube-system";

/** What tells a cluster from any other, whatever its address. It is stored, so it must never change. */
export async function clusterIdOf(client: Client, options: RequestOptions = {}): Promise<string> {
  const namespace = await client.get(
    Namespace,
    { name: identityNamespace },
    { ...options, metadataOnly: true },
  );
  return hash("sha256", namespace?.metadata.uid ?? "").slice(0, 12);
}

/** For the operator's own cluster, where that right is derived. */
export function ownClusterId(client: Client): Promise<string> {
  return clusterIdOf(client).catch((cause: unknown) => {
    if (!isApiError(cause, "Forbidden")) throw cause;
    const message = `The operator may not get the namespace ${identityNamespace}, by which it tells this cluster from a copy. Apply the RBAC of keelson manifests`;
    throw new RetryableError(message, { reason: "ClusterUnknown", cause });
  });
}
