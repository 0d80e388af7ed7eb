import {
  inCluster,
  objectOf,
  type Controller,
  type RunNote,
  type Trigger,
} from "../controller/index.ts";
import type { Read } from "../reads/index.ts";
import { formatLabelSelector } from "../resource/index.ts";
import type { RunLog } from "./run-log.ts";

/** What `operator.explain` knows of a key. */
export interface Explanation {
  /** Today one of `running`, `queued`, `scheduled`, `failing`, `failed`, `paused`, `idle`, `not-owned` and `unknown`. More may come. */
  readonly state: string;
  /** Newest first. The last 10 of a key, among the operator's last 1,000. */
  readonly runs: readonly {
    readonly startedAt: Date;
    readonly triggers: readonly Trigger[];
    /** Cached reads, such as `ConfigMap shop/plan`, and live ones, such as `list Pod shop/*` and `get example.com/dns-record www`. */
    readonly reads: readonly string[];
    /** Those that were sent, with paths and never values. */
    readonly writes: readonly {
      readonly verb: string;
      readonly object: string;
      readonly paths: readonly string[];
    }[];
    /** Today one of `success`, `requeue_after`, `requeue` and `error`. More may come. */
    readonly result: string;
    /** What the object's Event says of a failure. */
    readonly error?: string | undefined;
    readonly durationMs: number;
  }[];
  /** With sharding, the identity of the replica that works on the key. */
  readonly holder?: string | undefined;
}

export function describeRead(read: Read): string {
  return inCluster(subjectOf(read), read.cluster);
}

function subjectOf(read: Read): string {
  if ("key" in read) return `${read.kind.kind} ${read.key}`;
  const { namespace, labels = [], fields = [], ownerUid } = read.query;
  // The value that a field is compared with may have come from a Secret.
  const filters = [
    ownerUid && "owned",
    formatLabelSelector(labels),
    ...fields.map(({ path }) => `by ${path}`),
  ].filter(Boolean);
  return `${read.kind.kind} ${namespace ? `${namespace}/` : ""}*${filters.length > 0 ? ` (${filters.join(", ")})` : ""}`;
}

export function explain(
  key: string,
  { controller, runLog }: { controller: Controller; runLog: RunLog },
): Explanation {
  const { keys, id } = controller;
  const holder = keys.holderOf(key);
  const runs = explainRuns(runLog.runsOf({ controller: id, key }));
  return { state: keys.stateOf(key), runs, ...(holder && { holder }) };
}

function explainRuns(notes: readonly RunNote[]): Explanation["runs"] {
  return notes.map(
    ({
      startedAt,
      triggers,
      reads = [],
      liveReads = [],
      writes = [],
      result,
      error,
      durationMs,
    }) => ({
      startedAt: new Date(startedAt),
      triggers,
      reads: [...new Set([...reads.map(describeRead), ...liveReads])],
      writes: writes.map(({ action, paths }) => ({
        verb: action.verb,
        object: objectOf(action),
        paths,
      })),
      result,
      error,
      durationMs,
    }),
  );
}
