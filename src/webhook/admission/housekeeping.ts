// Kubernetes and its controllers finish a deletion by removing finalizers and owner references. No
// validator or mutator may hold that up, neither for an object that is older than its rules nor by being down.
import { isSameData } from "../../base/index.ts";
import { isConversionAnnotation } from "../../crd/index.ts";
import {
  appliedPrefix,
  originAnnotation,
  ownerAnnotation,
  ownerLabel,
  scopePrefix,
  type KubeObject,
} from "../../resource/index.ts";

/**
 * Whether an update only removes finalizers or owner references, lets an owner go first, as the
 * garbage collector does to break a cycle, prunes `managedFields`, as a migration does, or changes
 * the marks of a child. A take-back also adds an owner, which only a validator may have a say in.
 */
export function isHousekeeping(
  object: KubeObject,
  { stored, type }: { stored: KubeObject; type: "validate" | "mutate" },
): boolean {
  const now = holdsOf(object);
  const before = holdsOf(stored);
  const hasNewMarks = !isSameData(marksOf(object), marksOf(stored));
  const mayAdd = type === "mutate" && hasNewMarks;
  if (!mayAdd && now.some((hold) => !before.includes(hold))) return false;
  if (now.length === before.length && !hasNewMarks && !hasLostManagers(object, stored))
    return false;
  return isSameData(restOf(object), restOf(stored));
}

function isMark(key: string): boolean {
  return (
    [ownerLabel, ownerAnnotation, originAnnotation].includes(key) || key.startsWith(appliedPrefix)
  );
}

function marksOf({ metadata }: KubeObject): unknown {
  const all = Object.entries({ ...metadata?.labels, ...metadata?.annotations });
  return Object.fromEntries(all.filter(([key]) => isMark(key)));
}

/** All that ties the object's deletion to something else. */
function holdsOf({ metadata }: KubeObject): string[] {
  const owners = (metadata?.ownerReferences ?? []).flatMap((owner) => {
    const { apiVersion, kind, name, uid, controller = false, blockOwnerDeletion } = owner;
    const reference = JSON.stringify([apiVersion, kind, name, uid, controller]);
    return blockOwnerDeletion ? [reference, `blocks ${reference}`] : [reference];
  });
  return [...(metadata?.finalizers ?? []), ...owners];
}

function restOf({ metadata, ...content }: KubeObject): unknown {
  const {
    finalizers: _finalizers,
    ownerReferences: _owners,
    managedFields: _managed,
    generation: _generation,
    labels = {},
    annotations = {},
    ...kept
  } = metadata;
  const others = Object.entries(annotations).filter(
    ([key]) => !key.startsWith(scopePrefix) && !isConversionAnnotation(key) && !isMark(key),
  );
  const otherLabels = Object.entries(labels).filter(([key]) => !isMark(key));
  return [content, kept, Object.fromEntries(otherLabels), Object.fromEntries(others)];
}

function hasLostManagers(object: KubeObject, stored: KubeObject): boolean {
  const versions = new Set(object.metadata?.managedFields?.map(({ apiVersion }) => apiVersion));
  return (
    stored.metadata?.managedFields?.some(({ apiVersion }) => !versions.has(apiVersion)) ?? false
  );
}

const member = (of: string, name: string, empty: string): string =>
  `${of}.metadata.?${name}.orValue(${empty})`;
const lists = ["finalizers", "ownerReferences"].map((name) => ({
  now: member("object", name, "[]"),
  before: member("oldObject", name, "[]"),
}));
const onlyRemoves = [
  `(${lists.map(({ now, before }) => `size(${now}) < size(${before})`).join(" || ")})`,
  ...lists.map(({ now, before }) => `${now}.all(each, each in ${before})`),
  ...["labels", "annotations"].map(
    (name) => `${member("object", name, "{}")} == ${member("oldObject", name, "{}")}`,
  ),
  "size(object) == size(oldObject)",
  "object.all(key, key == 'metadata' || (key in oldObject && object[key] == oldObject[key]))",
];

/** With this the API server lets the plain removals pass by itself. */
export const notHousekeeping = {
  name: "keelson.dev/not-housekeeping",
  expression: `request.operation != 'UPDATE' || !(${onlyRemoves.join(" && ")})`,
};
