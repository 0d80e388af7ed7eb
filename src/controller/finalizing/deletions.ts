// What the watch shows of a deletion, and the run that follows could no longer see.
import type { Change, Entry } from "../../cache/index.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import { hasEscapedFinalizer, type Finalizer } from "./finalizer.ts";

/** How an object has begun to be deleted, if this change tells it. */
export function deletionIn({ previous, current, origin }: Change): KeyRecord["deletion"] {
  if (previous === undefined || !current?.isDeleting) return undefined;
  const isOrphaning = current.finalizers?.includes("orphan") ?? false;
  // A relist may show the object only after the garbage collector has taken `orphan` off.
  const isTelling = isOrphaning || (origin === "watch" && !previous.isDeleting);
  return isTelling ? { uid: current.uid, isOrphaning } : undefined;
}

/** Notes where to look for an object that has left the cache, and that our finalizer may concern. */
export function noteDeparture(
  record: KeyRecord,
  departure: { last: Entry; origin: Change["origin"]; finalizer: Finalizer; now: number },
): void {
  const { last, origin, finalizer, now } = departure;
  record.mayBeOutOfScope = true;
  const addedAt = record.uid === last.uid ? record.finalizerAddedAt : undefined;
  const addedMsAgo = now - (addedAt ?? -Infinity);
  if (hasEscapedFinalizer(last, { names: finalizer.names, origin, addedMsAgo }))
    record.vanished = last;
}
