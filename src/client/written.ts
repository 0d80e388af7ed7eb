import type { RawObject } from "../json/index.ts";
import type { Kind, KubeObject, ObjectKey } from "../resource/index.ts";

/** What a write left on the server. */
export type Written =
  | { readonly type: "stored"; readonly object: KubeObject; readonly raw?: RawObject | undefined }
  | { readonly type: "gone"; readonly key: ObjectKey; readonly uid: string | undefined };

/** Follows writes, so that caches can show them before their watch does. */
export interface WriteFollower {
  isCached(kind: Kind): boolean;
  /** Called before a write. What it returns is called after it, with nothing if it failed. */
  begin(kind: Kind): (results: readonly Written[]) => void;
}

/** A write that removes a deleted object's last finalizer also removes the object. */
export function afterWrite(object: KubeObject, raw?: RawObject): Written {
  const { deletionTimestamp, deletionGracePeriodSeconds, finalizers = [] } = object.metadata;
  const isHeld = finalizers.length > 0 || deletionGracePeriodSeconds !== 0 || isHeldBySpec(object);
  return deletionTimestamp === undefined || isHeld ? { type: "stored", object, raw } : gone(object);
}

/** A DELETE returns the object both when it is going and, for some kinds, when it is gone. */
export function afterDelete(object: KubeObject): Written {
  return object.metadata.deletionTimestamp === undefined ? gone(object) : afterWrite(object);
}

function gone({ metadata }: KubeObject): Written {
  return { type: "gone", key: metadata, uid: metadata.uid };
}

function isHeldBySpec(object: KubeObject & { spec?: { finalizers?: unknown[] } }): boolean {
  return object.kind === "Namespace" && Boolean(object.spec?.finalizers?.length);
}
