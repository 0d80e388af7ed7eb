import { checkNumbers, isInstance, messageOf } from "../base/index.ts";
import { isApiError } from "../client/index.ts";
import { RoundedIntegerError } from "../json/index.ts";
import { checkReason } from "../resource/index.ts";

/** Not a member of the errors, since a user's subclass may have a `reason` of its own. */
const reasons = new WeakMap<Error, string>();

/**
 * Thrown by a reconciler when trying again cannot help. The object waits for its next change.
 * The message is published in an Event, so keep secrets out of it.
 */
export class TerminalError extends Error {
  override readonly name = "TerminalError";

  /** `reason` is that of the Event, and of the Ready condition under `manageReady`. */
  constructor(
    message?: string,
    options: ErrorOptions & { readonly reason?: string | undefined } = {},
  ) {
    super(message, options);
    if (options.reason !== undefined)
      reasons.set(this, checkReason(options.reason, "a TerminalError"));
  }
}

/**
 * Thrown by a reconciler for a failure that it expects to pass. Unlike any other error that is
 * retried, its reason and message are published, so keep secrets out of them.
 */
export class RetryableError extends Error {
  override readonly name = "RetryableError";
  /** Takes the place of the backoff. A change still runs the key at once. */
  readonly retryAfterMs: number | undefined;

  constructor(
    message: string,
    options: ErrorOptions & {
      readonly reason?: string | undefined;
      readonly retryAfterMs?: number | undefined;
    } = {},
  ) {
    super(message, options);
    const { reason, retryAfterMs } = options;
    checkNumbers({ retryAfterMs }, { min: 0 });
    if (reason !== undefined) reasons.set(this, checkReason(reason, "a RetryableError"));
    this.retryAfterMs = retryAfterMs;
  }
}

/** The stored spec does not fit the schema. */
export class InvalidSpecError extends TerminalError {
  constructor(message: string) {
    super(message, { reason: "InvalidSpec" });
  }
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
function invalidFieldsOf(error: unknown): string[] {
  if (isInstance(error, RoundedIntegerError)) return [error.field];
  return isApiError(error) ? [...new Set(error.causes.flatMap(({ field }) => field || []))] : [];
}

/** What the owner's Event says of a failed run. */
export function describeFailure(error: unknown): { reason: string; message: string } {
  if (isInstance(error, TerminalError) || isInstance(error, RetryableError)) {
    return { reason: reasons.get(error) ?? "ReconcileFailed", message: messageOf(error) };
  }
  const fields = invalidFieldsOf(error).slice(0, 5).join(", ");
  const message = `The run failed with ${classOf(error)}${fields && ` (${fields})`}. The operator's log has the details`;
  return { reason: "ReconcileFailed", message };
}
