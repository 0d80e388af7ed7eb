import { hash } from "node:crypto";
import { canLeave, type Change, type Entry, type Selection } from "../../cache/index.ts";
import { childrenFinalizer } from "../../children/index.ts";
import type { JsonPatchOperation } from "../../client/index.ts";
import {
  formatFieldSelector,
  formatLabelSelector,
  scopePrefix,
  type KubeObject,
} from "../../resource/index.ts";
import type { Declaration } from "../declaration.ts";

export type Step = "add-finalizer" | "reconcile" | "clean-up" | "release" | "skip";

export interface Finalizer {
  /** The user's, the one for children in an inventory, or both in this order. */
  readonly names: readonly string[];
  /**
   * Under selectors, an annotation that says which scope holds the finalizer. Without it, two
   * deployments that split a kind by label would each release the other's objects. Its key and
   * value are stored in clusters, so the way that they are made must never change.
   */
  readonly scopeAnnotation: { readonly key: string; readonly value: string } | undefined;
}

function short(text: string): string {
  return hash("sha256", text).slice(0, 12);
}

/** A controller's finalizers. */
export interface Finalizers {
  /** What it adds to each object. */
  readonly wanted: Finalizer | undefined;
  /** That, and the finalizer of children in an inventory, which an earlier release of the operator may have added. */
  readonly withChildren: Finalizer;
}

export function finalizersOf(
  { options, hasInventory }: Declaration,
  { fieldManager, selection }: { fieldManager: string; selection: Selection },
): Finalizers {
  const own = options.finalizer ? [options.finalizer.name] : [];
  const withChildren = finalizerFor([...own, childrenFinalizer(fieldManager)], selection);
  if (hasInventory) return { wanted: withChildren, withChildren };
  return { wanted: own.length > 0 ? finalizerFor(own, selection) : undefined, withChildren };
}

/** The finalizer that concerns this object. */
export function finalizerOn(
  { metadata }: KubeObject,
  { wanted, withChildren }: Finalizers,
): Finalizer | undefined {
  return metadata.finalizers?.includes(withChildren.names.at(-1)!) ? withChildren : wanted;
}

function hasAnyOf(
  { names }: Pick<Finalizer, "names">,
  finalizers: readonly string[] | undefined,
): boolean {
  return names.some((name) => finalizers?.includes(name));
}

export function hasAllOf(
  { names }: Pick<Finalizer, "names">,
  finalizers: readonly string[] | undefined,
): boolean {
  return names.every((name) => finalizers?.includes(name));
}

export function finalizerFor(names: readonly string[], selection: Selection): Finalizer {
  const { labels, fields, namespaceLabels } = selection;
  const scope = [
    formatLabelSelector(labels),
    formatFieldSelector(fields),
    namespaceLabels && formatLabelSelector(namespaceLabels),
  ];
  const scopeAnnotation = {
    key: scopePrefix + short(names[0]!),
    value: short(JSON.stringify(scope)),
  };
  return { names, scopeAnnotation: canLeave(selection) ? scopeAnnotation : undefined };
}

/** Whether the annotation names this scope. Without selectors there is none to have. */
export function hasScopeAnnotation(
  { metadata }: KubeObject,
  { scopeAnnotation }: Finalizer,
): boolean {
  return (
    scopeAnnotation === undefined ||
    metadata.annotations?.[scopeAnnotation.key] === scopeAnnotation.value
  );
}

/** Whether the object has the finalizer, and no other scope has claimed it. */
export function isHeldByThisScope(object: KubeObject, finalizer: Finalizer): boolean {
  const { annotations, finalizers } = object.metadata;
  const isClaimed =
    finalizer.scopeAnnotation !== undefined &&
    annotations?.[finalizer.scopeAnnotation.key] !== undefined;
  return (!isClaimed || hasScopeAnnotation(object, finalizer)) && hasAnyOf(finalizer, finalizers);
}

export function nextStep(
  object: KubeObject,
  { finalizer, isInScope }: { finalizer: Finalizer | undefined; isInScope: boolean },
): Step {
  const { deletionTimestamp, finalizers } = object.metadata;
  const isHeld =
    finalizer !== undefined &&
    (isInScope ? hasAnyOf(finalizer, finalizers) : isHeldByThisScope(object, finalizer));
  if (deletionTimestamp !== undefined) return isHeld ? "clean-up" : "skip";
  // We no longer watch it, so we would miss its deletion, and our finalizer would hold it for ever.
  if (!isInScope) return isHeld ? "release" : "skip";
  // The finalizer is stored first: otherwise a delete during the first reconcile would orphan
  // whatever that reconcile created.
  return finalizer === undefined ||
    (hasAllOf(finalizer, finalizers) && hasScopeAnnotation(object, finalizer))
    ? "reconcile"
    : "add-finalizer";
}

/** A DELETE times out within a minute. The rest is time for a broken watch to recover. */
const escapeWindowMs = 5 * 60_000;

/**
 * Whether an object that is no longer cached seems to have been deleted past our finalizer. The
 * server looks for finalizers once, when a DELETE arrives. If we add ours while that request waits,
 * for admission or only for the CPU, the object goes all the same, although we have reconciled it.
 *
 * A watch shows the object's last state. A relist shows only that it is gone, as it also would after
 * an etcd restore, and cleaning up after that could destroy what is about to be created again. So
 * there we go by whether we have only just added the finalizer.
 */
export function hasEscapedFinalizer(
  last: Entry,
  {
    names,
    origin,
    addedMsAgo,
  }: { names: readonly string[]; origin: Change["origin"]; addedMsAgo: number },
): boolean {
  if (last.isDeleting || origin === "scope") return false;
  return origin === "watch" ? hasAnyOf({ names }, last.finalizers) : addedMsAgo < escapeWindowMs;
}

/** The patch that adds or removes our finalizer, and leaves the others as they are. It also sets the `added` annotations. */
export function finalizerPatch(
  { metadata }: KubeObject,
  {
    names,
    scopeAnnotation,
    isWanted,
    added,
  }: Finalizer & { isWanted: boolean; added?: Record<string, string | undefined> | undefined },
): JsonPatchOperation[] {
  const { finalizers = [], annotations = {} } = metadata;
  const others = finalizers.filter((other) => !names.includes(other));
  const kept = [...new Set([...finalizers, ...names])];
  const operations: JsonPatchOperation[] = [
    { op: "add", path: "/metadata/finalizers", value: isWanted ? kept : others },
  ];
  const changes = {
    ...added,
    ...(scopeAnnotation && { [scopeAnnotation.key]: isWanted ? scopeAnnotation.value : undefined }),
  };
  return [...operations, ...annotationsPatch(annotations, changes)];
}

/** `undefined` removes an annotation. */
export function annotationsPatch(
  stored: Readonly<Record<string, string>> | undefined,
  changes: Readonly<Record<string, string | undefined>>,
): JsonPatchOperation[] {
  if (Object.keys(changes).length === 0) return [];
  const kept = Object.entries({ ...stored, ...changes }).filter(([, value]) => value !== undefined);
  return [{ op: "add", path: "/metadata/annotations", value: Object.fromEntries(kept) }];
}
