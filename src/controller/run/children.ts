import { hash } from "node:crypto";
import { digest } from "../../base/index.ts";
import { isApiError, type Client } from "../../client/index.ts";
import {
  checkName,
  controllerOf,
  formatKey,
  kindId,
  parseKey,
  type Draft,
  type Kind,
  type KubeObject,
  type ObjectKey,
  type OwnerReference,
} from "../../resource/index.ts";
import { OwnershipError } from "../errors.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { Read } from "../keys/tracker.ts";
import { asCached, findIn, type Reads } from "./reads.ts";

interface Options {
  readonly owner: KubeObject;
  readonly client: Client;
  readonly reads: Reads;
  readonly record: KeyRecord;
  readonly track: (read: Read) => void;
}

/**
 * Apply has no create-only form. But it ignores the resourceVersion when it creates, and no stored
 * object has this one, so an object that the cache has not seen yet gives a conflict and is left alone.
 */
const createOnlyResourceVersion = "1";
const maxAttempts = 5;

/** The children that one run applies. */
export class Children {
  /** By kind and key. */
  readonly wanted = new Set<string>();
  readonly #options: Options;

  constructor(options: Options) {
    this.#options = options;
  }

  async apply(kind: Kind, draft: Draft<KubeObject>, { adopt = false } = {}): Promise<KubeObject> {
    const { client, reads, record } = this.#options;
    const views = reads.ownedViews(kind);
    const key = this.#keyOf(kind, draft);
    const id = `${kindId(kind)} ${formatKey(key)}`;
    this.wanted.add(id);
    const body = this.#bodyOf(draft, key);
    const bodyDigest = digest(body);

    let existing = findIn(views, key)?.read();
    // A child outside the cache's selectors is never found there.
    if (existing === undefined && record.children?.has(id)) existing = await client.get(kind, key);
    for (let attempt = 1; ; attempt++) {
      const isOurs = existing !== undefined && this.#checkClaim(existing, { kind, adopt });
      if (existing && isOurs && this.#isUpToDate(existing, { id, bodyDigest }))
        return asCached(existing);

      // The resourceVersion makes sure that we write to the object that was checked above. If a
      // child keeps changing faster than we can write it, the last attempt demands only its UID.
      const { uid, resourceVersion: from = "" } = existing?.metadata ?? {};
      const isLast = attempt === maxAttempts;
      const guard =
        isLast && isOurs ? { uid } : { resourceVersion: from || createOnlyResourceVersion };
      try {
        const guarded = withMetadata(body, guard);
        const stored = asCached(await client.apply(kind, guarded, { force: true }));
        const { uid: storedUid, resourceVersion } = stored.metadata;
        (record.children ??= new Map()).set(id, {
          bodyDigest,
          uid: storedUid,
          resourceVersion,
          resultDigest: contentDigest(stored),
        });
        if (!isLast)
          record.noteOwnWrite({
            uid: storedUid,
            from: storedUid === uid ? from : "",
            to: resourceVersion,
          });
        return stored;
      } catch (error) {
        if (isLast || !isApiError(error, "Conflict", "AlreadyExists")) throw error;
      }
      existing = await client.get(kind, key);
    }
  }

  async prune(kind: Kind): Promise<void> {
    const { client, reads, owner, record } = this.#options;
    const views = reads.ownedViews(kind);
    const query = { namespace: owner.metadata.namespace, ownerUid: owner.metadata.uid };
    const children = views.flatMap((view) => view.find(query));
    const prefix = `${kindId(kind)} `;
    const unwanted = new Map(
      children.filter(({ isDeleting }) => !isDeleting).map(({ key, uid }) => [key, uid]),
    );
    // A child outside the cache's selectors is known only from having been applied.
    for (const [id, { uid }] of record.children ?? []) {
      const key = id.slice(prefix.length);
      if (!id.startsWith(prefix) || this.wanted.has(id) || findIn(views, parseKey(key))) continue;
      const live = await client.get(kind, parseKey(key), { metadataOnly: true });
      if (controllerOf(live?.metadata.ownerReferences)?.uid === owner.metadata.uid)
        unwanted.set(key, uid);
    }
    for (const [key, uid] of unwanted) {
      if (this.wanted.has(prefix + key)) continue;
      await client
        .delete(kind, parseKey(key), { preconditions: { uid } })
        .catch((error: unknown) => {
          // The name is somebody else's by now.
          if (!isApiError(error, "Conflict")) throw error;
        });
    }
  }

  #keyOf(kind: Kind, { metadata }: Draft<KubeObject>): ObjectKey {
    const { kind: ownerKind, metadata: owner } = this.#options.owner;
    const name = checkName(metadata?.name, `The name of the ${kind.kind}`);
    const namespace =
      kind.scope === "Cluster" ? undefined : (metadata?.namespace ?? owner.namespace);
    if (owner.namespace !== undefined && namespace !== owner.namespace) {
      throw new OwnershipError(
        `${ownerKind} ${formatKey(owner)} cannot own ${kind.kind} ${formatKey({ namespace, name })}: ` +
          "Kubernetes honours a namespaced owner only within its own namespace. " +
          "Write it through ctx.client, and delete it in a finalizer",
      );
    }
    return { namespace, name };
  }

  #bodyOf(draft: Draft<KubeObject>, key: ObjectKey): Draft<KubeObject> {
    const { apiVersion, kind, metadata } = this.#options.owner;
    const { name, uid } = metadata;
    const ours: OwnerReference = {
      apiVersion,
      kind,
      name,
      uid,
      controller: true,
      blockOwnerDeletion: true,
    };
    const others = draft.metadata?.ownerReferences?.filter((owner) => owner.uid !== uid) ?? [];
    return withMetadata(draft, {
      namespace: key.namespace,
      name: key.name,
      uid: undefined,
      resourceVersion: undefined,
      ownerReferences: [...others, ours],
    });
  }

  /** Whether the object is ours already. Throws if it may not become ours. */
  #checkClaim(existing: KubeObject, { kind, adopt }: { kind: Kind; adopt: boolean }): boolean {
    const { owner, track } = this.#options;
    const controller = controllerOf(existing.metadata.ownerReferences);
    if (controller?.uid === owner.metadata.uid) return true;
    if (controller === undefined && adopt) return false;
    // Tracking the object that is in the way runs the owner as soon as it goes, without the backoff.
    track({ kind, key: formatKey(existing.metadata) });
    const cannot = `${owner.kind} ${formatKey(owner.metadata)} cannot apply ${existing.kind} ${formatKey(existing.metadata)}`;
    throw new OwnershipError(
      controller === undefined
        ? `${cannot}: it exists and is not ours, and deleting the owner would delete it. ` +
            "Use another name, or pass { adopt: true }"
        : `${cannot}: ${controller.kind} ${controller.name} (UID ${controller.uid}) controls it. Use another name`,
    );
  }

  /** The server may rewrite the values that we send, so the child is compared with its last response. */
  #isUpToDate(
    existing: KubeObject,
    { id, bodyDigest }: { id: string; bodyDigest: string },
  ): boolean {
    const last = this.#options.record.children?.get(id);
    if (last?.bodyDigest !== bodyDigest || last.uid !== existing.metadata.uid) return false;
    return (
      last.resourceVersion === existing.metadata.resourceVersion ||
      last.resultDigest === contentDigest(existing)
    );
  }
}

/** Not by spreading: on Node 20, a spread that gains a key gets a hidden class of its own. */
function withMetadata(draft: Draft<KubeObject>, fields: object): Draft<KubeObject> {
  return Object.assign({}, draft, { metadata: Object.assign({}, draft.metadata, fields) });
}

/** The server orders keys in the same way each time, so they need no sorting. */
function contentDigest(object: KubeObject): string {
  const content = withMetadata(object, { resourceVersion: undefined, managedFields: undefined });
  return hash("sha256", JSON.stringify(Object.assign(content, { status: undefined })), "base64");
}
