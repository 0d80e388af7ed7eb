import { checkOptionNames } from "../base/index.ts";
import { deleteChecked } from "../client/index.ts";
import { asCached } from "../reads/index.ts";
import {
  ensuredMark,
  formatKey,
  type Draft,
  type Kind,
  type KubeObject,
  type ObjectKey,
} from "../resource/index.ts";
import { Apply } from "./apply/apply.ts";
import { desiredChild, type DesiredChild } from "./apply/desired.ts";
import { Child } from "./child.ts";
import { createChild } from "./create.ts";
import { OwnershipError } from "./errors.ts";
import { claimantFor, type ChildrenOptions } from "./options.ts";
import { isChild, isNotOursAs, ownershipOf } from "./owning/ownership.ts";
import { prune, reportKept, tooLate } from "./prune.ts";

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
    checkOptionNames(options, { of: "ctx.apply", known: ["adopt", "recreate"] });
    const { adopt = false, recreate = false } = options;
    const { child, desired } = this.#want(kind, draft);
    const apply = new Apply({ child, desired, adopt, recreate }, this.#options);
    return child.withLatest((existing, isLast) =>
      existing && this.#isLetGo(kind, existing.object)
        ? apply.withoutClaim(existing.object)
        : apply.attempt(existing, isLast),
    );
  }

  async ensure(
    kind: Kind,
    draft: Draft<KubeObject>,
    options: { adopt?: boolean | undefined } = {},
  ): Promise<KubeObject> {
    checkOptionNames(options, { of: "ctx.ensure", known: ["adopt"] });
    const { adopt = false } = options;
    const { annotation } = this.#options;
    const { child, desired } = this.#want(kind, draft);
    desired.body.metadata.annotations![annotation] = ensuredMark;
    return child.withLatest(async (existing) => {
      if (existing === undefined)
        return new Apply({ child, desired, adopt, recreate: false }, this.#options).create();
      const { object } = existing;
      if (this.#isLetGo(kind, object)) return asCached(object);
      const made = object.metadata.annotations?.[annotation] ?? ensuredMark;
      if (child.checkClaim(object, { adopt }) === "child")
        return asCached(await child.completeMarks(object, made));
      return asCached(await child.takeBack(object, made));
    });
  }

  create(kind: Kind, draft: Draft<KubeObject>): Promise<KubeObject> {
    return createChild(kind, { ...this.#options, draft });
  }

  prune(kind: Kind): Promise<void> {
    return prune(kind, { ...this.#options, wanted: this.wanted });
  }

  async delete(kind: Kind, key: ObjectKey): Promise<boolean> {
    const { client, owner } = this.#options;
    const child = new Child({ kind, key }, this.#options);
    const name = `${kind.kind} ${formatKey(child.key)}`;
    this.wanted.delete(child.id);
    return child.withLatest(async (existing) => {
      // A child outside the cache's selectors is never found there.
      const { object } = existing ?? (await child.readLive()) ?? {};
      if (object === undefined) return false;
      const ownership = ownershipOf(object, claimantFor(kind, this.#options));
      if (isChild(ownership)) return deleteChecked(kind, { client, object });
      if (ownership.verdict === "take-back")
        return deleteChecked(kind, { client, object: await child.takeBack(object) });
      // To throw would hold the owner's deletion for ever.
      if (isNotOursAs(ownership, "too-late")) {
        reportKept([name], { why: tooLate, options: this.#options });
        return false;
      }
      throw new OwnershipError(
        `${owner.kind} ${formatKey(owner.metadata)} does not control ${name}. To delete it all the same, use ctx.client`,
      );
    });
  }

  /**
   * An owner that is being deleted takes no child back. Its `cleanUp` may still read or scale one, and
   * to throw would hold the deletion for ever.
   */
  #isLetGo(kind: Kind, object: KubeObject): boolean {
    return isNotOursAs(ownershipOf(object, claimantFor(kind, this.#options)), "too-late");
  }

  #want(kind: Kind, draft: Draft<KubeObject>): { child: Child; desired: DesiredChild } {
    const { annotation } = this.#options;
    const child = new Child({ kind, key: draft.metadata }, this.#options);
    this.wanted.add(child.id);
    const desired = desiredChild(kind, draft, { key: child.key, link: child.link, annotation });
    return { child, desired };
  }
}
