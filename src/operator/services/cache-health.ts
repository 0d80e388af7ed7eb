import type { UsedView } from "../../cache/index.ts";
import { classOf, isApiError, isTransient } from "../../client/index.ts";
import type { HealthCheck } from "../../lifecycle/index.ts";
import { resourceName } from "../../resource/index.ts";
import type { CacheInspection } from "../inspection.ts";
import type { OperatorService } from "../service.ts";

/** Reports on the caches of all the other services. */
export const cacheHealthService: OperatorService = {
  stage: "servers",
  create({ caches, conversions, cluster, options }) {
    const { staleAfterMs = 30_000 } = options.health ?? {};
    // A cache notes its problems by the client's clock, which may not be the operator's.
    const { clock } = cluster;
    const inspect = (cache: UsedView): CacheInspection =>
      inspectCache(cache, { now: clock.now(), staleAfterMs });
    // A Pod that is not ready gets no calls to convert, and without them such a kind cannot be listed.
    const isWaitedFor = ({ view, isOnDemand }: UsedView): boolean =>
      !isOnDemand &&
      (!view.isServed || !conversions.all().includes(resourceName(view.selection.kind)));
    return {
      checks: (probe) =>
        (probe === "readiness" ? caches.all() : [])
          .filter(isWaitedFor)
          .map((each) => cacheCheck(inspect(each), each.isOptional)),
      inspect: () => ({ caches: caches.all().map(inspect) }),
    };
  },
};

function inspectCache(
  { user, view, cluster }: UsedView,
  { now, staleAfterMs }: { now: number; staleAfterMs: number },
): CacheInspection {
  const { problem, selection, isServed } = view;
  const isRejected = isApiError(problem?.error) && !isTransient(problem.error);
  const isStale = problem !== undefined && (isRejected || now - problem.since >= staleAfterMs);
  const synced = isStale ? "stale" : "synced";
  const informers = view
    .informers()
    .filter(({ target }) => target.kind.plural === selection.kind.plural);
  const isLive = view.isSynced && (view.hasOpenedWatches || problem !== undefined);
  return {
    user,
    ...(cluster !== undefined && { cluster }),
    resource: resourceName(selection.kind),
    state: !isServed ? "not-served" : isLive ? synced : "syncing",
    objects: informers.reduce((sum, { store }) => sum + store.size, 0),
    error: problem && classOf(problem.error),
  };
}

function cacheCheck(
  { user, resource, state, error }: CacheInspection,
  isOptional: boolean,
): HealthCheck {
  const problems = {
    synced: undefined,
    syncing: `not synced yet${error ? ` (${error})` : ""}`,
    stale: `stale (${error})`,
    "not-served": isOptional ? undefined : "waiting for its CRD",
  };
  return { name: `cache/${user}/${resource}`, problem: problems[state] };
}
