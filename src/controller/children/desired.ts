import { hash } from "node:crypto";
import { digest } from "../../base/index.ts";
import { bodyOf } from "../../client/index.ts";
import {
  appliedPrefix,
  isConfidential,
  type Draft,
  type Kind,
  type KubeObject,
  type ObjectKey,
} from "../../resource/index.ts";
import { covers, type ManagedFieldsEntry } from "./field-set.ts";
import type { Link } from "./link.ts";

/** A child as it is to be applied. */
export interface DesiredChild {
  readonly body: KubeObject;
  /** Of the whole body. It stays in this process. */
  readonly digest: string;
}

/** Each field manager has an annotation of its own, so that two controllers can share a child. */
export function appliedAnnotation(fieldManager: string): string {
  return appliedPrefix + hash("sha256", fieldManager).slice(0, 12);
}

type Secret = KubeObject & { data?: Record<string, string> | undefined };

/**
 * Adds the owner's mark, and an annotation with the digest of the body. By that, a process that
 * has just started knows what the last one applied. It lies on the child itself and not in a Pod
 * template, so it rolls no Pods. A digest of a password could be used to guess it, so a Secret's
 * covers the keys of its data and not their values.
 */
export function desiredChild(
  kind: Kind,
  draft: Draft<KubeObject>,
  { key, link, annotation }: { key: ObjectKey; link: Link; annotation: string },
): DesiredChild {
  const marks = link.marks(draft.metadata);
  const annotations = Object.assign({}, marks.annotations ?? draft.metadata?.annotations, {
    [annotation]: undefined as string | undefined,
  });
  const body = withMetadata(bodyOf(kind, draft), {
    namespace: key.namespace,
    name: key.name,
    uid: undefined,
    resourceVersion: undefined,
    managedFields: undefined,
    annotations,
    labels: marks.labels ?? draft.metadata?.labels,
    ownerReferences: marks.ownerReferences ?? draft.metadata?.ownerReferences,
  });
  const isSecret = isConfidential(kind);
  if (isSecret) encodeStringData(body);
  const whole = digest(body);
  const keys = isSecret && Object.keys((body as Secret).data ?? {}).toSorted();
  annotations[annotation] = (keys ? digest({ ...body, data: keys }) : whole).slice(0, 22);
  return { body, digest: whole };
}

/** The server copies `stringData` into `data` without an owner, so a dropped key would stay. */
function encodeStringData(
  secret: Secret & { stringData?: Record<string, unknown> | undefined },
): void {
  if (!secret.stringData) return;
  const given = Object.entries(secret.stringData).filter(([, text]) => text !== undefined);
  const encoded = given.map(([name, text]) => {
    if (typeof text !== "string")
      throw new TypeError(`stringData.${name} of a Secret must be text`);
    return [name, Buffer.from(text).toString("base64")] as const;
  });
  secret.data = { ...secret.data, ...Object.fromEntries(encoded) };
  secret.stringData = undefined;
}

/** Whether the body has been applied to the stored child, and nobody has changed its fields since. */
export function isStillApplied(
  { body }: DesiredChild,
  stored: { object: KubeObject; entry: ManagedFieldsEntry | undefined; annotation: string },
): boolean {
  const { object, entry, annotation } = stored;
  const isSameBody =
    object.metadata.annotations?.[annotation] === body.metadata.annotations?.[annotation];
  if (!isSameBody || entry?.apiVersion !== body.apiVersion) return false;
  if (body.kind === "Secret") {
    const given = Object.entries((body as Secret).data ?? {});
    if (given.some(([name, value]) => (object as Secret).data?.[name] !== value)) return false;
  }
  // The server records no owner for an object's type and name, and takes no status from an apply.
  const { labels, annotations, finalizers, ownerReferences } = body.metadata;
  const metadata = { labels, annotations, finalizers, ownerReferences };
  const applied = Object.assign({}, body, {
    apiVersion: undefined,
    kind: undefined,
    status: undefined,
    metadata,
  });
  return covers(entry.fieldsV1, { applied, stored: object });
}

/** Not by spreading: on Node 20, a spread that gains a key gets a hidden class of its own. */
export function withMetadata(object: KubeObject, fields: object): KubeObject {
  return Object.assign({}, object, { metadata: Object.assign({}, object.metadata, fields) });
}
