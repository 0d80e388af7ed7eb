import jsonPatch, { type Operation } from "fast-json-patch";
import type { Client } from "../client/index.ts";
import type { RegistrationAccess } from "../webhook/index.ts";

/** With list, create and update alone, which is all that shell-operator's users have granted. */
export function updatingAccess(client: Client): RegistrationAccess {
  return {
    pollMs: 1_000,
    find: async (kind, name) => (await client.list(kind, { fields: { "metadata.name": name } }))[0],
    change(kind, { stored, operations }) {
      const copy = structuredClone(stored);
      const { newDocument } = jsonPatch.applyPatch(copy, operations as Operation[]);
      return client.update(kind, newDocument as never);
    },
    // It names no field manager of its own, so there is none to remove.
    disown: async () => {},
  };
}
