import { sleep, systemClock } from "../../base/index.ts";

/**
 * Gives the pause between two looks at a running operator. It grows with the wait, as on a busy
 * machine the looks would take the time that the operator needs.
 */
export function growingPause(signal?: AbortSignal): () => Promise<unknown> {
  const startedAt = systemClock.now();
  return () => {
    const pauseMs = Math.min(50, 3 + (systemClock.now() - startedAt) / 5);
    return sleep(pauseMs, { clock: systemClock, signal });
  };
}
