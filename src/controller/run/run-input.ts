// What a run is given.
import type { Cancellation, Clock, Logger } from "../../base/index.ts";
import type { ChildrenOptions, UnlistedChildren } from "../../children/index.ts";
import type { ApiClient, Trace } from "../../client/index.ts";
import type { Cluster } from "../../cluster/index.ts";
import type { EventRecorder } from "../../events/index.ts";
import type { ExternalCall, ExternalHost } from "../../external/index.ts";
import type { Member, Sites } from "../../fleet/index.ts";
import type { KeyOwnership } from "../../queue/index.ts";
import type { KindWatches, SourceSet } from "../../reads/index.ts";
import type { Flow } from "../../transport/index.ts";
import type { Trigger } from "../context.ts";
import type { Declaration } from "../declaration.ts";
import type { Finalizers } from "../finalizing/finalizer.ts";
import type { Subject } from "../finalizing/subjects.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { Tracker } from "../keys/tracker.ts";
import type { RunHistory, RunNote } from "../notes.ts";
import type { Stat } from "../stats.ts";

/** What all the runs of one controller share. */
export interface RunHost {
  readonly declaration: Declaration;
  readonly cluster: Cluster;
  readonly sources: SourceSet;
  /** With `anyKind`. */
  readonly kindWatches: KindWatches | undefined;
  readonly sites: Sites;
  /** For a controller with `in`, its cluster. */
  readonly member: Member | undefined;
  readonly releaseWorker: (key: string) => void;
  readonly finalizers: Finalizers;
  readonly externalHost: ExternalHost;
  /** Called before a call to another system. What it returns is called after it, with any error. */
  readonly measureCall: (call: ExternalCall) => (error?: unknown) => void;
  readonly unlisted: UnlistedChildren;
  readonly hasUnseenChange: (since: { key: string; until: number }) => boolean;
  readonly ownership: KeyOwnership;
  readonly tracker: Tracker;
  readonly history: RunHistory;
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly recorder: EventRecorder;
  readonly report: (stat: Stat) => void;
  readonly fieldManager: string;
  readonly annotation: string;
  readonly labels: ChildrenOptions["labels"];
  readonly fieldSets: ChildrenOptions["fieldSets"];
  /** The controller's share of the client's requests, which its runs divide among them. */
  readonly flow: Flow;
  /** Logs each message at most once a minute. */
  readonly warn: (message: string, error?: unknown) => void;
  readonly warnOnce: (message: string) => void;
}

export interface RunInput extends Subject {
  readonly record: KeyRecord;
  readonly triggers: readonly Trigger[];
  readonly aborting: Cancellation;
  readonly trace: Trace | undefined;
  readonly note: RunNote;
  /** What each log line about the run has. */
  readonly logFields: Record<string, unknown>;
}

/** The controller's client. With `in`, a run whose cluster is slow gives its worker to the other clusters. */
export function withWaits({ client, member, releaseWorker }: RunHost, key: string): ApiClient {
  if (member === undefined) return client;
  const waiter = { releaseWorker: () => releaseWorker(key) };
  return client.with({ trace: () => member.waits.begin(waiter) });
}
