import { isApiError } from "../../client/index.ts";
import { asCached } from "../../reads/index.ts";
import {
  originAnnotation,
  ownerAnnotation,
  ownerLabel,
  type KubeObject,
  type ManagedFieldsEntry,
} from "../../resource/index.ts";
import { whole, type Child, type Existing } from "../child.ts";
import { isRefused, noteUnsure } from "../create.ts";
import type { AppliedChild } from "../memory.ts";
import type { ChildrenOptions } from "../options.ts";
import { claimFields } from "./claim.ts";
import { withMetadata, type DesiredChild } from "./desired.ts";
import { appliedChild, driftOf, hasSameValues, rememberedFields, type Drift } from "./drift.ts";
import { appliedBy, applyEntry } from "./field-set.ts";
import { isOnlyImmutable, removeForRecreation } from "./recreate.ts";
import { removeObstacles } from "./repair.ts";
import { handOverReplicas, withKeptReplicas } from "./replicas.ts";

interface Wanted {
  readonly child: Child;
  readonly desired: DesiredChild;
  readonly adopt: boolean;
  readonly recreate: boolean;
}

interface Stored {
  readonly object: KubeObject;
  readonly entries: readonly ManagedFieldsEntry[];
}

/**
 * Apply has no create-only form. But it ignores the resourceVersion when it creates, and no stored
 * object has this one, so an object that the cache has not seen yet gives a conflict and is left alone.
 */
const createOnlyResourceVersion = "1";

/** Takes the place of the body's digest on a child that is known to need an apply. */
const outdatedMark = "outdated";

/** Brings one child to the body that the reconciler gave. */
export class Apply {
  readonly #wanted: Wanted;
  readonly #options: ChildrenOptions;

  constructor(wanted: Wanted, options: ChildrenOptions) {
    this.#wanted = wanted;
    this.#options = options;
  }

  async attempt(existing: Existing | undefined, isLast: boolean): Promise<KubeObject> {
    if (existing === undefined) return this.create();
    const { child, desired } = this.#wanted;
    const { fieldManager, annotation, memory, owner } = this.#options;
    const { object } = existing;
    const { uid, resourceVersion } = object.metadata;
    const claim = child.checkClaim(object, this.#wanted);
    if (claim === "take-back") return this.attempt(whole(await child.takeBack(object)), isLast);

    const known = memory.children?.get(child.id);
    const last = claim === "child" && known?.uid === uid ? known : undefined;
    if (last?.bodyDigest === desired.digest && last.resourceVersion === resourceVersion)
      return asCached(object);

    const entries = existing.managedFields();
    if (entries === undefined) return this.attempt(await child.readLive(), isLast);
    const stored = { object, entries };
    const entry = appliedBy(entries, fieldManager);
    if (entry === undefined && last?.fields !== undefined)
      return this.attempt(whole(await this.#restoreEntry(stored, last)), isLast);

    const ownerUid = owner.metadata.uid;
    const drift =
      claim === "child"
        ? driftOf(desired, { object, entry, entries, ownerUid, annotation, last })
        : "changed";
    if (drift === "none") {
      const marked = await child.completeMarks(object, desired.storedDigest);
      return this.#remember(marked, marked === object ? entries : undefined);
    }
    // A child that changes faster than we can write it is at last tied to its UID alone.
    const byUid = claim === "child" && isLast;
    const write = (): Promise<KubeObject> =>
      this.#update(stored, { byUid }).catch((error: unknown) => this.#repair(error, drift));
    return claim === "child" && !byUid ? write() : child.whileOwnerLives(write);
  }

  /** Applies the body, and leaves the marks as they are, so that the child does not go with the owner. */
  async withoutClaim({ metadata }: KubeObject): Promise<KubeObject> {
    const { desired } = this.#wanted;
    const { owner } = this.#options;
    const { labels, annotations, ownerReferences } = desired.body.metadata;
    const body = withMetadata(desired.body, {
      resourceVersion: metadata.resourceVersion,
      ownerReferences: ownerReferences?.filter(({ uid }) => uid !== owner.metadata.uid),
      labels: { ...labels, [ownerLabel]: metadata.labels?.[ownerLabel] },
      annotations: {
        ...annotations,
        [ownerAnnotation]: metadata.annotations?.[ownerAnnotation],
        [originAnnotation]: metadata.annotations?.[originAnnotation],
      },
    });
    return asCached(await this.#apply(body));
  }

  create(body = this.#wanted.desired.body): Promise<KubeObject> {
    const { kind, key, link } = this.#wanted.child;
    const creating = withMetadata(body, { resourceVersion: createOnlyResourceVersion });
    return this.#apply(creating).then(
      (stored) => this.#remember(this.#noteWrite(undefined, stored)),
      (error: unknown) => {
        // The garbage collector finds any other child that is created after its owner has gone.
        if (link.isByLabel && !isRefused(error))
          noteUnsure({ kind, key, generateName: undefined, isByLabel: true }, this.#options);
        throw error;
      },
    );
  }

  /**
   * Somebody has cleared the child's `managedFields`. Without our entry there, the server would keep
   * each field that the reconciler drops, so the entry is put back as we last saw it.
   */
  async #restoreEntry({ object, entries }: Stored, last: AppliedChild): Promise<KubeObject> {
    const { child, desired } = this.#wanted;
    const { client, fieldManager: manager, annotation, owner, memory } = this.#options;
    const { body } = desired;
    const ownerUid = owner.metadata.uid;
    const entry = applyEntry(rememberedFields(last, ownerUid)!, { manager, body });
    const restored = [...entries, entry];
    const managedFields = claimFields(restored, { manager, body, stored: object }) ?? restored;
    // The entry would hide an edit that was made meanwhile, if the apply that repairs it failed.
    const isEdited = !hasSameValues(last, { object, entry, ownerUid });
    const metadata = {
      resourceVersion: object.metadata.resourceVersion,
      managedFields: managedFields as never,
      annotations: isEdited ? { [annotation]: outdatedMark } : undefined,
    };
    // Admission may strip the entry again, so this is tried once.
    memory.children?.delete(child.id);
    const patched = await client
      .patch(child.kind, child.key, { merge: { metadata } })
      .catch((error: unknown) => {
        memory.children?.set(child.id, last);
        throw error;
      });
    if (!isEdited && appliedBy(patched.metadata.managedFields ?? [], manager))
      memory.children?.set(child.id, last);
    return this.#noteWrite(object, patched);
  }

  async #update({ object, entries }: Stored, { byUid }: { byUid: boolean }): Promise<KubeObject> {
    const { child, desired } = this.#wanted;
    const { client, fieldManager: manager } = this.#options;
    const { uid, resourceVersion } = object.metadata;
    const handed = await handOverReplicas(child.kind, {
      client,
      manager,
      body: desired.body,
      stored: object,
      entries,
      precondition: byUid ? { uid } : { resourceVersion },
    });
    if (byUid) return this.#remember(await this.#send(object, { uid }));
    return this.#claimAndSend(
      handed ? storedOf(this.#noteWrite(object, handed)) : { object, entries },
    );
  }

  async #claimAndSend({ object, entries }: Stored): Promise<KubeObject> {
    const { child, desired } = this.#wanted;
    const { client, fieldManager: manager } = this.#options;
    const claimed = claimFields(entries, { manager, body: desired.body, stored: object });
    let checked = object;
    if (claimed !== undefined) {
      const { resourceVersion } = object.metadata;
      const merge = { metadata: { resourceVersion, managedFields: claimed as never } };
      checked = this.#noteWrite(object, await client.patch(child.kind, child.key, { merge }));
    }
    const { resourceVersion } = checked.metadata;
    return this.#remember(this.#noteWrite(checked, await this.#send(checked, { resourceVersion })));
  }

  /** The precondition makes sure that we write to the object that was checked. */
  #send(
    checked: KubeObject,
    precondition: { uid: string } | { resourceVersion: string },
  ): Promise<KubeObject> {
    return this.#apply(withMetadata(this.#wanted.desired.body, precondition), checked);
  }

  #apply(body: KubeObject, previous?: KubeObject): Promise<KubeObject> {
    return this.#options.client
      .with({ origin: { type: "apply", previous } })
      .apply(this.#wanted.child.kind, body, { force: true });
  }

  /** Passes the error on, unless fields that are not ours had made the apply invalid, or `recreate` helps. */
  async #repair(error: unknown, drift: Drift): Promise<KubeObject> {
    const { child, desired, recreate } = this.#wanted;
    const { client, fieldManager: manager } = this.#options;
    const { kind, key } = child;
    const stored = isApiError(error, "Invalid") ? await client.get(kind, key) : undefined;
    if (stored === undefined) throw error;
    const isOurs = child.checkClaim(stored, this.#wanted) === "child";
    const applying = { client, body: desired.body, stored };
    const repaired = await removeObstacles(kind, { ...applying, manager });
    if (repaired !== undefined)
      return this.#claimAndSend(storedOf(this.#noteWrite(stored, repaired)));

    const hasRemedy = isOurs && (recreate || drift === "possible");
    if (!hasRemedy || !(await isOnlyImmutable(kind, applying))) throw error;
    // This body made the child, and nobody can have edited what the server refuses to change.
    if (drift === "possible") return this.#remember(stored);
    const body = await withKeptReplicas(kind, applying);
    await removeForRecreation(kind, { client, object: stored });
    return this.create(body);
  }

  #noteWrite(before: KubeObject | undefined, after: KubeObject): KubeObject {
    const { uid, resourceVersion: to } = after.metadata;
    const from = before?.metadata.uid === uid ? before.metadata.resourceVersion : "";
    this.#options.memory.noteOwnWrite({ uid, from, to });
    return after;
  }

  #remember(object: KubeObject, entries = storedOf(object).entries): KubeObject {
    const { child, desired } = this.#wanted;
    const { memory, fieldManager, fieldSets, owner } = this.#options;
    const entry = appliedBy(entries, fieldManager);
    const applied = appliedChild(desired, {
      object,
      entry,
      ownerUid: owner.metadata.uid,
      fieldSets,
    });
    (memory.children ??= new Map()).set(child.id, applied);
    return asCached(object);
  }
}

function storedOf(object: KubeObject): Stored {
  return { object, entries: object.metadata.managedFields ?? [] };
}
