// A child moves from one owner to another without being deleted. The owner that lists another's child
// marks itself there as its successor. The present owner finds that mark when it drops the child, on
// whichever replica and however much later. Each write demands the resourceVersion that it has seen.
import { isRecord } from "../../base/index.ts";
import { isApiError, mayBeDenial } from "../../client/index.ts";
import {
  appliedPrefix,
  formatIdentity,
  formatOrigin,
  identityOf,
  isDnsLabel,
  isKept,
  keptAnnotation,
  listedAnnotation,
  originAnnotation,
  ownerAnnotation,
  ownerLabel,
  parseIdentity,
  successorAnnotation,
  successorLabel,
  type Identity,
  type KubeObject,
} from "../../resource/index.ts";
import { placeOf } from "../inventory/format.ts";
import type { Found } from "../inventory/places.ts";
import { actingAs, linkTo, type ChildrenOptions } from "../options.ts";
import { isContainer } from "../removal/order.ts";

interface Successor {
  readonly owner: Identity;
  readonly uid: string;
  /** The key of its controller's annotation. */
  readonly annotation: string;
  readonly listedAs: string;
  /** It has put an owner reference of its own on the child. */
  readonly byReference: boolean;
}

export function successorOf({ metadata }: KubeObject): Successor | undefined {
  const uid = metadata.labels?.[successorLabel];
  if (uid === undefined || !isDnsLabel(uid)) return undefined;
  let stored: unknown;
  try {
    stored = JSON.parse(metadata.annotations?.[successorAnnotation] ?? "");
  } catch {
    return undefined;
  }
  const {
    owner: text,
    annotation,
    listedAs,
    byReference,
  } = isRecord(stored) ? stored : ({} as Record<string, unknown>);
  const owner = parseIdentity(text);
  // Such a successor has no finalizer by which to withdraw. The garbage collector takes its reference off.
  const hasGone = byReference && !metadata.ownerReferences?.some((each) => each.uid === uid);
  const isValid =
    typeof annotation === "string" &&
    annotation.startsWith(appliedPrefix) &&
    typeof listedAs === "string";
  return owner && isValid && !hasGone
    ? { owner, uid, annotation, listedAs, byReference: Boolean(byReference) }
    : undefined;
}

/** Makes this owner the successor of another's child. */
export async function askFor(
  { kind, object: { metadata } }: Found,
  options: ChildrenOptions,
): Promise<void> {
  const { client, owner, annotation, serviceAccount: listedAs = "" } = options;
  const {
    apiVersion,
    metadata: { name, uid },
  } = owner;
  const byReference = !linkTo(kind, options).isByLabel;
  const identity = formatIdentity(identityOf(owner, owner.metadata));
  const others = metadata.ownerReferences?.filter((each) => each.uid !== uid) ?? [];
  const marks = {
    resourceVersion: metadata.resourceVersion,
    labels: { [successorLabel]: uid },
    annotations: {
      [successorAnnotation]: JSON.stringify({ owner: identity, annotation, listedAs, byReference }),
    },
    ownerReferences: byReference
      ? [...others, { apiVersion, kind: owner.kind, name, uid }]
      : undefined,
  };
  await client.patch(kind, metadata, { merge: { metadata: marks } });
}

export async function withdrawRequest(
  { kind, object: { metadata } }: Found,
  options: ChildrenOptions,
): Promise<void> {
  const { owner, inventory } = options;
  const listedAs = options.serviceAccount ?? (inventory && placeOf(inventory.data, kind)?.listedAs);
  const marks = {
    resourceVersion: metadata.resourceVersion,
    labels: { [successorLabel]: null },
    annotations: { [successorAnnotation]: null },
    ownerReferences: metadata.ownerReferences?.filter(({ uid }) => uid !== owner.metadata.uid),
  };
  await actingAs(listedAs, options)
    .client.patch(kind, metadata, { merge: { metadata: marks } })
    .catch((error: unknown) => {
      // A request that stays can only cause the child to be kept.
      if (!mayBeDenial(error) && !isApiError(error, "NotFound")) throw error;
    });
}

/** It becomes the successor's by label. One that owns its kind by reference takes it from there. */
export async function handOver({ kind, object }: Found, options: ChildrenOptions): Promise<void> {
  const successor = successorOf(object)!;
  const { owner, uid, annotation, listedAs } = successor;
  const { metadata } = object;
  const annotations = {
    [options.annotation]: null,
    [annotation]: "outdated",
    [ownerAnnotation]: formatIdentity(owner),
    [originAnnotation]: formatOrigin({
      owner,
      uid,
      child: identityOf(kind, metadata),
      hub: options.hub,
    }),
    [listedAnnotation]: listedAs,
    [successorAnnotation]: null,
    [keptAnnotation]: isContainer(kind) ? "adopted" : undefined,
  };
  const marks = {
    resourceVersion: metadata.resourceVersion,
    labels: { [ownerLabel]: uid, [successorLabel]: null },
    annotations,
    ownerReferences: metadata.ownerReferences?.filter(
      (each) => each.uid !== options.owner.metadata.uid,
    ),
  };
  await options.client.patch(kind, metadata, { merge: { metadata: marks } });
  if (isContainer(kind) || isKept(metadata) || !(await hasJustGone(successor, options))) return;
  await options.client.delete(kind, metadata, { preconditions: { uid: metadata.uid } });
}

/**
 * The garbage collector takes a deleted owner's reference off with no precondition. If it has read
 * the child before the handover, it leaves one with no owner at all, which nobody would delete. So
 * this is asked after the handover. We have the right to ask only about an owner of our own kind.
 */
async function hasJustGone(
  { owner, uid, byReference }: Successor,
  options: ChildrenOptions,
): Promise<boolean> {
  const { kind, ownerClient } = options;
  const isOfOurKind = owner.type === identityOf(kind, owner).type;
  if (!byReference || !isOfOurKind || uid === options.owner.metadata.uid) return false;
  return (await ownerClient.get(kind, owner, { metadataOnly: true })) === undefined;
}
