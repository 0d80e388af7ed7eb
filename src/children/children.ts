import { checkOptionNames } from "../base/index.ts";
import { deleteChecked } from "../client/index.ts";
import { asCached } from "../reads/index.ts";
import {
  checkKind,
  ensuredMark,
  formatKey,
  isAnyKind,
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
import { watchPlaces } from "./inventory/upkeep.ts";
import { claimantFor, newPlace, type ChildrenOptions } from "./options.ts";
import { isChild, isNotOursAs, ownershipOf } from "./owning/ownership.ts";
import { prune } from "./removal/prune.ts";
import { inherited, reportKept, tooLate } from "./removal/remove.ts";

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
    const { child, desired } = await this.#want(kind, draft);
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
    const { child, desired } = await this.#want(kind, draft);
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

  async create(kind: Kind, draft: Draft<KubeObject>): Promise<KubeObject> {
    await this.#watch(kind);
    return createChild(kind, { ...this.#options, draft });
  }

  async prune(kind: Kind, wanted: ReadonlySet<string> = this.wanted): Promise<void> {
    const options = { ...this.#options, wanted };
    if (!isAnyKind(kind)) {
      await this.#watch(kind);
      return prune(kind, options);
    }
    const [failure] = await watchPlaces(options);
    for (const source of options.sources.all)
      if (source.role === "owns") await prune(source.kind, options);
    if (failure !== undefined) throw failure as Error;
  }

  async delete(kind: Kind, key: ObjectKey): Promise<boolean> {
    const { client, owner } = this.#options;
    await this.#watch(kind);
    const child = new Child({ kind, key }, this.#options);
    const name = `${kind.kind} ${formatKey(child.key)}`;
    this.wanted.delete(child.id);
    return child.withLatest(async (existing) => {
      // A child outside the cache's selectors is never found there.
      const { object } = existing ?? (await child.readLive()) ?? {};
      if (object === undefined) return false;
      const ownership = ownershipOf(object, claimantFor(kind, this.#options, object));
      const isInherited = isNotOursAs(ownership, "inherited");
      if (isChild(ownership) && !isInherited) return deleteChecked(kind, { client, object });
      if (ownership.verdict === "take-back")
        return deleteChecked(kind, { client, object: await child.takeBack(object) });
      // To throw would hold the owner's deletion for ever.
      if (isInherited || isNotOursAs(ownership, "too-late")) {
        reportKept([name], { why: isInherited ? inherited : tooLate, options: this.#options });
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

  /** With `anyKind`, the kind's cache may have yet to be started. */
  #watch(kind: Kind): Promise<unknown> | undefined {
    const { onDemand } = this.#options.sources;
    if (onDemand !== undefined) checkKind(kind);
    return onDemand?.own(kind);
  }

  async #want(
    kind: Kind,
    draft: Draft<KubeObject>,
  ): Promise<{ child: Child; desired: DesiredChild }> {
    const { annotation, inventory, sources } = this.#options;
    // Without `anyKind`, a child counts as wanted from the moment of the call.
    if (sources.onDemand !== undefined) await this.#watch(kind);
    const child = new Child({ kind, key: draft.metadata }, this.#options);
    this.wanted.add(child.id);
    const desired = desiredChild(kind, draft, { key: child.key, link: child.link, annotation });
    if (child.link.isByLabel)
      await inventory!.add([newPlace({ kind, namespace: child.key.namespace }, this.#options)]);
    return { child, desired };
  }
}
