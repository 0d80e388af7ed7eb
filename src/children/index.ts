export { valueAt } from "./apply/field-set.ts";
export { handoverManager } from "./apply/replicas.ts";
export { Child } from "./child.ts";
export { Children } from "./children.ts";
export { settleCreates } from "./create.ts";
export { OwnerDeletedError, OwnershipError } from "./errors.ts";
export type { ExternalEntry } from "./inventory/external-entry.ts";
export {
  formatInventory,
  isEmpty,
  parseInventory,
  withCluster,
  type InventoryData,
} from "./inventory/format.ts";
export type { KnownInventory, Sealer } from "./inventory/access.ts";
export { releaseChildren, withMissingRights } from "./inventory/clean-up.ts";
export { Inventory } from "./inventory/inventory.ts";
export { labelSources, listPlace, type Found } from "./inventory/places.ts";
export { RemoteInventory } from "./inventory/remote-inventory.ts";
export type { RemoteEntries } from "./inventory/stored-places.ts";
export { UnlistedChildren } from "./inventory/unlisted.ts";
export { addCachedPlaces, forgetIfGone, tidyPlaces, watchPlaces } from "./inventory/upkeep.ts";
export { applyListed, askIfTaken, previewListed, type Listed } from "./listed.ts";
export {
  isOrphaning,
  type AppliedChild,
  type ChildMemory,
  type Transition,
  type UnsureCreate,
} from "./memory.ts";
export {
  actingAs,
  inventoryAnnotation,
  linkTo,
  newPlace,
  ownedSubset,
  type ChildrenOptions,
} from "./options.ts";
export {
  anchorKey,
  childrenFinalizer,
  deleteAnchor,
  deleteMarkers,
  deletionMarkerKind,
  ensureDependent,
  propagationOf,
  type Propagation,
} from "./owning/deletion-markers.ts";
export { handOver, successorOf, withdrawRequest } from "./owning/successor.ts";
export { takeBackChildren } from "./owning/take-back.ts";
export { letGoAll, removeInOrder, toBeDeleted } from "./removal/in-order.ts";
export { stageOf, stages } from "./removal/order.ts";
