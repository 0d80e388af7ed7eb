import { isSameData } from "../../base/index.ts";
import { deletionMarkerKind } from "../../children/index.ts";
import { describeTrigger, objectOf, type RunNote, type WriteNote } from "../../controller/index.ts";
import { inventoryPrefix } from "../../resource/index.ts";
import { describeRead } from "../explain.ts";
import { errorOf } from "./errors.ts";
import type { ShownRun, ShownWrite } from "./model.ts";

/** Retries that are all alike are shown as one, so that the run in which the trouble began stays in sight. */
export function showRuns(notes: readonly RunNote[], now: number): ShownRun[] {
  const shown: ShownRun[] = [];
  const gist = ({ result, triggers, error, reads, writes, events }: ShownRun): unknown => [
    result,
    triggers,
    error,
    reads,
    writes,
    events,
  ];
  for (const run of notes.map((note) => showRun(note, now))) {
    const later = shown.at(-1);
    if (later === undefined || !isSameData(gist(later), gist(run))) shown.push(run);
    else shown[shown.length - 1] = { ...later, repeats: [...later.repeats, run.id] };
  }
  return shown;
}

function showRun(note: RunNote, now: number): ShownRun {
  const { id, startedAt, triggers, result, reads = [], liveReads = [], writes = [] } = note;
  const cached = reads.map((read) => ({
    text: describeRead(read),
    isMissing: read.isAbsent ?? false,
  }));
  const all = [...cached, ...liveReads.map((text) => ({ text, isMissing: false }))];
  const shown = writes.filter((write) => !isOfInventory(write));
  return {
    id,
    repeats: [],
    startedAt,
    durationMs: result ? note.durationMs : now - startedAt,
    result: result || "running",
    triggers: triggers.map(describeTrigger),
    error: note.waitsFor ? { text: note.waitsFor } : note.error ? errorOf(note) : undefined,
    reads: [...new Map(all.map((read) => [read.text, read])).values()],
    writes: shown.map(showWrite),
    inventoryWrites: writes.length - shown.length,
    events: note.events ?? [],
  };
}

const isInventoryPath = (path: string): boolean => path.includes(inventoryPrefix);

/** There are several for each new child, and they would bury the run's own. One that the operator may not make matters. */
function isOfInventory({ action, paths, isOfPrimary, outcome, reason }: WriteNote): boolean {
  if (outcome === "failed" || reason === "Forbidden") return false;
  if (isOfPrimary)
    return (
      paths.length > 0 &&
      paths.every((path) => path === "metadata.annotations" || isInventoryPath(path))
    );
  return (
    action.target === deletionMarkerKind && (action.name ?? "").startsWith("keelson-children-")
  );
}

function showWrite(write: WriteNote): ShownWrite {
  const { action, outcome, reason, message, paths, values = [] } = write;
  return {
    object: action.subresource ? `${action.subresource} of ${objectOf(action)}` : objectOf(action),
    verb: action.verb,
    outcome,
    reason,
    message,
    fields: paths.map((path, index) =>
      isInventoryPath(path) ? { path } : { path, ...values[index] },
    ),
  };
}
