import { deleteChecked, isApiError, type ApiClient } from "../../client/index.ts";
import { Service } from "../../kinds/index.ts";
import {
  formatKey,
  kindId,
  RetryableError,
  type Kind,
  type KubeObject,
} from "../../resource/index.ts";

/**
 * Whether the server refuses only the change, and would create the body as it is. It validates a
 * new object before it finds the name taken. Its messages differ by kind, so they are not read.
 */
export async function isOnlyImmutable(
  kind: Kind,
  { client, body, stored }: { client: ApiClient; body: KubeObject; stored: KubeObject },
): Promise<boolean> {
  try {
    await client.create(kind, kindId(kind) === kindId(Service) ? withoutHeld(body, stored) : body, {
      dryRun: true,
    });
    return true;
  } catch (error) {
    if (isApiError(error, "AlreadyExists", "Invalid")) return error.reason === "AlreadyExists";
    // Quota is checked after validation. A count that is just used up has room once the old child has gone.
    const isFull = new RegExp(
      `exceeded quota: .*, requested: (count/\\S+|${kind.plural})=1, used: \\1=(\\w+), limited: \\1=\\2\\b(?!,)`,
    );
    if (isApiError(error, "Forbidden") && isFull.test(error.message)) return true;
    throw error;
  }
}

/** The server would find a Service's node ports and cluster IPs taken, by the very Service that is to go. */
function withoutHeld(body: KubeObject, stored: KubeObject): KubeObject {
  const { spec = {} } = body as Service;
  const { spec: old = {} } = stored as Service;
  const held: unknown[] = [
    old.healthCheckNodePort,
    ...(old.clusterIPs ?? []),
    ...(old.ports ?? []).map(({ nodePort }) => nodePort),
  ];
  const free = <T>(value: T): T | undefined =>
    value !== "None" && held.includes(value) ? undefined : value;
  const ports = spec.ports?.map((port) => ({ ...port, nodePort: free(port.nodePort) }));
  const own = {
    ports,
    clusterIP: free(spec.clusterIP),
    clusterIPs: spec.clusterIPs?.filter(free),
    healthCheckNodePort: free(spec.healthCheckNodePort),
  };
  return { ...body, spec: { ...spec, ...own } } as KubeObject;
}

/** Makes room for a new child. If finalizers hold the old one, its deletion will run the owner again. */
export async function removeForRecreation(
  kind: Kind,
  old: { client: ApiClient; object: KubeObject },
): Promise<void> {
  const { metadata } = old.object;
  if (metadata.deletionTimestamp === undefined) await deleteChecked(kind, old);
  if ((await old.client.refresh(kind, metadata))?.metadata.uid !== metadata.uid) return;
  throw new RetryableError(
    `${kind.kind} ${formatKey(metadata)} is being deleted, and will then be created again`,
    { reason: "RecreatingChild" },
  );
}
