import { digest } from "../../base/index.ts";
import { bodyOf } from "../../client/index.ts";
import {
  appliedPrefix,
  inventoryPrefix,
  isConfidential,
  originAnnotation,
  type Draft,
  type Kind,
  type KubeObject,
  type ObjectKey,
} from "../../resource/index.ts";
import type { Link } from "../owning/link.ts";

/** A child as it is to be applied. */
export interface DesiredChild {
  readonly body: KubeObject;
  /** Of all that the reconciler gave. It stays in this process. */
  readonly digest: string;
  /** What the child's annotation has once the body is applied. */
  readonly storedDigest: string;
  /** What release 0.2 put there for the same draft. */
  readonly earlierDigest: () => string;
}

export type Secret = KubeObject & { data?: Record<string, string> | undefined };

/**
 * Adds the owner's marks, and an annotation with the digest of the draft. By that, a process that
 * has just started knows what the last one applied. It lies on the child itself and not in a Pod
 * template, so it rolls no Pods. It covers neither the marks nor the namespace, which a restore changes.
 */
export function desiredChild(
  kind: Kind,
  draft: Draft<KubeObject>,
  {
    key,
    link,
    annotation,
    isLoose,
  }: { key: ObjectKey; link: Link; annotation: string; isLoose?: boolean | undefined },
): DesiredChild {
  const given = withMetadata(bodyOf(kind, draft), {
    namespace: undefined,
    name: key.name,
    uid: undefined,
    resourceVersion: undefined,
    managedFields: undefined,
    labels: link.selectedLabels(draft.metadata?.labels as KubeObject["metadata"]["labels"]),
    annotations: withoutMarks(draft.metadata?.annotations),
  });
  const isSecret = isConfidential(kind);
  if (isSecret) encodeStringData(given);
  const whole = digest(given);
  const storedDigest = (isSecret ? digestOfKeys(given) : whole).slice(0, 22);
  const marks = link.marks(given.metadata, key, isLoose);
  const annotations = { ...marks.annotations, [annotation]: storedDigest };
  const body = withMetadata(
    given,
    Object.assign({ namespace: key.namespace }, marks, { annotations }),
  );
  const earlierDigest = (): string => {
    const marked = {
      ...draft.metadata?.annotations,
      ...annotations,
      [annotation]: undefined,
      [originAnnotation]: undefined,
    };
    return (isSecret ? digestOfKeys : digest)(withMetadata(body, { annotations: marked })).slice(
      0,
      22,
    );
  };
  return { body, digest: whole, storedDigest, earlierDigest };
}

/** A digest of a password could be used to guess it. */
function digestOfKeys(secret: Secret): string {
  return digest({ ...secret, data: Object.keys(secret.data ?? {}).toSorted() });
}

/** A reconciler may pass on the annotations of its owner or of another child, which would say that its controller had made this one. */
function withoutMarks(annotations: Draft<Record<string, string>> | undefined): object | undefined {
  const isMark = (key: string): boolean =>
    key.startsWith(appliedPrefix) || key.startsWith(inventoryPrefix) || key === originAnnotation;
  return (
    annotations && Object.fromEntries(Object.entries(annotations).filter(([key]) => !isMark(key)))
  );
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

export function withMetadata(object: KubeObject, fields: object): KubeObject {
  return { ...object, metadata: { ...object.metadata, ...fields } };
}
