import type { Entry } from "../../cache/index.ts";
import { phaseOf } from "../../external/index.ts";
import { statusOf } from "../../resource/index.ts";
import type { Declaration } from "../declaration.ts";

const msPerKey = 50;

/**
 * An object's first run after a start looks at all its external children, so it is a poll too. Those
 * runs are spread over as much of the period as their number calls for, unless the object has news.
 */
export function startDelayOf(
  entry: Entry,
  { declaration, keys }: { declaration: Declaration; keys: number },
): number {
  if (declaration.externals.size === 0 || entry.isDeleting) return 0;
  const status = statusOf(entry.read());
  const ready = Array.isArray(status?.conditions)
    ? status.conditions.find(({ type }) => type === "Ready")
    : undefined;
  if (ready?.status !== "True" || ready.observedGeneration !== entry.generation) return 0;
  const periods = [...declaration.externals.values()].map(({ pollMs }) => pollMs || Infinity);
  return phaseOf(entry.uid) * Math.min(...periods, (keys - 1) * msPerKey);
}
