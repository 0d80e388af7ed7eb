// User code can throw anything, such as a revoked proxy or an object whose getters throw. What
// handles an error must not fail on it, or the error would go unreported.
import type { Logger } from "./logger.ts";

/** A run, or a call of a webhook, has passed its `timeoutMs`. */
export class TimeoutError extends Error {
  override readonly name = "TimeoutError";
}

export function isInstance<T>(
  value: unknown,
  type: abstract new (...args: never[]) => T,
): value is T {
  try {
    return value instanceof type;
  } catch {
    return false;
  }
}

export function messageOf(error: unknown): string {
  try {
    return String(error instanceof Error ? error.message : error);
  } catch {
    return "a value that cannot be printed";
  }
}

/** The longest `Retry-After` in an error, in its causes, or in the errors that it aggregates. */
export function retryAfterOf(error: unknown): number {
  let longest = 0;
  const pending = [error];
  for (let seen = 0; seen < 100 && pending.length > 0; seen++) {
    const next = pending.pop();
    if (!isInstance(next, Error)) continue;
    const own = (name: string): unknown => Object.getOwnPropertyDescriptor(next, name)?.value;
    const delayMs = own("retryAfterMs");
    const errors = own("errors");
    if (typeof delayMs === "number" && delayMs > longest) longest = delayMs;
    pending.push(own("cause"), ...(Array.isArray(errors) ? errors.slice(0, 100) : []));
  }
  return longest;
}

/** Logs at the level `error`. If the logger cannot serialize `err`, it gets the message alone. */
export function logError(
  logger: Logger,
  fields: { err: unknown; [name: string]: unknown },
  message: string,
): void {
  try {
    logger.error(fields, message);
  } catch {
    logger.error({ ...fields, err: messageOf(fields.err) }, message);
  }
}
