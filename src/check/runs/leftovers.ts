import { kindAndKey, type Ledger } from "../trial/ledger.ts";

export interface Leftover {
  readonly name: string;
  readonly kind: string;
  /** None if nobody has deleted it. */
  readonly finalizers: readonly string[];
}

/** What is still there, now that the samples have been deleted. */
export function leftoversIn({ alive, changes }: Ledger): Leftover[] {
  return alive.flatMap(({ place, object }) => {
    const { deletionTimestamp, finalizers = [] } = object.metadata;
    const named = { name: kindAndKey(object), kind: object.kind };
    if (deletionTimestamp !== undefined)
      return finalizers.length > 0 ? { ...named, finalizers } : [];
    // Several owners may share an object, of which each can only take its own part away.
    const isEmptied =
      changes.some((change) => change.place === place && change.part === "deletion") &&
      Object.keys(object).every((name) => ["apiVersion", "kind", "metadata"].includes(name));
    const isLeft = place.madeBy === "operator" && place.madeIn !== "start" && !isEmptied;
    return isLeft ? { ...named, finalizers: [] } : [];
  });
}
