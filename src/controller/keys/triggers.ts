import { isSameData } from "../../base/index.ts";
import type { Change, Entry } from "../../cache/index.ts";
import type { Transition } from "../../children/index.ts";
import {
  controllerOf,
  formatKey,
  groupOf,
  identityOf,
  isSubdomain,
  parseIdentity,
  type Kind,
} from "../../resource/index.ts";
import type { AnyControllerOptions } from "../declaration.ts";
import { hasAllOf, type Finalizer } from "../finalizing/finalizer.ts";

/** Whether a modification of the controller's own object calls for a run. */
export function isRelevant(
  { previous, current }: { previous: Entry; current: Entry },
  {
    triggerOn,
    finalizer,
  }: Pick<AnyControllerOptions, "triggerOn"> & { finalizer?: Finalizer | undefined },
): boolean {
  // No filter may hide a deletion, or the loss of our finalizer.
  if (triggerOn === undefined || current.isDeleting) return true;
  if (finalizer !== undefined && !hasAllOf(finalizer, current.finalizers)) return true;
  if (typeof triggerOn === "function") return triggerOn(previous.read(), current.read());
  return triggerOn.some((aspect) => {
    if (aspect === "generation") return hasNewSpec(previous, current);
    if (aspect === "labels") return !isSameData(previous.labels, current.labels);
    return !isSameData(previous.read().metadata.annotations, current.read().metadata.annotations);
  });
}

/** Whether an object has come, gone, begun to be deleted, or got a new spec. */
export function isNews({ previous, current }: Pick<Change, "previous" | "current">): boolean {
  if (previous === undefined || current === undefined) return true;
  return current.isDeleting !== previous.isDeleting || hasNewSpec(previous, current);
}

/** For a kind without generations, such as ConfigMap, the spec is all but metadata and status. */
function hasNewSpec(previous: Entry, current: Entry): boolean {
  if (current.generation !== undefined) return current.generation > (previous.generation ?? 0);
  const specOf = (entry: Entry): object => ({
    ...entry.read(),
    metadata: undefined,
    status: undefined,
  });
  return !isSameData(specOf(previous), specOf(current));
}

/** The key of the child's controller, if that is of this kind, in whichever API version. */
export function ownerKeyOf(child: Entry, ownerKind: Kind): string | undefined {
  const owner = controllerOf(child.owners);
  if (owner?.kind !== ownerKind.kind || groupOf(owner) !== groupOf(ownerKind)) return undefined;
  const namespace = ownerKind.scope === "Namespaced" ? child.namespace : undefined;
  return formatKey({ namespace, name: owner.name });
}

/** The key of the owner that has the child by label, or that may take it back. */
export function claimantKeyOf(child: Entry, ownerKind: Kind): string | undefined {
  const claimant = parseIdentity(child.claimant);
  if (claimant === undefined || claimant.type !== identityOf(ownerKind, claimant).type)
    return undefined;
  const { namespace, name } = claimant;
  // Anybody who can write the child can write this text, and a key ends up in requests.
  const isInScope =
    ownerKind.scope === "Cluster" ? namespace === undefined : isSubdomain(namespace ?? "");
  return isInScope && isSubdomain(name) ? formatKey(claimant) : undefined;
}

export function transitionOf({ previous, current }: Change): Transition | undefined {
  return (
    current && {
      uid: current.uid,
      from: previous?.resourceVersion ?? "",
      to: current.resourceVersion,
    }
  );
}
