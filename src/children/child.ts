// What `ctx.apply`, `ctx.ensure` and `ctx.delete` all do with the child that they name.
import type { Entry, View } from "../cache/index.ts";
import { mayBeDenial, retryOnConflict } from "../client/index.ts";
import { findIn } from "../reads/index.ts";
import {
  formatKey,
  controllerOf,
  originAnnotation,
  ownerLabel,
  parseOrigin,
  PostponedError,
  resourceName,
  type Kind,
  type KubeObject,
  type ManagedFieldsEntry,
  type ObjectKey,
} from "../resource/index.ts";
import { OwnershipError } from "./errors.ts";
import { claimantFor, linkTo, ownedViews, type ChildrenOptions } from "./options.ts";
import type { Link } from "./owning/link.ts";
import { isChild, isNotOursAs, ownershipOf, type Ownership } from "./owning/ownership.ts";
import { markChild, whileOwnerLives } from "./owning/take-back.ts";

/** A child on the server. Its `managedFields` are not known if it was read from a cache without them. */
export interface Existing {
  readonly object: KubeObject;
  readonly managedFields: () => readonly ManagedFieldsEntry[] | undefined;
}

const maxAttempts = 5;

/** A child that a run names, whether it exists or not. */
export class Child {
  readonly kind: Kind;
  readonly key: ObjectKey;
  /** Its kind and key, in whichever API version. */
  readonly id: string;
  readonly link: Link;
  readonly #isInherited: boolean;
  readonly #views: readonly View[];
  readonly #options: ChildrenOptions;

  constructor(
    { kind, key }: { kind: Kind; key: Partial<ObjectKey> | undefined },
    options: ChildrenOptions,
  ) {
    this.#options = options;
    this.#views = ownedViews(kind, options);
    this.kind = kind;
    const link = linkTo(kind, options);
    this.key = link.keyOf(key);
    this.id = `${resourceName(kind)} ${formatKey(this.key)}`;
    const inherited = options.hub === undefined ? undefined : this.#inheritedLink();
    this.#isInherited = inherited !== undefined;
    this.link = inherited ?? link;
  }

  /** What the caches have at its key. */
  get entry(): Entry | undefined {
    return findIn(this.#views, this.key);
  }

  /** Whether the cached object has this owner's reference or label. */
  get pointsAtOwner(): boolean {
    const { labels, owners } = this.entry ?? {};
    const { uid } = this.#options.owner.metadata;
    return labels?.[ownerLabel] === uid || controllerOf(owners)?.uid === uid;
  }

  /** Acts on the cached child, and after a conflict on the server's. */
  async withLatest<T>(
    act: (existing: Existing | undefined, isLast: boolean) => Promise<T>,
  ): Promise<T> {
    // The caches are filled with the operator's rights. Of other objects, an account learns only what the server tells it.
    const isHidden = this.#options.serviceAccount !== undefined && !this.pointsAtOwner;
    const entry = isHidden ? undefined : this.entry;
    let existing: Existing | undefined = entry && {
      object: entry.read(),
      // Without the rest of the object, its managedFields are of no use.
      managedFields: () =>
        this.#views.some(({ selection }) => selection.metadataOnly)
          ? undefined
          : entry.managedFields(),
    };
    // A child outside the cache's selectors is never found there.
    if (existing === undefined && this.#options.memory.children?.has(this.id))
      existing = await this.readLive();
    return retryOnConflict(({ isLast }) => act(existing, isLast), {
      attempts: maxAttempts,
      isConflict: ({ reason }) =>
        reason === "Conflict" ||
        reason === "AlreadyExists" ||
        (reason === "NotFound" && existing !== undefined),
      beforeRetry: async () => {
        existing = await this.readLive();
      },
    });
  }

  async readLive(): Promise<Existing | undefined> {
    const object = await this.#options.client.get(this.kind, this.key);
    return object && whole(object);
  }

  /** On what ground the reconciler may write the object. Throws if there is none. */
  checkClaim(existing: KubeObject, { adopt }: { adopt: boolean }): "child" | "take-back" | "adopt" {
    const { owner, observer } = this.#options;
    const ownership = ownershipOf(existing, claimantFor(this.kind, this.#options, existing));
    if (ownership.verdict === "take-back") return "take-back";
    if (isNotOursAs(ownership, "inherited") !== this.#isInherited)
      throw new PostponedError(`${this.id} has changed hands`, { retryAfterMs: 100 });
    if (isChild(ownership) || ownership.verdict === "ours") return "child";
    if (adopt && ownership.why !== "rival") return "adopt";
    // Tracking the object that is in the way runs the owner as soon as it goes, without the backoff.
    observer.onRead({ kind: this.kind, key: formatKey(existing.metadata) });
    const cannot = `${owner.kind} ${formatKey(owner.metadata)} cannot apply ${existing.kind} ${formatKey(existing.metadata)}`;
    throw new OwnershipError(`${cannot}: ${refusalOf(ownership)}`);
  }

  takeBack(child: KubeObject, made?: string): Promise<KubeObject> {
    return this.whileOwnerLives(() => markChild(this.kind, { ...this.#options, child, made }));
  }

  whileOwnerLives(write: () => Promise<KubeObject>): Promise<KubeObject> {
    return whileOwnerLives(write, { ...this.#options, child: this });
  }

  /** For a child that an earlier release or another controller made. It works without the marks, so a refusal fails no run. */
  async completeMarks(child: KubeObject, made: string): Promise<KubeObject> {
    const { annotation, report } = this.#options;
    if (
      this.#isInherited ||
      (this.link.isMarked(child) && child.metadata.annotations?.[annotation] === made)
    )
      return child;
    return markChild(this.kind, { ...this.#options, child, made }).catch((error: unknown) => {
      if (!mayBeDenial(error)) throw error;
      const message = `${this.kind.kind} ${formatKey(child.metadata)} cannot be given Keelson's annotations (${error.reason}), so it would not be recognised after a restore`;
      report({ reason: "ChildNotMarked", message });
      return child;
    });
  }

  /** An inherited child keeps the original owner's marks, so that this one never deletes it and that one still has it. */
  #inheritedLink(): Link | undefined {
    const { owner, inventory } = this.#options;
    const cached = inventory?.data.earlierUids && this.entry?.read();
    if (
      !cached ||
      !isNotOursAs(ownershipOf(cached, claimantFor(this.kind, this.#options)), "inherited")
    )
      return undefined;
    const { uid, hub } = parseOrigin(cached.metadata.annotations?.[originAnnotation])!;
    return linkTo(this.kind, {
      ...this.#options,
      hub,
      owner: { ...owner, metadata: { ...owner.metadata, uid } },
    });
  }
}

/** For an object that a request has returned. */
export function whole(object: KubeObject): Existing {
  return { object, managedFields: () => object.metadata.managedFields ?? [] };
}

function refusalOf({ why, rival }: Ownership & { verdict: "not-ours" }): string {
  if (why === "rival") return `${rival} controls it. Use another name`;
  const what =
    why === "copy" ? "it is a copy of a child and is not ours" : "it exists and is not ours";
  return `${what}, and deleting the owner would delete it. Use another name, or pass { adopt: true }`;
}
