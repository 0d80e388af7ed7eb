import { wholeVersionOf, type Converted } from "../../crd/index.ts";

/** A write is refused, as it would lose fields. The message holds nothing of the object. */
export class WouldLoseError extends Error {}

/** Throws if a conversion has left fields out of the object. One that is being deleted must still be able to go. */
export function checkWhole(object: Converted): void {
  const { apiVersion, metadata } = object;
  const wholeIn = wholeVersionOf(object);
  if (wholeIn === undefined || metadata?.deletionTimestamp !== undefined) return;
  throw new WouldLoseError(
    `This write would lose the fields of ${wholeIn} that ${apiVersion} lacks. They are too large to be kept in its annotations, which may have 256 KiB together. ` +
      `Make them smaller through ${wholeIn}. If kubectl apply keeps a copy of them there, pass --server-side`,
  );
}
