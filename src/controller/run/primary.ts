import { isRecord, parseJsonPointer } from "../../base/index.ts";
import {
  isOutdatedRead,
  retryOnConflict,
  type ApiClient,
  type ApiError,
  type ApiRequest,
  type JsonPatchOperation,
} from "../../client/index.ts";
import { asCached } from "../../reads/index.ts";
import {
  compareResourceVersions,
  statusOf,
  type Kind,
  type KubeObject,
} from "../../resource/index.ts";
import type { KeyRecord } from "../keys/key-record.ts";

interface Options {
  readonly kind: Kind;
  readonly client: ApiClient;
  readonly record: KeyRecord;
  /** It is from a cache of metadata, which leaves out kubectl's annotation. */
  readonly isPartial: boolean;
}

/** The object under reconciliation, as the run's own writes leave it. */
export class Primary {
  object: KubeObject;
  /** The status fields that the reconciler has written through `ctx.client`, as they were then stored. */
  writtenByRun: Map<string, unknown> | undefined;
  readonly #options: Options;
  #isPartial: boolean;

  constructor(object: KubeObject, options: Options) {
    this.object = object;
    this.#isPartial = options.isPartial;
    this.#options = options;
  }

  /** Takes in a write that the reconciler has made itself, if it was of this object. */
  noteWrite(request: ApiRequest, object: KubeObject): void {
    const { uid, resourceVersion } = this.object.metadata;
    if (object.metadata.uid !== uid || object.apiVersion !== this.object.apiVersion) return;
    // The reconciler may go on to change the response.
    const stored = asCached(structuredClone(object));
    for (const name of statusFieldsSetBy(request) ??
      Object.keys({ ...statusOf(this.object), ...statusOf(stored) }))
      (this.writtenByRun ??= new Map()).set(name, statusOf(stored)?.[name]);
    // Responses can overtake each other.
    if ((compareResourceVersions(stored.metadata.resourceVersion, resourceVersion) ?? 1) > 0)
      this.object = stored;
  }

  /** Reads the object live, so that the next run is not given an older one. Returns whether it is still there. */
  async refresh(): Promise<boolean> {
    const { kind, client } = this.#options;
    const fresh = await client.refresh(kind, this.object.metadata);
    if (fresh?.metadata.uid !== this.object.metadata.uid) return false;
    this.object = asCached(fresh);
    this.#isPartial = false;
    return true;
  }

  /**
   * Patches on condition that the object is as the patch assumes, so that a list is never written
   * from an old copy. After a conflict the patch is made anew. Returns whether the object is there.
   */
  async patch(
    operationsFor: (object: KubeObject) => JsonPatchOperation[],
    { subresource }: { subresource?: "status" } = {},
  ): Promise<boolean> {
    const { kind, client, record } = this.#options;
    const setsAnnotations = (): boolean =>
      operationsFor(this.object).some(({ path }) => path === "/metadata/annotations");
    let isThere =
      !this.#isPartial || subresource !== undefined || !setsAnnotations() || (await this.refresh());
    let from = "";
    const attempt = async (): Promise<void> => {
      const { metadata } = this.object;
      const { uid } = metadata;
      from = metadata.resourceVersion;
      const operations = isThere ? operationsFor(this.object) : [];
      if (operations.length === 0) return;
      const guard = { op: "replace", path: "/metadata/resourceVersion", value: from } as const;
      const stored = await client.patch(kind, metadata, {
        json: [guard, ...operations],
        subresource,
        // The caller finds and reports the fields that the server drops, so its warning would be a second one.
        fieldValidation: subresource && "Ignore",
      });
      this.object = asCached(stored);
      record.noteOwnWrite({ uid, from, to: this.object.metadata.resourceVersion });
    };
    await retryOnConflict(attempt, {
      // A patch of a path that has vanished gets a 422, before its resourceVersion is checked.
      isConflict: (error) => isOutdatedRead(error) || error.reason === "Invalid",
      beforeRetry: async (error) => {
        isThere = await this.#refreshAfter(error, from);
      },
    });
    return isThere;
  }

  /** Passes the error of a patch on, unless the object has changed or gone since the patch was made. */
  async #refreshAfter(error: ApiError, from: string): Promise<boolean> {
    if (!(await this.refresh())) return false;
    if (error.reason === "NotFound") {
      const { kind } = this.#options.kind;
      throw new TypeError(`${kind} has no status subresource to write a status to`, {
        cause: error,
      });
    }
    if (this.object.metadata.resourceVersion === from) throw error;
    return true;
  }
}

/** `undefined` if the request replaces the whole status. */
function statusFieldsSetBy({ action, body }: ApiRequest): string[] | undefined {
  if (action.verb === "update") return undefined;
  if (!Array.isArray(body)) {
    const { status } = body as { status?: unknown };
    return status === null ? undefined : Object.keys(isRecord(status) ? status : {});
  }
  const changes = (body as JsonPatchOperation[]).filter(({ op }) => op !== "test");
  const paths = changes
    .map(({ path }) => parseJsonPointer(path))
    .filter(([top]) => top === "status");
  if (paths.some((steps) => steps.length === 1)) return undefined;
  return paths.map((steps) => steps[1]!);
}
