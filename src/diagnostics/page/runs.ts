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

export function showRun(note: RunNote, setting: Setting): ShownRun {
  const { id, startedAt, triggers, result, reads = [], liveReads = [], writes = [] } = note;
  const { disclosure, now } = setting;
  const cached = reads.map((read) => ({
    text: inCluster(describeRead(read), read.cluster),
    isMissing: isMissing(read, setting),
  }));
  const all = [...cached, ...liveReads.map((text) => ({ text, isMissing: false }))];
  return {
    id,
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
