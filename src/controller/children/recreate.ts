import { isApiError, type ApiClient, type Client } from "../../client/index.ts";
import { formatKey, type Kind, type KubeObject } from "../../resource/index.ts";
import { RetryableError } from "../errors.ts";

/**
 * Whether the server refuses only the change, and would create the body as it is. It validates a
 * new object before it finds the name taken. Its messages differ by kind, so they are not read.
 */
export async function isOnlyImmutable(
  kind: Kind,
  { client, body }: { client: ApiClient; body: KubeObject },
): Promise<boolean> {
  try {
    await client.create(kind, body, { dryRun: true });
    return true;
  } catch (error) {
    if (isApiError(error, "AlreadyExists", "Invalid")) return error.reason === "AlreadyExists";
    throw error;
  }
}

/** Deletes exactly the object that was looked at. After any change to it, this gets a conflict. */
export function deleteChecked(
  kind: Kind,
  { client, object: { metadata } }: { client: Client; object: KubeObject },
): Promise<boolean> {
  const { uid, resourceVersion } = metadata;
  return client.delete(kind, metadata, { preconditions: { uid, resourceVersion } });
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
