import { hash } from "node:crypto";
import { canLeave, type Selection } from "../cache/index.ts";
import type { JsonPatchOperation } from "../client/index.ts";
import { formatFieldSelector, formatLabelSelector, type KubeObject } from "../resource/index.ts";

export type Step = "add-finalizer" | "reconcile" | "clean-up" | "release" | "skip";

export interface Finalizer {
  readonly name: string;
  /**
   * Under selectors, an annotation that says which scope holds the finalizer. Without it, two
   * deployments that split a kind by label would each release the other's objects. Its key and
   * value are stored in clusters, so the way that they are made must never change.
   */
  readonly scopeAnnotation: { readonly key: string; readonly value: string } | undefined;
}

export function finalizerFor(name: string, selection: Selection): Finalizer {
  const short = (text: string): string => hash("sha256", text).slice(0, 12);
  const { labels, fields, namespaceLabels } = selection;
  const scope = [
    formatLabelSelector(labels),
    formatFieldSelector(fields),
    namespaceLabels && formatLabelSelector(namespaceLabels),
  ];
  const scopeAnnotation = {
    key: `keelson.dev/scope-${short(name)}`,
    value: short(JSON.stringify(scope)),
  };
  return { name, scopeAnnotation: canLeave(selection) ? scopeAnnotation : undefined };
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
  return (
    (!isClaimed || hasScopeAnnotation(object, finalizer)) &&
    (finalizers?.includes(finalizer.name) ?? false)
  );
}

export function nextStep(
  object: KubeObject,
  { finalizer, isInScope }: { finalizer: Finalizer | undefined; isInScope: boolean },
): Step {
  const { deletionTimestamp, finalizers } = object.metadata;
  const isHeld =
    finalizer !== undefined &&
    (isInScope ? finalizers?.includes(finalizer.name) : isHeldByThisScope(object, finalizer));
  if (deletionTimestamp !== undefined) return isHeld ? "clean-up" : "skip";
  // We no longer watch it, so we would miss its deletion, and our finalizer would hold it for ever.
  if (!isInScope) return isHeld ? "release" : "skip";
  // The finalizer is stored first: otherwise a delete during the first reconcile would orphan
  // whatever that reconcile created.
  return finalizer === undefined || (isHeld && hasScopeAnnotation(object, finalizer))
    ? "reconcile"
    : "add-finalizer";
}

/** The patch that adds or removes our finalizer, and leaves the others as they are. */
export function finalizerPatch(
  { metadata }: KubeObject,
  { name, scopeAnnotation, isWanted }: Finalizer & { isWanted: boolean },
): JsonPatchOperation[] {
  const { finalizers = [], annotations = {} } = metadata;
  const others = finalizers.filter((other) => other !== name);
  const kept = finalizers.includes(name) ? finalizers : [...others, name];
  const operations: JsonPatchOperation[] = [
    { op: "add", path: "/metadata/finalizers", value: isWanted ? kept : others },
  ];
  if (scopeAnnotation === undefined) return operations;
  const { [scopeAnnotation.key]: _old, ...rest } = annotations;
  const value = isWanted ? { ...rest, [scopeAnnotation.key]: scopeAnnotation.value } : rest;
  return [...operations, { op: "add", path: "/metadata/annotations", value }];
}
