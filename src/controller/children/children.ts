import { hash } from "node:crypto";
import { checkOptionNames } from "../../base/index.ts";
import type { View } from "../../cache/index.ts";
import { isApiError } from "../../client/index.ts";
import {
  ensuredMark,
  formatKey,
  kindId,
  type Draft,
  type Kind,
  type KubeObject,
  type ObjectKey,
} from "../../resource/index.ts";
import { OwnershipError } from "../errors.ts";
import { changedPaths } from "../history/run-log.ts";
import type { AppliedChild } from "../keys/key-record.ts";
import { asCached, findIn } from "../run/reads.ts";
import { claimFields } from "./claim.ts";
import { isRefused, noteUnsure } from "./create.ts";
import { desiredChild, isStillApplied, withMetadata, type DesiredChild } from "./desired.ts";
import { appliedBy, type ManagedFieldsEntry } from "./field-set.ts";
import type { Link } from "./link.ts";
import { claimantFor, type ChildrenOptions } from "./options.ts";
import { isChild, isNotOursAs, ownershipOf, type Ownership } from "./ownership.ts";
import { reportKept, tooLate } from "./prune.ts";
import { deleteChecked, isOnlyImmutable, removeForRecreation } from "./recreate.ts";
import { removeObstacles } from "./repair.ts";
import { handOverReplicas, withKeptReplicas } from "./replicas.ts";
import { markChild, whileOwnerLives } from "./take-back.ts";

/** A child on the server. Its `managedFields` are not known if it was read from a cache without them. */
interface Existing {
  readonly object: KubeObject;
  readonly managedFields: () => readonly ManagedFieldsEntry[] | undefined;
}

/** Where a child is, or will be. */
interface Place {
  readonly kind: Kind;
  readonly key: ObjectKey;
  readonly id: string;
  readonly views: readonly View[];
  readonly link: Link;
}

/** One call of `ctx.apply` or `ctx.ensure`. */
interface Applying extends Place {
  readonly desired: DesiredChild;
  readonly adopt: boolean;
  readonly recreate: boolean;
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
  readonly #options: ChildrenOptions;

  constructor(options: ChildrenOptions) {
    this.#options = options;
  }

  async apply(
    kind: Kind,
    draft: Draft<KubeObject>,
    options: { adopt?: boolean | undefined; recreate?: boolean | undefined } = {},
  ): Promise<KubeObject> {
    const job = this.#want(kind, draft, options);
    return this.#againAfterRaces(job, (existing, isLast) =>
      this.#attempt(job, { existing, isLast }),
    );
  }

  async ensure(
    kind: Kind,
    draft: Draft<KubeObject>,
    options: { adopt?: boolean | undefined } = {},
  ): Promise<KubeObject> {
    checkOptionNames(options, { of: "ctx.ensure", known: ["adopt"] });
    const job = this.#want(kind, draft, options);
    job.desired.body.metadata.annotations![this.#options.annotation] = ensuredMark;
    return this.#againAfterRaces(job, async (existing) => {
      if (existing === undefined) return this.#send(job, undefined);
      const { object } = existing;
      const made = object.metadata.annotations?.[this.#options.annotation] ?? ensuredMark;
      if (this.#checkClaim(object, job) === "child")
        return asCached(await this.#completeMarks(job, { child: object, made }));
      return asCached(await this.#takeBack(job, object, made));
    });
  }

  async delete(kind: Kind, given: ObjectKey): Promise<boolean> {
    const { client, owner } = this.#options;
    const job = this.#placeOf(kind, given);
    this.wanted.delete(job.id);
    return this.#againAfterRaces(job, async (existing) => {
      // A child outside the cache's selectors is never found there.
      const { object } = existing ?? (await this.#readLive(job)) ?? {};
      if (object === undefined) return false;
      const ownership = ownershipOf(object, claimantFor(kind, this.#options));
      if (isChild(ownership)) return deleteChecked(kind, { client, object });
      if (ownership.verdict === "take-back")
        return deleteChecked(kind, { client, object: await this.#takeBack(job, object) });
      // To throw would hold the owner's deletion for ever.
      if (isNotOursAs(ownership, "too-late")) {
        reportKept([`${kind.kind} ${formatKey(job.key)}`], {
          why: tooLate,
          options: this.#options,
        });
        return false;
      }
      throw new OwnershipError(
        `${owner.kind} ${formatKey(owner.metadata)} does not control ${kind.kind} ${formatKey(job.key)}. To delete it all the same, use ctx.client`,
      );
    });
  }

  #placeOf(kind: Kind, given: Partial<ObjectKey> | undefined): Place {
    const views = this.#options.reads.ownedViews(kind);
    const link = this.#options.reads.linkTo(kind);
    const key = link.keyOf(given);
    return { kind, key, views, link, id: `${kindId(kind)} ${formatKey(key)}` };
  }

  #want(kind: Kind, draft: Draft<KubeObject>, { adopt = false, recreate = false }): Applying {
    const { annotation } = this.#options;
    const { key, views, id, link } = this.#placeOf(kind, draft.metadata);
    this.wanted.add(id);
    return {
      kind,
      key,
      views,
      id,
      link,
      adopt,
      recreate,
      desired: desiredChild(kind, draft, { key, link, annotation }),
    };
  }

  /** Acts on the cached child, and after a conflict on the server's. */
  async #againAfterRaces<T>(
    place: Place,
    act: (existing: Existing | undefined, isLast: boolean) => Promise<T>,
  ): Promise<T> {
    const { views, key, id } = place;
    const entry = findIn(views, key);
    let existing: Existing | undefined = entry && {
      object: entry.read(),
      // Without the rest of the object, its managedFields are of no use.
      managedFields: () => (views.some(isMetadataOnlyView) ? undefined : entry.managedFields()),
    };
    // A child outside the cache's selectors is never found there.
    if (existing === undefined && this.#options.record.children?.has(id))
      existing = await this.#readLive(place);
    for (let attempt = 1; ; attempt++) {
      try {
        return await act(existing, attempt === maxAttempts);
      } catch (error) {
        const isRace =
          isApiError(error, "Conflict", "AlreadyExists") ||
          (existing && isApiError(error, "NotFound"));
        if (!isRace || attempt === maxAttempts) throw error;
      }
      existing = await this.#readLive(place);
    }
  }

  async #attempt(
    job: Applying,
    { existing, isLast }: { existing: Existing | undefined; isLast: boolean },
  ): Promise<KubeObject> {
    if (existing === undefined) return this.#send(job, undefined);
    const { fieldManager, annotation, record } = this.#options;
    const { object } = existing;
    const claim = this.#checkClaim(object, job);
    if (claim === "take-back")
      return this.#attempt(job, { existing: whole(await this.#takeBack(job, object)), isLast });
    const isOurs = claim === "child";
    const last = record.children?.get(job.id);
    if (isOurs && last !== undefined && isUpToDate(object, { last, job })) return asCached(object);

    const entries = existing.managedFields();
    if (entries === undefined)
      return this.#attempt(job, { existing: await this.#readLive(job), isLast });
    const entry = appliedBy(entries, fieldManager);
    if (
      isOurs &&
      last === undefined &&
      isStillApplied(job.desired, {
        object,
        entry,
        annotation,
        ownerUid: this.#options.owner.metadata.uid,
      })
    ) {
      return this.#remember(
        job,
        asCached(await this.#completeMarks(job, { child: object, made: job.desired.storedDigest })),
      );
    }
    // A child that changes faster than we can write it is at last tied to its UID alone.
    const byUid = isOurs && isLast;
    const send = async (): Promise<KubeObject> => {
      const { uid, resourceVersion } = object.metadata;
      const precondition = byUid ? { uid } : { resourceVersion };
      const { client } = this.#options;
      const handed = await handOverReplicas(job.kind, {
        client,
        manager: fieldManager,
        body: job.desired.body,
        stored: object,
        entries,
        precondition,
      });
      if (byUid) return this.#send(job, object, { byUid });
      if (handed === undefined) return this.#claimAndSend(job, { object, entries });
      return this.#claimAndSend(job, {
        object: this.#noteWrite(object, handed),
        entries: handed.metadata.managedFields ?? [],
      });
    };
    const write = (): Promise<KubeObject> =>
      send().catch((error: unknown) => this.#repair(job, error));
    return isOurs && !byUid ? write() : this.#whileOwnerLives(job, write);
  }

  async #claimAndSend(
    job: Applying,
    { object, entries }: { object: KubeObject; entries: readonly ManagedFieldsEntry[] },
  ): Promise<KubeObject> {
    const { client, fieldManager: manager } = this.#options;
    const claimed = claimFields(entries, { manager, body: job.desired.body, stored: object });
    if (claimed === undefined) return this.#send(job, object);
    const { resourceVersion } = object.metadata;
    const merge = { metadata: { resourceVersion, managedFields: claimed as never } };
    return this.#send(
      job,
      this.#noteWrite(object, await client.patch(job.kind, job.key, { merge })),
    );
  }

  /** Passes the error on, unless fields that are not ours had made the apply invalid, or `recreate` helps. */
  async #repair(job: Applying, error: unknown): Promise<KubeObject> {
    const { client, fieldManager: manager } = this.#options;
    const stored = isApiError(error, "Invalid") ? await client.get(job.kind, job.key) : undefined;
    if (stored === undefined) throw error;
    const isOurs = this.#checkClaim(stored, job) === "child";
    const repaired = await removeObstacles(job.kind, {
      client,
      manager,
      body: job.desired.body,
      stored,
    });
    if (repaired === undefined) {
      const mayRecreate =
        job.recreate &&
        isOurs &&
        (await isOnlyImmutable(job.kind, { client, body: job.desired.body, stored }));
      if (!mayRecreate) throw error;
      const body = await withKeptReplicas(job.kind, { client, body: job.desired.body, stored });
      await removeForRecreation(job.kind, { client, object: stored });
      return this.#send({ ...job, desired: { ...job.desired, body } }, undefined);
    }
    const entries = this.#noteWrite(stored, repaired).metadata.managedFields ?? [];
    return this.#claimAndSend(job, { object: repaired, entries });
  }

  /** The precondition makes sure that we write to the object that was checked, or to none. */
  async #send(
    job: Applying,
    checked: KubeObject | undefined,
    { byUid = false } = {},
  ): Promise<KubeObject> {
    const { uid, resourceVersion = createOnlyResourceVersion } = checked?.metadata ?? {};
    const body = withMetadata(job.desired.body, byUid ? { uid } : { resourceVersion });
    const client = this.#options.client.with({ dropsManagedFields: true });
    const applying = client.apply(job.kind, body, { force: true });
    const write = this.#options.note.writes?.at(-1);
    const stored = asCached(
      await applying.catch((error: unknown) => {
        // The garbage collector finds any other child that is created after its owner has gone.
        if (checked === undefined && job.link.isByLabel && !isRefused(error))
          noteUnsure({ kind: job.kind, key: job.key, generateName: undefined }, this.#options);
        throw error;
      }),
    );
    if (checked && write?.action.name === job.key.name) write.paths = changedPaths(checked, stored);
    return this.#remember(job, byUid ? stored : this.#noteWrite(checked, stored));
  }

  #takeBack(place: Place, child: KubeObject, made?: string): Promise<KubeObject> {
    return this.#whileOwnerLives(place, () =>
      markChild(place.kind, { ...this.#options, child, made }),
    );
  }

  #whileOwnerLives(job: Place, write: () => Promise<KubeObject>): Promise<KubeObject> {
    return whileOwnerLives(write, { ...this.#options, child: job });
  }

  /** For a child that an earlier release or another controller made. It works without the marks, so a refusal fails no run. */
  async #completeMarks(
    { kind, link }: Place,
    { child, made }: { child: KubeObject; made: string },
  ): Promise<KubeObject> {
    const { annotation, report } = this.#options;
    if (link.isMarked(child) && child.metadata.annotations?.[annotation] === made) return child;
    return markChild(kind, { ...this.#options, child, made }).catch((error: unknown) => {
      if (!isApiError(error, "Forbidden", "Invalid", "BadRequest")) throw error;
      const message = `${kind.kind} ${formatKey(child.metadata)} cannot be given Keelson's annotations (${error.reason}), so it would not be recognised after a restore`;
      report({ reason: "ChildNotMarked", message });
      return child;
    });
  }

  async #readLive({ kind, key }: Place): Promise<Existing | undefined> {
    const object = await this.#options.client.get(kind, key);
    return object && whole(object);
  }

  #noteWrite(before: KubeObject | undefined, after: KubeObject): KubeObject {
    const { uid, resourceVersion: to } = after.metadata;
    const from = before?.metadata.uid === uid ? before.metadata.resourceVersion : "";
    this.#options.record.noteOwnWrite({ uid, from, to });
    return after;
  }

  #remember({ id, desired }: Applying, stored: KubeObject): KubeObject {
    const { uid, resourceVersion } = stored.metadata;
    const applied = {
      bodyDigest: desired.digest,
      uid,
      resourceVersion,
      resultDigest: contentDigest(stored),
    };
    (this.#options.record.children ??= new Map()).set(id, applied);
    return stored;
  }

  /** On what ground the reconciler may write the object. Throws if there is none. */
  #checkClaim(existing: KubeObject, { kind, adopt }: Applying): "child" | "take-back" | "adopt" {
    const { owner, track } = this.#options;
    const ownership = ownershipOf(existing, claimantFor(kind, this.#options));
    if (ownership.verdict === "take-back") return "take-back";
    if (isChild(ownership) || ownership.verdict === "ours") return "child";
    if (adopt && ownership.why !== "rival") return "adopt";
    // Tracking the object that is in the way runs the owner as soon as it goes, without the backoff.
    track({ kind, key: formatKey(existing.metadata) });
    const cannot = `${owner.kind} ${formatKey(owner.metadata)} cannot apply ${existing.kind} ${formatKey(existing.metadata)}`;
    throw new OwnershipError(`${cannot}: ${refusalOf(ownership)}`);
  }
}

function refusalOf({ why, rival }: Ownership & { verdict: "not-ours" }): string {
  if (why === "rival") return `${rival} controls it. Use another name`;
  const what =
    why === "copy" ? "it is a copy of a child and is not ours" : "it exists and is not ours";
  return `${what}, and deleting the owner would delete it. Use another name, or pass { adopt: true }`;
}

function whole(object: KubeObject): Existing {
  return { object, managedFields: () => object.metadata.managedFields ?? [] };
}

function isMetadataOnlyView({ selection }: View): boolean {
  return selection.metadataOnly;
}

/** The server may rewrite the values that we send, so the child is compared with its last response. */
function isUpToDate(
  existing: KubeObject,
  { last, job }: { last: AppliedChild; job: Applying },
): boolean {
  const { uid, resourceVersion } = existing.metadata;
  if (last.bodyDigest !== job.desired.digest || last.uid !== uid) return false;
  return last.resourceVersion === resourceVersion || last.resultDigest === contentDigest(existing);
}

/** The server orders keys in the same way each time, so they need no sorting. */
function contentDigest(object: KubeObject): string {
  const content = withMetadata(object, { resourceVersion: undefined, managedFields: undefined });
  return hash("sha256", JSON.stringify(Object.assign(content, { status: undefined })), "base64");
}
