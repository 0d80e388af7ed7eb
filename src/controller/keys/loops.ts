import { ignore, type Clock } from "../../base/index.ts";
import type { ApiClient } from "../../client/index.ts";
import { afterRun, describeFight, isFight, rivalsIn } from "../keys/fights.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { RunHistory, RunNote } from "../notes.ts";

/** A cycle is looked for after this many runs in a row that a change caused and that wrote something. */
const suspectAfterRuns = 20;
const changes: readonly string[] = ["added", "modified", "owned", "read", "watched"];

function mayBeInLoop(note: RunNote, before: RunNote | undefined): boolean {
  const isSoon =
    before !== undefined && note.startedAt - before.startedAt - before.durationMs < 10_000;
  return (
    isSoon && note.writes !== undefined && note.triggers.every(({ type }) => changes.includes(type))
  );
}

interface Options {
  readonly history: RunHistory;
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly fieldManager: string;
}

export interface LoopWarning {
  readonly reason: "ReconcileLoop" | "WriteFight";
  readonly message: string;
}

/** Remembers a run. Gives a warning if the key has been found to keep running itself. */
export function noteRun(
  record: KeyRecord,
  { note, history, clock }: Pick<Options, "history" | "clock"> & { readonly note: RunNote },
): LoopWarning | undefined {
  const { key } = record;
  record.suspectRuns = mayBeInLoop(note, history.runsOf(key)[0])
    ? record.suspectRuns + 1
    : Math.min(0, record.suspectRuns);
  history.add(key, note);
  record.rewrites = afterRun(record.rewrites, { writes: note.writes, now: clock.now() });
  const isSuspect = record.suspectRuns > 0 && record.suspectRuns % suspectAfterRuns === 0;
  const cycle = isSuspect ? history.cycleThrough(key) : undefined;
  if (cycle === undefined) return undefined;
  return {
    reason: "ReconcileLoop",
    message: `This object keeps running itself: ${cycle}. Write a value that stays the same from run to run, or find who changes it back`,
  };
}

/** The key's fights that have not been reported. Ask before a run, as each object then has the rival's value and its name. */
export async function newFights(
  record: KeyRecord,
  { client, history, fieldManager: manager }: Options,
): Promise<LoopWarning[]> {
  const warnings: LoopWarning[] = [];
  for (const [object, rewrite] of record.rewrites ?? []) {
    if (!isFight(rewrite) || rewrite.report === "made") continue;
    const { target, namespace, name = "", cluster } = rewrite.action;
    // The report is worth making without the rival's name too.
    const live =
      typeof target === "string" || cluster !== undefined
        ? undefined
        : await client.get(target, { namespace, name }, { metadataOnly: true }).catch(ignore);
    const { paths } = rewrite;
    const rivals = rivalsIn(live?.metadata.managedFields ?? [], { paths, manager });
    // A run that our own write has caused can come before the rival's next write.
    const isEarly = rivals.length === 0 && live !== undefined && rewrite.report === "due";
    rewrite.report = isEarly ? "sought" : "made";
    if (isEarly) continue;
    const cycle = history.cycleThrough(record.key);
    warnings.push({
      reason: "WriteFight",
      message: describeFight({ object, paths, rivals, cycle }),
    });
  }
  return warnings;
}
