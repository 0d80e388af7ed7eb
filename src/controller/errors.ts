import { isInstance, messageOf } from "../base/index.ts";
import { isApiError, publicTextOf } from "../client/index.ts";
import { RoundedIntegerError } from "../json/index.ts";
import { isReason, RetryableError, TerminalError, thrownIn } from "../resource/index.ts";

/** The stored spec does not fit the schema. */
export class InvalidSpecError extends TerminalError {
  constructor(message: string) {
    super(message, { reason: "InvalidSpec" });
  }
}

/** The fields that a write was rejected for. Their paths may be published, unlike their values. */
function invalidFieldsOf(error: unknown): string[] {
  if (isInstance(error, RoundedIntegerError)) return [error.field];
  return isApiError(error) ? [...new Set(error.causes.flatMap(({ field }) => field || []))] : [];
}

/** What the owner's Event says of a failed run. */
export function describeFailure(error: unknown): { reason: string; message: string } {
  if (isInstance(error, TerminalError) || isInstance(error, RetryableError)) {
    // A subclass may have put any text there, which the server would refuse.
    const reason = isReason(error.reason) ? error.reason : "ReconcileFailed";
    return { reason, message: messageOf(error) };
  }
  const fields = invalidFieldsOf(error).slice(0, 5).join(", ");
  const call = isInstance(error, Error) && (Reflect.get(error, thrownIn) as string | undefined);
  const message = `The run failed with ${publicTextOf(error)}${fields && ` (${fields})`}${call ? `, in ${call}` : ""}. The operator's log has the details`;
  return { reason: "ReconcileFailed", message };
}
