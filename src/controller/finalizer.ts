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
  readonly stamp: { readonly key: string; readonly value: string } | undefined;
}

export function finalizerFor(name: string, selection: Selection): Finalizer {
  const short = (text: string): string => hash("sha256", text).slice(0, 12);
  const { labels, fields, namespaceLabels } = selection;
  const scope = [
    formatLabelSelector(labels),
    formatFieldSelector(fields),
    namespaceLabels && formatLabelSelector(namespaceLabels),
  ];
  const stamp = { key: `keelson.dev/scope-${short(name)}`, value: short(JSON.stringify(scope)) };
  return { name, stamp: canLeave(selection) ? stamp : undefined };
}

/** Whether the annotation names this scope. Without selectors there is none to have. */
export function isStamped({ metadata }: KubeObject, { stamp }: Finalizer): boolean {
  return stamp === undefined || metadata.annotations?.[stamp.key] === stamp.value;
}

/** Whether the object has the finalizer, and no other scope has claimed it. */
export function isUncontested(object: KubeObject, finalizer: Finalizer): boolean {
  const { annotations, finalizers } = object.metadata;
  const isClaimed =
    finalizer.stamp !== undefined && annotations?.[finalizer.stamp.key] !== undefined;
  return (
    (!isClaimed || isStamped(object, finalizer)) && (finalizers?.includes(finalizer.name) ?? false)
  );
}

export function nextStep(
  object: KubeObject,
  { finalizer, isInScope }: { finalizer: Finalizer | undefined; isInScope: boolean },
): Step {
  const { deletionTimestamp, finalizers } = object.metadata;
  const isHeld =
    finalizer !== undefined &&
    (isInScope ? finalizers?.includes(finalizer.name) : isUncontested(object, finalizer));
  if (deletionTimestamp !== undefined) return isHeld ? "clean-up" : "skip";
  // Nobody would see its deletion, and our finalizer would hold it for ever.
  if (!isInScope) return isHeld ? "release" : "skip";
  // Stored first: a delete during the first run must find something that holds the object.
  return finalizer === undefined || (isHeld && isStamped(object, finalizer))
    ? "reconcile"
    : "add-finalizer";
}

/** The patch that adds or removes our finalizer, and leaves the others as they are. */
export function finalizerPatch(
  { metadata }: KubeObject,
  { name, stamp, isWanted }: Finalizer & { isWanted: boolean },
): JsonPatchOperation[] {
  const { finalizers = [], annotations = {} } = metadata;
  const others = finalizers.filter((other) => other !== name);
  const kept = finalizers.includes(name) ? finalizers : [...others, name];
  const operations: JsonPatchOperation[] = [
    { op: "add", path: "/metadata/finalizers", value: isWanted ? kept : others },
  ];
  if (stamp === undefined) return operations;
  const { [stamp.key]: _old, ...rest } = annotations;
  const value = isWanted ? { ...rest, [stamp.key]: stamp.value } : rest;
  return [...operations, { op: "add", path: "/metadata/annotations", value }];
}
