import { deferred, settlesWithin, type Clock } from "../base/index.ts";
import { isApiError } from "../client/index.ts";

const attempts = 4;

/**
 * Sends a request again while it has no response, and gives the first success. Silence may mean a
 * dead connection or a slow server, so the earlier attempts are left to go on. A write must have a
 * precondition, so that only one of its attempts can be stored.
 */
export async function hedged<T>(
  send: (signal: AbortSignal) => Promise<T>,
  { clock, afterMs, onOvertaken }: { clock: Clock; afterMs: number; onOvertaken: () => void },
): Promise<T> {
  const first = deferred<T>();
  const others = new AbortController();
  const unanswered = new Set<number>();
  let started = 0;
  const start = async (attempt: number): Promise<void> => {
    started = attempt;
    unanswered.add(attempt);
    try {
      first.resolve(await send(others.signal));
      if ([...unanswered].some((earlier) => earlier < attempt)) onOvertaken();
    } catch (error) {
      const isFinal = started === attempts || !isApiError(error, "Timeout");
      // While another attempt is under way, that may still succeed.
      if (isFinal && unanswered.size === 1) first.reject(error);
    }
    unanswered.delete(attempt);
  };
  for (let attempt = 1; attempt <= attempts; attempt++) {
    void start(attempt);
    if (attempt === attempts) break;
    if (await settlesWithin(first.promise, { timeoutMs: afterMs, clock })) break;
  }
  return first.promise.finally(() => others.abort());
}
