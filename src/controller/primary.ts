import { isApiError, type Client, type JsonPatchOperation } from "../client/index.ts";
import type { Kind, KubeObject } from "../resource/index.ts";
import type { KeyState } from "./key-state.ts";
import { asCached } from "./reads.ts";

export type Step = "add-finalizer" | "reconcile" | "clean-up" | "release" | "skip";

export function nextStep(
  { metadata }: KubeObject,
  { finalizer, isInScope }: { finalizer: string | undefined; isInScope: boolean },
): Step {
  const isHeld = finalizer !== undefined && (metadata.finalizers?.includes(finalizer) ?? false);
  if (metadata.deletionTimestamp !== undefined) return isHeld ? "clean-up" : "skip";
  // Nobody would see its deletion, and our finalizer would hold it for ever.
  if (!isInScope) return isHeld ? "release" : "skip";
  // Stored first: a delete during the first run must find something that holds the object.
  return isHeld || finalizer === undefined ? "reconcile" : "add-finalizer";
}

const maxAttempts = 8;

/** The object under reconciliation, as the run's own writes leave it. */
export class Primary {
  object: KubeObject;
  readonly #options: { kind: Kind; client: Client; state: KeyState };

  constructor(object: KubeObject, options: { kind: Kind; client: Client; state: KeyState }) {
    this.object = object;
    this.#options = options;
  }

  setFinalizer(name: string, isWanted: boolean): Promise<boolean> {
    return this.patch(({ metadata: { finalizers = [], deletionTimestamp } }) => {
      if (finalizers.includes(name) === isWanted || (isWanted && deletionTimestamp)) return [];
      const value = isWanted ? [...finalizers, name] : finalizers.filter((other) => other !== name);
      return [{ op: "add", path: "/metadata/finalizers", value }];
    });
  }

  /**
   * Patches on condition that the object is as the patch assumes, so that a list is never written
   * from an old copy. After a conflict the patch is made anew. Returns whether the object is there.
   */
  async patch(
    operationsFor: (object: KubeObject) => JsonPatchOperation[],
    { subresource }: { subresource?: "status" } = {},
  ): Promise<boolean> {
    const { kind, client, state } = this.#options;
    for (let attempt = 1; ; attempt++) {
      const { metadata } = this.object;
      const { uid, resourceVersion: from } = metadata;
      const operations = operationsFor(this.object);
      if (operations.length === 0) return true;
      try {
        const guard = { op: "replace", path: "/metadata/resourceVersion", value: from } as const;
        this.object = asCached(
          await client.patch(kind, metadata, { json: [guard, ...operations], subresource }),
        );
        state.noteOwnWrite({ uid, from, to: this.object.metadata.resourceVersion });
        return true;
      } catch (error) {
        // A path that has vanished is refused as invalid, before the version is looked at.
        if (!isApiError(error, "Conflict", "Invalid", "NotFound") || attempt === maxAttempts)
          throw error;
        const fresh = await client.get(kind, metadata);
        if (fresh?.metadata.uid !== uid) return false;
        if (error.reason === "NotFound") {
          throw new TypeError(`${kind.kind} has no status subresource to write a status to`, {
            cause: error,
          });
        }
        if (fresh.metadata.resourceVersion === from) throw error;
        this.object = asCached(fresh);
      }
    }
  }
}
