// A watch is silent for a minute on a healthy connection too, so only a request shows soon that a server has gone.
import { deferred, sleep, settlesWithin } from "../base/index.ts";
import { isApiError } from "../client/index.ts";
import type { Cluster } from "./cluster.ts";

export const probeTimeoutMs = 5_000;
const periodMs = 10_000;
/** The least time between two probes. */
const pauseMs = 500;

/** Rejects unless the API server responds and takes the credentials. */
export async function probe({ connection, clock }: Cluster, signal: AbortSignal): Promise<void> {
  const sentAt = clock.now();
  const action = { verb: "get", target: "/version" } as const;
  try {
    await connection.send({
      action,
      lane: "probe",
      timeoutMs: probeTimeoutMs,
      isSentOnce: true,
      signal,
    });
  } catch (error) {
    if (isApiError(error) && error.code >= 402 && error.code < 500) return;
    if (isApiError(error, "Timeout"))
      for (const listener of connection.silenceListeners) listener(sentAt);
    throw error;
  }
}

/**
 * Probes every 10 s, and soon after any request has had no response. Resolves to the error when two
 * probes in a row have failed, which takes about 20 s at most, or to `undefined` when the signal fires.
 */
export async function untilUnreachable(cluster: Cluster, signal: AbortSignal): Promise<unknown> {
  const { clock, connection } = cluster;
  let suspicion = deferred();
  const observer = ({ code }: { code: number }): void => {
    if (code === 0 || code === 401 || code > 501) suspicion.resolve();
  };
  connection.observers.add(observer);
  try {
    for (let hasFailed = false; !signal.aborted; await sleep(pauseMs, { clock, signal })) {
      suspicion = deferred();
      const error = await probe(cluster, signal).catch((reason: unknown) => reason);
      if (error !== undefined && hasFailed && !signal.aborted) return error;
      hasFailed = error !== undefined;
      if (!hasFailed)
        await settlesWithin(suspicion.promise, { timeoutMs: periodMs - pauseMs, clock, signal });
    }
    return undefined;
  } finally {
    connection.observers.delete(observer);
  }
}
