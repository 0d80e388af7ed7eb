import { deepFreeze } from "../base/index.ts";
import type { Entry, View } from "../cache/index.ts";
import type { KubeObject, ObjectKey } from "../resource/index.ts";

export function findIn(views: readonly View[], key: ObjectKey): Entry | undefined {
  for (const view of views) {
    const entry = view.get(key);
    if (entry !== undefined) return entry;
  }
  return undefined;
}

/** An object from the server, in the form in which the cache would give it. */
export function asCached(object: KubeObject): KubeObject {
  if (object.metadata.managedFields === undefined) return deepFreeze(object);
  const { managedFields: _dropped, ...metadata } = object.metadata;
  return deepFreeze({ ...object, metadata });
}
