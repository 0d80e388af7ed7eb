import { isInstance } from "../base/index.ts";
import { isApiError } from "../client/index.ts";
import { RoundedIntegerError } from "../json/index.ts";

/**
 * Thrown by a reconciler when trying again cannot help. The object waits for its next change.
 * The message is published in an Event, so keep secrets out of it.
 */
export class TerminalError extends Error {
  override readonly name = "TerminalError";
}

/** A child cannot be this owner's. */
export class OwnershipError extends Error {
  override readonly name = "OwnershipError";
}

/** The owner is being deleted, which the run learnt from the server before its cache showed it. */
export class OwnerDeletedError extends OwnershipError {}

export class TimeoutError extends Error {
  override readonly name = "TimeoutError";
}

/** What may be said of an error outside the log. Its text can hold secrets, so that is left out. */
export function classOf(error: unknown): string {
  if (isApiError(error)) return `ApiError: ${error.verb} ${error.resource}: ${error.reason}`;
  if (!isInstance(error, Error)) return "a value that is not an Error";
  // An error's `name` is free text, and its constructor's is not.
  const name: unknown = Object.getPrototypeOf(error)?.constructor?.name;
  return (typeof name === "string" && name) || "Error";
}

/** The fields that a write was rejected for. Their paths may be published, unlike their values. */
export function invalidFieldsOf(error: unknown): string[] {
  if (isInstance(error, RoundedIntegerError)) return [error.field];
  return isApiError(error) ? [...new Set(error.causes.flatMap(({ field }) => field || []))] : [];
}
