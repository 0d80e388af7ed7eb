import { deferred, settlesWithin, type Clock } from "../base/index.ts";
import { isApiError } from "../client/index.ts";

const attempts = 3;

/**
 * Sends a request again while it has no response, and gives the first response. Silence may mean a
 * dead connection or a slow server, so the earlier attempts are left to go on. A write must have a
 * precondition, so that only one of its attempts can be stored.
 */
export async function hedged<T>(
  send: (signal: AbortSignal) => Promise<T>,
  { clock, afterMs }: { clock: Clock; afterMs: number },
): Promise<T> {
  const first = deferred<T>();
  const others = new AbortController();
  for (let attempt = 1; attempt <= attempts; attempt++) {
    send(others.signal).then(first.resolve, (error: unknown) => {
      if (attempt === attempts || !isApiError(error, "Timeout")) first.reject(error);
    });
    if (attempt === attempts) break;
    if (await settlesWithin(first.promise, { timeoutMs: afterMs, clock })) break;
  }
  return first.promise.finally(() => others.abort());
}
