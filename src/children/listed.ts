// One child of `ctx.applyAll`. Beyond what `ctx.apply` does, it can be kept, shared and handed over.
import { diffTrees } from "../base/index.ts";
import { isOutdatedRead, mayBeDenial, retryOnConflict } from "../client/index.ts";
import { asCached } from "../reads/index.ts";
import {
  changedPaths,
  formatKey,
  isKept,
  isListed,
  keptAnnotation,
  originAnnotation,
  parseOrigin,
  type Draft,
  type KubeObject,
} from "../resource/index.ts";
import { Apply } from "./apply/apply.ts";
import { desiredChild, withMetadata, type DesiredChild } from "./apply/desired.ts";
import { whole, type Child, type Existing } from "./child.ts";
import { claimantFor, newPlace, type ChildrenOptions } from "./options.ts";
import { isChild, isNotOursAs, ownershipOf, type Ownership } from "./owning/ownership.ts";
import { askFor, successorOf } from "./owning/successor.ts";
import { isContainer } from "./removal/order.ts";

export interface Listed {
  readonly child: Child;
  /** It has the annotation `listedAnnotation`. */
  readonly draft: Draft<KubeObject>;
  readonly adopt: boolean;
}

export function applyListed(listed: Listed, options: ChildrenOptions): Promise<KubeObject> {
  const { child } = listed;
  const mayUseOthers = isContainer(child.kind);
  let isFirst = true;
  return child.withLatest(async (cached, isLast) => {
    // Such an object often exists already, and a read finds that out without an attempt to create it.
    let existing = cached ?? (mayUseOthers && isFirst ? await child.readLive() : undefined);
    isFirst = false;
    if (existing && mayUseOthers) {
      if (isSharedAsItIs(existing.object, { listed, options })) return asCached(existing.object);
      existing = await markedIfAdopted(existing, { listed, options });
    }
    const desired = desiredFor(listed, { existing: existing?.object, options });
    const adopt = listed.adopt || mayUseOthers;
    const stored = await new Apply({ child, desired, adopt, recreate: false }, options).attempt(
      existing,
      isLast,
    );
    // An apply that adds or drops the mark `keep` has changed how the child must be tied.
    const hasChangedTie =
      existing !== undefined && (isKept(existing.object.metadata) || isKept(stored.metadata));
    return hasChangedTie
      ? asCached(await child.completeMarks(stored, desired.storedDigest))
      : stored;
  });
}

function desiredFor(
  { child, draft }: Listed,
  { existing, options }: { existing: KubeObject | undefined; options: ChildrenOptions },
): DesiredChild {
  const isLoose = existing !== undefined && isKept(existing.metadata) ? true : undefined;
  return desiredChild(child.kind, draft, {
    key: child.key,
    link: child.link,
    annotation: options.annotation,
    isLoose,
  });
}

interface Asking {
  readonly listed: Listed;
  readonly options: ChildrenOptions;
}

function ownershipFor(object: KubeObject, { listed, options }: Asking): Ownership {
  return ownershipOf(object, claimantFor(listed.child.kind, options, object));
}

/** Several owners often need one Namespace or CRD. Another's is left to it, if it has all that our manifest asks for. */
function isSharedAsItIs(object: KubeObject, asking: Asking): boolean {
  const { child, draft } = asking.listed;
  if (!isNotOursAs(ownershipFor(object, asking), "rival")) return false;
  const annotations = Object.entries(draft.metadata?.annotations ?? {}).filter(
    ([key]) => !key.startsWith("keelson.dev/"),
  );
  const metadata = {
    labels: draft.metadata?.labels ?? {},
    annotations: Object.fromEntries(annotations),
  };
  const stored = withMetadata(object, {
    labels: object.metadata.labels ?? {},
    annotations: object.metadata.annotations ?? {},
  });
  const isUnmet = [...diffTrees([{ ...draft, metadata }, stored])].some(
    ({ values: [wanted] }) => wanted !== undefined && wanted !== null,
  );
  if (!isUnmet) asking.options.observer.onRead({ kind: child.kind, key: formatKey(child.key) });
  return !isUnmet;
}

/** The mark comes before the owner's, so that at no moment the object would go with the owner. */
async function markedIfAdopted(existing: Existing, asking: Asking): Promise<Existing> {
  const { metadata } = existing.object;
  const ownership = ownershipFor(existing.object, asking);
  const isCreatedByUs =
    isListed(metadata) && (isChild(ownership) || ownership.verdict === "take-back");
  if (isCreatedByUs || isNotOursAs(ownership, "rival") || metadata.annotations?.[keptAnnotation])
    return existing;
  const { kind, key } = asking.listed.child;
  const merge = {
    metadata: {
      resourceVersion: metadata.resourceVersion,
      annotations: { [keptAnnotation]: "adopted" },
    },
  };
  return whole(await asking.options.client.patch(kind, key, { merge }));
}

/** If another owner has the object through `ctx.applyAll`, that one is to hand it over and not delete it. */
export async function askIfTaken(listed: Listed, options: ChildrenOptions): Promise<void> {
  const { child } = listed;
  const { kind, key } = child;
  const isOpen = (object: KubeObject | undefined): object is KubeObject =>
    object !== undefined &&
    isListed(object.metadata) &&
    object.metadata.deletionTimestamp === undefined &&
    successorOf(object) === undefined &&
    parseOrigin(object.metadata.annotations?.[originAnnotation])?.hub === options.hub &&
    isNotOursAs(ownershipFor(object, { listed, options }), "rival");
  if (child.pointsAtOwner || !isOpen(child.entry?.read())) return;
  const attempt = async (): Promise<void> => {
    // As the account, since the inventory would otherwise show the owner that the object exists.
    const object = await options.client.get(kind, key, { metadataOnly: true });
    if (!isOpen(object)) return;
    if (child.link.isByLabel)
      await options.inventory!.add([{ ...newPlace({ kind, ...key }, options), hasAsked: true }]);
    await askFor({ kind, object }, options);
  };
  await retryOnConflict(attempt, { isConflict: isOutdatedRead }).catch((error: unknown) => {
    // The apply that follows fails too, and says why. But a Namespace or CRD may be shared without one.
    if (!mayBeDenial(error) || isContainer(kind)) throw error;
  });
}

/** What an apply would do: the paths that it would change, or `undefined` if it would create the child. */
export async function previewListed(
  listed: Listed,
  options: ChildrenOptions,
): Promise<string[] | undefined> {
  const { child } = listed;
  const existing = (await child.readLive())?.object;
  const mayUseOthers = isContainer(child.kind);
  if (existing && mayUseOthers && isSharedAsItIs(existing, { listed, options })) return [];
  if (existing) child.checkClaim(existing, { adopt: listed.adopt || mayUseOthers });
  const { body } = desiredFor(listed, { existing, options });
  const result = await options.client.apply(child.kind, body, { force: true, dryRun: true });
  return existing && changedPaths(existing, result);
}
