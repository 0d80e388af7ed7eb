import { quote } from "../../base/index.ts";
import { kindAndKey, type Ledger } from "../trial/ledger.ts";
import type { Trial } from "../trial/trial.ts";

export interface Leftover {
  readonly name: string;
  readonly kind: string;
  /** None if nobody has deleted it. */
  readonly finalizers: readonly string[];
  readonly isExternal?: boolean;
}

/** What is still there, now that the samples have been deleted. */
export function leftoversIn({ ledger, writes }: Trial): Leftover[] {
  const outside = writes.externals.held.map(({ name, id, type }) => ({
    name: `${name} with the ID ${quote(id)}`,
    kind: type,
    finalizers: [],
    isExternal: true,
  }));
  return [...leftInCluster(ledger), ...outside];
}

function leftInCluster({ alive, changes }: Ledger): Leftover[] {
  return alive.flatMap(({ place, object }) => {
    const { deletionTimestamp, finalizers = [] } = object.metadata;
    const named = { name: kindAndKey(object, place), kind: object.kind };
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
