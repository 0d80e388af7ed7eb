import type { ExternalEntry } from "./external-entry.ts";
import { withNewPlace, type InventoryData, type NewPlace } from "./format.ts";

/** One run's hold on its owner's inventory. */
export interface InventoryAccess {
  readonly data: InventoryData;
  /** The places that this run has asked for, as `<apiVersion> <kind> <namespace>`. */
  readonly used: Set<string>;
  /** Resolves when the change is stored. After a conflict the function is called again. */
  update(change: (data: InventoryData) => InventoryData): Promise<void>;
  /** Resolves when the places are stored, after which children may be made there. */
  add(places: readonly NewPlace[]): Promise<void>;
}

export function addPlaces(inventory: InventoryAccess, places: readonly NewPlace[]): Promise<void> {
  for (const { kind, namespace = "" } of places)
    inventory.used.add(`${kind.apiVersion} ${kind.kind} ${namespace}`);
  const change = (data: InventoryData): InventoryData => places.reduce(withNewPlace, data);
  const { data } = inventory;
  return change(data) === data ? Promise.resolve() : inventory.update(change);
}

/** Tells the entries of children in other systems that the operator has written from those that somebody else has. */
export interface Sealer {
  /** Comes before the other two. */
  prepare(): Promise<void>;
  sealOf(data: InventoryData): string | undefined;
  /** The entries of an inventory that was read from an owner. Those in doubt are marked, or left out. */
  vouchFor(stored: InventoryData): readonly ExternalEntry[];
}

/** What is known of the stored inventory from one run to the next. */
export interface KnownInventory {
  readonly data: InventoryData;
  readonly text: string;
  /** The deletion marker that holds its second copy, if that exists. */
  readonly anchor:
    { readonly text: string | undefined; readonly resourceVersion: string } | undefined;
}
