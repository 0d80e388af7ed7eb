import type { View } from "../cache/index.ts";
import { isApiError, isTransient } from "../client/index.ts";
import { classOf, type Controller } from "../controller/index.ts";
import { resourceName } from "../resource/index.ts";

export interface Check {
  readonly name: string;
  /** Absent if the check passes. It never holds an error's text. */
  readonly problem?: string | undefined;
}

/** A cache, and who it is for. */
export interface UsedView {
  readonly user: string;
  readonly view: View;
  readonly isOptional: boolean;
}

export interface CacheInspection {
  /** The controller, monitor or settings that it serves. */
  readonly user: string;
  readonly resource: string;
  readonly state: "syncing" | "synced" | "stale" | "not-served";
  readonly objects: number;
  /** The class of the error that the watch is retrying after. */
  readonly error: string | undefined;
}

export function inspectCache(
  { user, view }: UsedView,
  { now, staleAfterMs }: { now: number; staleAfterMs: number },
): CacheInspection {
  const { problem, selection, isServed } = view;
  const isRefused = isApiError(problem?.error) && !isTransient(problem.error);
  const isStale = problem !== undefined && (isRefused || now - problem.since >= staleAfterMs);
  const synced = isStale ? "stale" : "synced";
  const informers = view
    .informers()
    .filter(({ target }) => target.kind.plural === selection.kind.plural);
  return {
    user,
    resource: resourceName(selection.kind),
    state: !isServed ? "not-served" : view.isSynced ? synced : "syncing",
    objects: informers.reduce((sum, { store }) => sum + store.size, 0),
    error: problem && classOf(problem.error),
  };
}

export function cacheCheck(
  { user, resource, state, error }: CacheInspection,
  isOptional: boolean,
): Check {
  const problems = {
    synced: undefined,
    syncing: `not synced yet${error ? ` (${error})` : ""}`,
    stale: `stale (${error})`,
    "not-served": isOptional ? undefined : "waiting for its CRD",
  };
  return { name: `cache/${user}/${resource}`, problem: problems[state] };
}

/** Only what a restart would mend fails liveness. An outage of the API server is not that. */
export function workerCheck(controller: Controller, stuckAfterMs: number): Check {
  const { name, timeoutMs } = controller.declaration;
  const limitMs = timeoutMs === 0 ? Infinity : timeoutMs + stuckAfterMs;
  const stuck = controller.inspect().running.find(({ forMs }) => forMs > limitMs);
  const problem =
    stuck && `${stuck.key} has run for ${Math.round(stuck.forMs / 1_000)} s, ignoring its timeout`;
  return { name: `workers/${name}`, problem };
}
