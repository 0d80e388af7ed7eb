// Reading and writing the webhook configurations and CRDs, which belong to whoever installed them.
import type { Client, JsonPatchOperation } from "../../client/index.ts";
import type { Kind, KubeObject } from "../../resource/index.ts";
import type { Placement } from "../placement.ts";

/** As shell-operator does, whose users grant only list, create and update. */
export function registersOnce({ registersItself, isLocal, files }: Placement): boolean {
  return registersItself && !isLocal && files !== undefined;
}

export async function findRegistration<T extends KubeObject>(
  kind: Kind<T>,
  { client, placement, name }: { client: Client; placement: Placement; name: string },
): Promise<T | undefined> {
  return registersOnce(placement)
    ? (await client.list(kind, { fields: { "metadata.name": name } }))[0]
    : client.get(kind, { name });
}

export function sameVersion({ metadata }: KubeObject): JsonPatchOperation {
  return { op: "replace", path: "/metadata/resourceVersion", value: metadata.resourceVersion };
}

/** Leaves what the manager has written without an owner. */
export async function disown(
  kind: Kind,
  { client, stored, manager }: { client: Client; stored: KubeObject; manager: string },
): Promise<void> {
  const { name, managedFields = [] } = stored.metadata;
  const value = managedFields.filter((entry) => entry.manager !== manager);
  if (value.length === managedFields.length || value.length === 0) return;
  await client.patch(
    kind,
    { name },
    { json: [sameVersion(stored), { op: "replace", path: "/metadata/managedFields", value }] },
  );
}
