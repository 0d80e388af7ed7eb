// What the list-watch loop does next, as pure functions of its state. list-watch.ts acts on them.
import type { Backoff, Random } from "../base/index.ts";
import { isApiError, isTransient } from "../client/index.ts";
import { compareResourceVersions } from "../resource/index.ts";

export interface ListWatchState {
  /** Where the next watch starts. Without it, a list comes first. */
  readonly resourceVersion: string | undefined;
  /** Failures since a watch last worked, and the time of the first of them. */
  readonly failures: number;
  readonly failingSince: number;
  /** Those of them that may have cost the server a list. */
  readonly costlyFailures: number;
  /** Watches in a row that got their 200 and then sent nothing until we gave up on them. */
  readonly silences: number;
  /** False once the server has shown that it cannot stream a list. */
  readonly canStream: boolean;
  /** The server may have restarted since we last heard from it, perhaps on an older copy of etcd. */
  readonly needsRestoreCheck: boolean;
}

export const initialState: ListWatchState = {
  resourceVersion: undefined,
  failures: 0,
  failingSince: 0,
  costlyFailures: 0,
  silences: 0,
  canStream: true,
  needsRestoreCheck: false,
};

type ListWatchStep = "streaming-list" | "paged-list" | "check-for-restore" | "watch";

export function nextRequest(state: ListWatchState): ListWatchStep {
  if (state.resourceVersion === undefined) return state.canStream ? "streaming-list" : "paged-list";
  return state.needsRestoreCheck ? "check-for-restore" : "watch";
}

/**
 * After etcd is restored from a backup, our resourceVersion lies in the server's future. A watch
 * from there gets a 200 and then no events, so we list again if the server's newest one is older.
 */
export function afterRestoreCheck(state: ListWatchState, newest: string): ListWatchState {
  const isRestored = (compareResourceVersions(newest, state.resourceVersion ?? "") ?? 0) < 0;
  const resourceVersion = isRestored ? undefined : state.resourceVersion;
  return { ...state, resourceVersion, needsRestoreCheck: false };
}

/** The server closed a watch that had worked. If it did so early, it is probably restarting. */
export function afterWatchEnd(
  state: ListWatchState,
  { wasEarly }: { wasEarly: boolean },
): ListWatchState {
  return { ...state, silences: Math.min(state.silences, 1), needsRestoreCheck: wasEarly };
}

/**
 * Silence may mean a dead connection, a kind for which the server sends no bookmarks, or a proxy
 * that holds a body back until it ends. So after a silence we ask for watches that end before we
 * would give up on them. Those fail only on a dead connection, and get through such a proxy.
 */
export function watchSeconds(
  state: ListWatchState,
  { watchIdleMs, random = Math.random }: { watchIdleMs: number; random?: Random | undefined },
): number {
  if (state.silences > 0 && state.resourceVersion !== undefined) {
    return Math.max(1, Math.floor(watchIdleMs / 2_000));
  }
  // At random, so that the watches of many replicas do not all end together.
  return 300 + Math.floor(random() * 300);
}

interface FailedRequest {
  readonly error: unknown;
  /** Whether it was a watch that had got its 200. */
  readonly hadOpened: boolean;
  readonly now: number;
}

interface Recovery {
  readonly state: ListWatchState;
  readonly backoff: Backoff;
  /** How many failures the backoff is to count. */
  readonly attempts: number;
  /** Whether it counts against the cache's health. `maybe-idle`: perhaps no object changed. */
  readonly report: "ignore" | "maybe-idle" | "unhealthy";
}

/** A watch, or a request that is turned away, costs the server little. A list may cost it a lot. */
const cheapRetry = { initialMs: 200, maxMs: 5_000, jitter: 1 };
const costlyRetry = { initialMs: 200, maxMs: 30_000, jitter: 1 };
/** No restart of etcd and the API server takes less. */
const relistAfterOutageMs = 1_000;

export function afterFailure(before: ListWatchState, failed: FailedRequest): Recovery {
  const { error, hadOpened, now } = failed;
  // The code is 0 if there was no usable response.
  const code = isApiError(error) ? error.code : undefined;
  const failures = before.failures + 1;
  const failingSince = failures === 1 ? now : before.failingSince;
  const isSilence = hadOpened && code === 0 && isApiError(error, "Timeout");
  const silences = before.silences + Number(isSilence);

  const isOutage = isTransient(error) && code !== 429 && !hadOpened;
  // A server that is starting accepts connections and holds them, so one broken connection may be
  // all that we see of a restart.
  const needsRestoreCheck = before.needsRestoreCheck || isOutage || code === 0;
  // After a longer outage, a restored etcd may have passed our resourceVersion again by the time
  // that we could check. Only a list is sure then.
  const isLongOutage = isOutage && now - failingSince >= relistAfterOutageMs;
  // 410: our resourceVersion has been compacted. 504: the server has not reached it. A 500 that
  // keeps coming may be due to one stored event that the server cannot send.
  const cannotResume =
    code === 410 ||
    code === 504 ||
    isApiError(error, "KindNotServed", "BadResponse") ||
    (code === 500 && failures > 2);
  const resourceVersion = cannotResume || isLongOutage ? undefined : before.resourceVersion;

  const isTurnedAway =
    code === 503 || isApiError(error, "Unreachable", "KindNotServed", "Forbidden", "Unauthorized");
  // A 410 is routine unless it keeps coming. And the server sends no bookmarks while no object of
  // the kind changes, so the first silence proves nothing.
  // Load balancers cut connections that seem idle. That is a fault only if we cannot reconnect.
  const isRoutineCut = hadOpened && failures === 1 && isApiError(error, "Unreachable");
  const report = isSilence && silences === 1 ? "maybe-idle" : "unhealthy";
  // A server that has just restarted may well refuse one list, or the watch after it. If the
  // failures of its outage counted, that would keep the cache stale for up to a minute more.
  const isCheap = isTurnedAway || resourceVersion !== undefined;
  const costlyFailures = before.costlyFailures + Number(!isCheap);
  const counts = { failures, failingSince, costlyFailures, silences };
  return {
    state: { ...before, ...counts, resourceVersion, needsRestoreCheck },
    backoff: isCheap ? cheapRetry : costlyRetry,
    attempts: isCheap ? failures : costlyFailures,
    report: (code === 410 && failures <= 2) || isRoutineCut ? "ignore" : report,
  };
}
