// Whether a child needs a write. The server and admission webhooks rewrite the values that we send,
// so values are never compared with the body. Whoever edits a field takes it out of our entry in
// `managedFields`, and that is what counts as a change.
import { hash } from "node:crypto";
import type { RecentMap } from "../../base/index.ts";
import {
  originAnnotation,
  ownerAnnotation,
  ownerLabel,
  type FieldSet,
  type KubeObject,
  type ManagedFieldsEntry,
} from "../../resource/index.ts";
import type { AppliedChild } from "../memory.ts";
import { withMetadata, type DesiredChild, type Secret } from "./desired.ts";
import { covers, valuesIn } from "./field-set.ts";

/**
 * `changed`: the body is new, or somebody has edited one of our fields. `possible`: the child differs
 * in a way that admission could have caused as well as an edit, which is no reason to delete it.
 */
export type Drift = "none" | "possible" | "changed";

/** A child on the server, with the entry that our applies have in its `managedFields`. */
interface StoredChild {
  readonly object: KubeObject;
  readonly entry: ManagedFieldsEntry | undefined;
  readonly ownerUid: string;
}

export function driftOf(
  desired: DesiredChild,
  stored: StoredChild & {
    entries: readonly ManagedFieldsEntry[];
    annotation: string;
    last: AppliedChild | undefined;
  },
): Drift {
  const { object, entry, last, ownerUid } = stored;
  if (last ? last.bodyDigest !== desired.digest : !recordsBody(desired, stored)) return "changed";
  if (last && last.fields === fieldsText(stored) && hasSameValues(last, stored)) return "none";
  // No digest of a Secret's values is stored, so after a restart they are all that shows a new body.
  if (last === undefined && !hasSecretValues(desired.body, object)) return "changed";
  if (entry === undefined) return "possible";
  if (entry.apiVersion !== desired.body.apiVersion) return "changed";

  let isCertain = true;
  const isCovered = covers(entry.fieldsV1, {
    applied: ownedPart(desired.body, { annotation: stored.annotation, ownerUid }),
    stored: object,
    others: stored.entries.flatMap((each) => (each !== entry && each.fieldsV1) || []),
    onDoubt: () => (isCertain = false),
  });
  if (!isCovered) return "changed";
  // Nobody has changed the spec of an object in its first generation, so admission made it so.
  return isCertain || object.metadata.generation === 1 ? "none" : "possible";
}

/** What to remember of a child that is as the body wants it. `fieldSets` lets equal sets share one string. */
export function appliedChild(
  desired: DesiredChild,
  stored: StoredChild & { fieldSets: RecentMap<string, string> },
): AppliedChild {
  const { uid, resourceVersion } = stored.object.metadata;
  const text = fieldsText(stored);
  const fields = text && (stored.fieldSets.get(text) ?? text);
  if (fields) stored.fieldSets.set(fields, fields);
  return {
    bodyDigest: desired.digest,
    uid,
    resourceVersion,
    fields,
    valuesDigest: valuesDigest(stored.entry?.fieldsV1, stored.object),
  };
}

/** The fields that we owned when we last saw the child. */
export function rememberedFields({ fields }: AppliedChild, ownerUid: string): FieldSet | undefined {
  return fields === undefined
    ? undefined
    : (JSON.parse(fields.replaceAll(ownerPlaceholder, ownerUid)) as FieldSet);
}

export function hasSameValues(last: AppliedChild, { object, entry }: StoredChild): boolean {
  return last.valuesDigest === valuesDigest(entry?.fieldsV1, object);
}

/** JSON text cannot hold this character. */
const ownerPlaceholder = "\0";

/** Without the owner's UID, the children of different owners mostly have the same text. */
function fieldsText({ entry, ownerUid }: StoredChild): string | undefined {
  return entry?.fieldsV1 && JSON.stringify(entry.fieldsV1).replaceAll(ownerUid, ownerPlaceholder);
}

/** The server orders keys in the same way each time, so they need no sorting. */
function valuesDigest(fields: FieldSet | undefined, object: KubeObject): string {
  const values = fields
    ? valuesIn(fields, object)
    : Object.assign(
        withMetadata(object, { resourceVersion: undefined, managedFields: undefined }),
        { status: undefined },
      );
  return hash("sha256", JSON.stringify(values), "base64");
}

function recordsBody(
  { storedDigest, earlierDigest }: DesiredChild,
  { object, annotation }: { object: KubeObject; annotation: string },
): boolean {
  const marks = object.metadata.annotations ?? {};
  return marks[annotation] === (originAnnotation in marks ? storedDigest : earlierDigest());
}

function hasSecretValues(body: Secret, object: Secret): boolean {
  return (
    body.kind !== "Secret" ||
    Object.entries(body.data ?? {}).every(([name, value]) => object.data?.[name] === value)
  );
}

/** The server records no owner for an object's type and name, and takes no status from an apply. */
function ownedPart(
  body: KubeObject,
  { annotation, ownerUid }: { annotation: string; ownerUid: string },
): object {
  const { labels, annotations, finalizers, ownerReferences } = body.metadata;
  // The marks are compared by value elsewhere, as a patch may have set them.
  const metadata = {
    finalizers,
    labels: allBut(labels, [ownerLabel]),
    annotations: allBut(annotations, [annotation, originAnnotation, ownerAnnotation]),
    ownerReferences: ownerReferences?.some(({ uid }) => uid !== ownerUid)
      ? ownerReferences.filter(({ uid }) => uid !== ownerUid)
      : undefined,
  };
  return {
    ...body,
    apiVersion: undefined,
    kind: undefined,
    status: undefined,
    metadata: Object.values(metadata).some(Boolean) ? metadata : undefined,
  };
}

function allBut(
  map: Record<string, string> | undefined,
  keys: readonly string[],
): object | undefined {
  const entries = Object.entries(map ?? {}).filter(([key]) => !keys.includes(key));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
