import type { Kind, KubeObject } from "../resource/index.ts";
import { isApiError, type ApiError } from "./api-error.ts";
import type { Client } from "./client.ts";

export interface ConflictOptions {
  /** Default: 8. */
  readonly attempts?: number;
  /** Whether an error says that somebody else's write came first. Default: it is a `Conflict`. */
  readonly isConflict?: (error: ApiError) => boolean;
  /** Such as a read of the newer object, if the attempt does not begin with one. */
  readonly beforeRetry?: (error: ApiError, failures: number) => unknown;
}

/** Repeats a write that has a precondition. It rejects with the last error if every attempt loses. */
export async function retryOnConflict<T>(
  attempt: (turn: { isLast: boolean }) => Promise<T>,
  options: ConflictOptions = {},
): Promise<T> {
  const { attempts = 8, isConflict = ({ reason }) => reason === "Conflict", beforeRetry } = options;
  for (let count = 1; ; count++) {
    const isLast = count === attempts;
    try {
      return await attempt({ isLast });
    } catch (error) {
      if (isLast || !isApiError(error) || !isConflict(error)) throw error;
      await beforeRetry?.(error, count);
    }
  }
}

/** The object has changed, or has gone, since it was read. */
export function isOutdatedRead({ reason }: ApiError): boolean {
  return reason === "Conflict" || reason === "NotFound";
}

/** Deletes exactly the object that was looked at. After any change to it, this gets a conflict. */
export function deleteChecked(
  kind: Kind,
  { client, object: { metadata } }: { client: Client; object: KubeObject },
): Promise<boolean> {
  const { uid, resourceVersion } = metadata;
  return client.delete(kind, metadata, { preconditions: { uid, resourceVersion } });
}
