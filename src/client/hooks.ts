import type { RawObject } from "../json/index.ts";
import type { Kind, KubeObject, ObjectKey } from "../resource/index.ts";
import type { Action } from "./request.ts";
import type { Lane } from "./socket-pools.ts";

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

/** How a view of a client differs from the client. */
export interface ClientHooks {
  /** Ends every request of the view. */
  readonly signal?: AbortSignal | undefined;
  readonly fieldManager?: string | undefined;
  readonly lane?: Lane | undefined;
  /** What a write resolves to has no `managedFields`, like what a cache gives. */
  readonly dropsManagedFields?: boolean | undefined;
  /** Throws to refuse a write. It is asked just before each attempt's first byte. */
  readonly beforeWrite?: (() => void) | undefined;
  readonly writes?: WriteFollower | undefined;
  /** Called before a request. What it returns is called after it, with any error. */
  readonly trace?: ((action: Action) => (error?: unknown) => void) | undefined;
}

/** The server removes an object with the write that takes away what was holding it. */
export function afterWrite(object: KubeObject, raw?: RawObject): Written {
  const { deletionTimestamp, deletionGracePeriodSeconds, finalizers = [] } = object.metadata;
  const isHeld = finalizers.length > 0 || deletionGracePeriodSeconds !== 0 || isHeldBySpec(object);
  return deletionTimestamp === undefined || isHeld ? { type: "stored", object, raw } : gone(object);
}

/** A delete answers with the object both when it is going and, for some kinds, when it is gone. */
export function afterDelete(object: KubeObject): Written {
  return object.metadata.deletionTimestamp === undefined ? gone(object) : afterWrite(object);
}

function gone({ metadata }: KubeObject): Written {
  return { type: "gone", key: metadata, uid: metadata.uid };
}

function isHeldBySpec(object: KubeObject & { spec?: { finalizers?: unknown[] } }): boolean {
  return object.kind === "Namespace" && Boolean(object.spec?.finalizers?.length);
}
