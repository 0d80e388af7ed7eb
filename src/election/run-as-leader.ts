import {
  checkOptionNames,
  onAbort,
  sharedAbortController,
  unlessStopped,
  type Logger,
} from "../base/index.ts";
import { apiClientOf, type Client } from "../client/index.ts";
import { clusterOf } from "../cluster/index.ts";
import type { EventRecorder } from "../events/index.ts";
import { Candidate, leaseAccess } from "./candidate.ts";
import { electionOptionNames, electionSettings, type ElectionOptions } from "./settings.ts";

/** The options of `runAsLeader`. */
export interface RunAsLeaderOptions extends ElectionOptions {
  readonly client: Client;
  readonly name: string;
  /** Ends the campaign, or asks the work to stop. */
  readonly signal?: AbortSignal | undefined;
  /** Records the `LeaderElection` Events on the Lease. */
  readonly recorder?: EventRecorder | undefined;
  readonly logger?: Logger | undefined;
}

/** What the work of `runAsLeader` gets. */
export interface Leadership {
  /** Fires when leadership is lost, or the caller's signal fires. */
  readonly signal: AbortSignal;
  /** Refuses writes once leadership is lost. */
  readonly client: Client;
}

/**
 * Waits to become the leader, runs the work, and releases the Lease when the work has ended.
 * If leadership was lost meanwhile, it rejects with `LeadershipLostError`.
 */
export async function runAsLeader(
  options: RunAsLeaderOptions,
  work: (leadership: Leadership) => Promise<void>,
): Promise<void> {
  const known = [...electionOptionNames, "client", "signal", "recorder", "logger"];
  checkOptionNames(options, { of: "runAsLeader", known });
  const client = apiClientOf(options.client);
  const { clock, logger, closed } = clusterOf(client);
  const candidate = new Candidate(electionSettings(options, client.namespace), {
    ...leaseAccess(client),
    clock,
    logger: options.logger ?? logger,
    recorder: options.recorder,
  });
  const stopping = sharedAbortController();
  const follow = (signal: AbortSignal | undefined) =>
    onAbort(signal, () => stopping.abort(signal?.reason));
  const stopFollowing = [follow(options.signal), follow(closed)];
  try {
    const term = await candidate.campaign(stopping.signal);
    if (term === undefined) return closed.throwIfAborted();
    stopFollowing.push(follow(term.signal));
    const guarded = client.with({ signal: term.signal, guard: term.assertCurrent });
    await work({ signal: stopping.signal, client: guarded }).catch(unlessStopped(stopping.signal));
    term.assertCurrent();
  } finally {
    for (const stop of stopFollowing) stop();
    await candidate.resign({ release: true });
  }
}
