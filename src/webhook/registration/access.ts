// Reading and writing the webhook configurations and CRDs, which belong to whoever installed them.
import type { Client, JsonPatchOperation } from "../../client/index.ts";
import type { Kind, KubeObject } from "../../resource/index.ts";

interface RegistrationChange<T> {
  readonly stored: T;
  readonly operations: readonly JsonPatchOperation[];
  readonly fieldManager?: string;
}

/** The verbs by which a server reaches those objects. They depend on the rights that its users grant. */
export interface RegistrationAccess {
  /** How often to look for one that is missing, if they cannot be watched. */
  readonly pollMs: number | undefined;
  find<T extends KubeObject>(kind: Kind<T>, name: string): Promise<T | undefined>;
  /** On condition that the object is still as it was read. */
  change<T extends KubeObject>(
    this: void,
    kind: Kind<T>,
    change: RegistrationChange<T>,
  ): Promise<T>;
  /** Leaves what the manager has written without an owner. */
  disown(kind: Kind, written: { stored: KubeObject; manager: string }): Promise<void>;
}

/** With get, watch and patch, which `keelson manifests` grants. */
export function patchingAccess(client: Client): RegistrationAccess {
  const change: RegistrationAccess["change"] = (kind, { stored, operations, fieldManager }) => {
    const { name, resourceVersion: value } = stored.metadata;
    const precondition = { op: "replace", path: "/metadata/resourceVersion", value } as const;
    return client.patch(kind, { name }, { json: [precondition, ...operations], fieldManager });
  };
  return {
    pollMs: undefined,
    find: (kind, name) => client.get(kind, { name }),
    change,
    async disown(kind, { stored, manager }) {
      const { managedFields = [] } = stored.metadata;
      const value = managedFields.filter((entry) => entry.manager !== manager);
      if (value.length === managedFields.length || value.length === 0) return;
      const operations = [{ op: "replace", path: "/metadata/managedFields", value }] as const;
      await change(kind, { stored, operations });
    },
  };
}
