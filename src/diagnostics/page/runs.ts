import { isSameData } from "../../base/index.ts";
import {
  inCluster,
  objectOf,
  type Controller,
  type RunNote,
  type WriteNote,
} from "../../controller/index.ts";
import type { Read } from "../../reads/index.ts";
import { parseKey } from "../../resource/index.ts";
import { describeRead } from "../explain.ts";
import { errorOf, type Disclosure } from "./disclosure.ts";
import type { ShownRun, ShownWrite } from "./model.ts";

interface Setting {
  readonly controller: Controller;
  readonly key: string;
  readonly now: number;
  readonly disclosure: Disclosure | undefined;
}

/** Retries that are all alike are shown as one, so that the run in which the trouble began stays in sight. */
export function showRuns(notes: readonly RunNote[], setting: Setting): ShownRun[] {
  const shown: ShownRun[] = [];
  const gist = ({ result, triggers, error, reads, writes, events }: ShownRun): unknown => [
    result,
    triggers,
    error,
    reads,
    writes,
    events,
  ];
  for (const run of notes.map((note) => showRun(note, setting))) {
    const later = shown.at(-1);
    if (later === undefined || !isSameData(gist(later), gist(run))) shown.push(run);
    else shown[shown.length - 1] = { ...later, repeats: [...later.repeats, run.id] };
  }
  return shown;
}

function showRun(note: RunNote, setting: Setting): ShownRun {
  const { id, startedAt, triggers, result, reads = [], liveReads = [], writes = [] } = note;
  const { disclosure, now } = setting;
  const cached = reads.map((read) => ({
    text: inCluster(describeRead(read), read.cluster),
    isMissing: isMissing(read, setting),
  }));
  const all = [...cached, ...liveReads.map((text) => ({ text, isMissing: false }))];
  return {
    id,
    repeats: [],
    startedAt,
    durationMs: result ? note.durationMs : now - startedAt,
    result: result || "running",
    triggers: triggers.map(({ type, source }) => (source ? `${type} ${source}` : type)),
    error: note.waitsFor
      ? { text: note.waitsFor }
      : note.error
        ? errorOf(note, disclosure)
        : undefined,
    reads: [...new Map(all.map((read) => [read.text, read])).values()],
    writes: writes.map((write) => showWrite(write, disclosure)),
    events: (note.events ?? []).map((event) => ({
      ...event,
      message: disclosure?.hide(event.message) ?? event.message,
    })),
  };
}

/** Whether the caches that would have the object lack it now. */
function isMissing(read: Read, { controller, key }: Setting): boolean {
  if (!("key" in read) || read.cluster !== undefined) return false;
  const sources = controller.sourcesOf(key).ofKind(read.kind);
  return (
    sources.length > 0 &&
    sources.every(({ view }) => view.isSynced && view.get(parseKey(read.key)) === undefined)
  );
}

function showWrite(write: WriteNote, disclosure: Disclosure | undefined): ShownWrite {
  const { action, outcome, reason, paths, values = [] } = write;
  const shown = (json: string | undefined): string | undefined => json && disclosure?.hide(json);
  return {
    object: action.subresource ? `${action.subresource} of ${objectOf(action)}` : objectOf(action),
    verb: action.verb,
    outcome,
    reason,
    fields: paths.map((path, index) => ({
      path,
      before: shown(values[index]?.before),
      after: shown(values[index]?.after),
    })),
  };
}
