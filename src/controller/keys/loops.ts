import { ignore, type Clock } from "../../base/index.ts";
import type { ApiClient } from "../../client/index.ts";
import { afterRun, describeFight, followsSoon, isFight, rivalsIn, seriesGapMs } from "./fights.ts";
import type { KeyRecord } from "./key-record.ts";
import type { RunHistory, RunNote } from "../notes.ts";

/** A cycle is looked for after this many runs in a row that a change caused and that wrote something. */
const suspectAfterRuns = 20;
const changes: readonly string[] = ["added", "modified", "owned", "read", "watched"];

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
  const keepsWriting = note.writes !== undefined && followsSoon(note, history.runsOf(key)[0]);
  const isByChange = note.triggers.every(({ type }) => changes.includes(type));
  record.suspectRuns = keepsWriting && isByChange ? record.suspectRuns + 1 : 0;
  if (!keepsWriting) record.cycle = undefined;
  history.add(key, note);
  record.rewrites = afterRun(record.rewrites, { writes: note.writes, now: clock.now() });
  const isSuspect = record.suspectRuns > 0 && record.suspectRuns % suspectAfterRuns === 0;
  if (isSuspect) record.cycle ??= history.cycleThrough(key);
  if (record.cycle === undefined || record.hasReportedLoop) return undefined;
  return { reason: "ReconcileLoop", message: describeLoop(record.cycle) };
}

function describeLoop(cycle: string): string {
  return `This object keeps running itself: ${cycle}. Write a value that stays the same from run to run, or find who changes it back`;
}

/** The warning about the loop or the fight that the key is in now, if it is in one. */
export function presentLoop(
  { key, cycle, rewrites, run }: KeyRecord,
  { history, clock }: Pick<Options, "history" | "clock">,
): string | undefined {
  for (const rewrite of rewrites?.values() ?? []) {
    if (rewrite.message && isFight(rewrite) && clock.now() - rewrite.at < seriesGapMs)
      return rewrite.message;
  }
  const [last] = cycle === undefined ? [] : history.runsOf(key);
  if (cycle === undefined || last === undefined) return undefined;
  const quietMs = (run?.note?.startedAt ?? clock.wallTime()) - last.startedAt - last.durationMs;
  return quietMs < seriesGapMs ? describeLoop(cycle) : undefined;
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
    rewrite.message = describeFight({ object, paths, rivals, cycle });
    warnings.push({ reason: "WriteFight", message: rewrite.message });
  }
  return warnings;
}
