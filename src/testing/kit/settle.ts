import {
  fitBytes,
  messageOf,
  onAbort,
  RecentMap,
  sharedAbortController,
  systemClock,
  unlessAborted,
} from "../../base/index.ts";
import type { UsedView } from "../../cache/index.ts";
import {
  describeTrigger,
  fightPauseMs,
  objectOf,
  type PendingKey,
  type RunNote,
} from "../../controller/index.ts";
import { maxRunsPerKey, whereThrown } from "../../diagnostics/index.ts";
import type { Operator, SharedResources } from "../../operator/index.ts";
import { ManualClock } from "../manual-clock.ts";
import { growingPause } from "./pauses.ts";

export interface SettleOptions {
  readonly timeoutMs: number;
  /** A key that waits for a retry does not count. */
  readonly ignoresFailures?: boolean | undefined;
  /** Only runs that are due count. The checker deals with retries and requeues itself. */
  readonly ignoresDelays?: boolean | undefined;
  /** The plurals whose caches must catch up. Default: all. */
  readonly changed?: readonly string[] | undefined;
}

/** A run that is due later than this is far ahead. */
const horizonMs = 2_000;
/** A key that has only requeued itself for this long, and written nothing, is polling for good. */
const pollingMs = 3_000;

function isPolling(runs: readonly RunNote[]): boolean {
  const end = runs.findIndex(
    ({ triggers, writes, result }) =>
      writes?.length ||
      result !== "requeue_after" ||
      triggers.some(({ type }) => type !== "requeue"),
  );
  const quiet = end < 0 ? runs : runs.slice(0, end);
  return (
    quiet.length === maxRunsPerKey ||
    (quiet.length > 1 && quiet[0]!.startedAt - quiet.at(-1)!.startedAt >= pollingMs)
  );
}

/** Such a cache fails the keys that need it, and holds back no others. */
function isFailingOnDemand({ view, isOnDemand }: UsedView): boolean {
  return Boolean(isOnDemand) && (!view.isSynced || view.problem !== undefined);
}

/** Tells when a running operator has nothing left to do, and what it is doing if that never comes. */
export class Settling {
  readonly #operator: Operator;
  readonly #shared: SharedResources;
  readonly #errors = new RecentMap<string, unknown>(1_000);
  #writes = 0;

  constructor(operator: Operator, shared: SharedResources) {
    this.#operator = operator;
    this.#shared = shared;
    const countWrite = ({ method }: { method: string }): void => {
      if (method !== "GET") this.#writes += 1;
    };
    shared.cluster.connection.observers.add(countWrite);
    for (const { observers } of shared.fleets.all()) observers.add(countWrite);
    shared.runLog.failureListeners.add(({ controller, key, error }) =>
      this.#errors.set(`${controller} ${key}`, error),
    );
  }

  get pending(): PendingKey[] {
    return this.#shared.controllers.all().flatMap(({ keys }) => keys.pending());
  }

  /** What the key's last failed run has thrown. */
  errorOf({ controller, key }: Pick<PendingKey, "controller" | "key">): unknown {
    return this.#errors.get(`${controller} ${key}`);
  }

  describe({ controller, key, state }: PendingKey, { locates = true } = {}): string {
    const [last] = this.#shared.runLog.runsOf({ controller, key });
    const triggers = last?.triggers.map(describeTrigger).join(", ");
    const writes = last?.writes
      ?.map(({ action, paths }) => [objectOf(action), paths.join(", ")].filter(Boolean).join(": "))
      .join("; ");
    const thrown = this.errorOf({ controller, key });
    const error = last?.result === "error" && fitBytes(messageOf(thrown ?? last.error), 1_000);
    const where = error && locates && whereThrown(thrown);
    return [
      `${controller} ${key} is ${state}`,
      triggers && `triggers: ${triggers}`,
      writes && `wrote: ${writes}`,
      error && `error: ${error}`,
      where && `at ${where}`,
    ]
      .filter(Boolean)
      .join("\n    ");
  }

  /** Rejects with what is in the way when the time is up, or with the signal's reason. */
  async settled(options: SettleOptions, stopped: AbortSignal): Promise<void> {
    const { caches, cluster, events } = this.#shared;
    const ending = sharedAbortController();
    const { signal } = ending;
    const timer = systemClock.after(options.timeoutMs, () => ending.abort());
    const stopListening = onAbort(stopped, () => ending.abort());
    const pause = growingPause(signal);
    let obstacles: string[] = [];
    const isIdle = (): boolean => {
      const found = this.#obstacles(options);
      if (found.length > 0) obstacles = found;
      return found.length === 0;
    };
    try {
      while (!signal.aborted) {
        if (isIdle()) {
          // A write that ends while the caches are catching up may not be in them, so then there is another round.
          // A caller that names what has changed sees the writes itself.
          const before = this.#writes;
          const free = caches
            .all()
            .filter((cache) => !isFailingOnDemand(cache))
            .filter(({ view }) => options.changed?.includes(view.selection.kind.plural) ?? true);
          await Promise.all(free.map(({ view }) => view.catchUp(signal)));
          await unlessAborted(events.flush(), signal);
          const hasWritten = options.changed === undefined && this.#writes !== before;
          if (!signal.aborted && isIdle() && !hasWritten) return;
        }
        await pause();
      }
    } finally {
      timer.cancel();
      stopListening();
    }
    stopped.throwIfAborted();
    const lines =
      obstacles.length > 0
        ? obstacles.slice(0, 10)
        : [
            cluster.health === "unreachable"
              ? "the API server cannot be reached"
              : "its caches have not caught up with the server",
          ];
    throw new Error(
      `The operator has not settled within ${options.timeoutMs} ms:\n${lines.map((line) => `  ${line}`).join("\n")}`,
    );
  }

  #obstacles({ ignoresDelays, ignoresFailures }: SettleOptions): string[] {
    const { caches, clock, controllers, ownerships, runLog } = this.#shared;
    const blocks = (each: PendingKey): boolean => {
      const isFailing = each.isBackingOff || each.state === "failing";
      const isPaused = each.isInFight && each.dueInMs <= fightPauseMs && !isFailing;
      if (ignoresDelays) return each.dueInMs === 0 || isPaused;
      // Only the test moves such a clock, so to wait for a later run would be in vain.
      if (clock instanceof ManualClock && each.dueInMs > 0)
        return each.isBackingOff && !ignoresFailures;
      if (isFailing && ignoresFailures) return each.dueInMs === 0;
      if (isFailing) return each.isBackingOff || each.dueInMs <= horizonMs;
      if (isPaused) return true;
      return each.dueInMs === 0 || (each.dueInMs <= horizonMs && !isPolling(runLog.runsOf(each)));
    };
    const found = [
      ...this.pending
        .filter(blocks)
        .slice(0, 10)
        .map((each) => this.describe(each, { locates: !ignoresDelays })),
      ...caches
        .all()
        .filter(({ isBusy }) => isBusy?.())
        .map(({ user }) => `${user} is handling an update`),
    ];
    const { leader, readiness } = this.#operator.inspect();
    const isAboutToLead = !ownerships.asLeader.ownsAny && (leader.isLeader || !leader.holder);
    const isStarting =
      isAboutToLead ||
      ownerships.asReplica.isMoving ||
      controllers.all().some(({ isPreparing }) => isPreparing);
    if (
      !isStarting &&
      caches.all().every((cache) => cache.view.isSynced || isFailingOnDemand(cache))
    )
      return found;
    const problems = readiness.flatMap(({ name, problem }) =>
      problem ? `${name}: ${problem}` : [],
    );
    return [...found, ...(problems.length > 0 ? problems : ["it is starting"])];
  }
}
