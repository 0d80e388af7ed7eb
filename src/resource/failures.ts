// The errors by which a reconciler says why an object is not as wanted.
import { checkNumbers } from "../base/index.ts";
import { checkReason } from "./conditions.ts";

/**
 * Thrown by a reconciler when trying again cannot help. The object waits for its next change.
 * The message is published in an Event, so keep secrets out of it.
 */
export class TerminalError extends Error {
  override readonly name = "TerminalError";
  /** The reason of the Event, and of the Ready condition under `manageReady`. */
  readonly reason: string | undefined;

  constructor(
    message?: string,
    options: ErrorOptions & { readonly reason?: string | undefined } = {},
  ) {
    super(message, options);
    const { reason } = options;
    this.reason = reason === undefined ? reason : checkReason(reason, "a TerminalError");
  }
}

/**
 * Thrown by a reconciler for a failure that it expects to pass. Unlike any other error that is
 * retried, its reason and message are published, so keep secrets out of them.
 */
export class RetryableError extends Error {
  override readonly name = "RetryableError";
  /** The reason of the Event, and of the Ready condition under `manageReady`. */
  readonly reason: string | undefined;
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
    this.reason = reason === undefined ? reason : checkReason(reason, "a RetryableError");
    this.retryAfterMs = retryAfterMs;
  }
}

/** Keelson's own wait, such as for a cache or a rate limit. The run is repeated after it, and has not failed. */
export class PostponedError extends RetryableError {}

/** A wait that the object's status and Events tell of. It is expected, so the log has no stack for it. */
export class ExpectedWaitError extends RetryableError {}

/** On any error: words that may be published, for the call in which it was thrown. */
export const thrownIn = Symbol("thrownIn");
