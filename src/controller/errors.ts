import { isApiError } from "../client/index.ts";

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

export class TimeoutError extends Error {
  override readonly name = "TimeoutError";
}

/** What may be said of an error outside the log. Its text can hold secrets, so that is left out. */
export function classOf(error: unknown): string {
  if (isApiError(error)) return `ApiError: ${error.verb} ${error.resource}: ${error.reason}`;
  if (!(error instanceof Error)) return "a value that is not an Error";
  // An error's `name` is free text, and its constructor's is not.
  return error.constructor.name || "Error";
}
