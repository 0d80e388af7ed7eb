export { valueAt } from "./apply/field-set.ts";
export { Children } from "./children.ts";
export { settleCreates } from "./create.ts";
export { OwnerDeletedError, OwnershipError } from "./errors.ts";
export type { AppliedChild, ChildMemory, Transition, UnsureCreate } from "./memory.ts";
export { linkTo, ownedSubset, type ChildrenOptions } from "./options.ts";
export { releaseChildren } from "./owning/by-label.ts";
export {
  childrenFinalizer,
  deleteAnchor,
  deletionMarkerKind,
  ensureAnchor,
  ensureDependent,
} from "./owning/deletion-markers.ts";
export { takeBackChildren } from "./owning/take-back.ts";
export { handoverManager } from "./apply/replicas.ts";
