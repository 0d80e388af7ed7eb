/** A child cannot be this owner's. */
export class OwnershipError extends Error {
  override readonly name = "OwnershipError";
}

/** The owner is being deleted, which the run learnt from the server before its cache showed it. */
export class OwnerDeletedError extends OwnershipError {}
