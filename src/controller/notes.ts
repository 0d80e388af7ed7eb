// What a run has done, in a form that is cheap to keep.
import { ignore } from "../base/index.ts";
import type { Action, ObservedWrite, Trace, WriteOutcome } from "../client/index.ts";
import { onRecorded, type EventSubject, type RecordedEvent } from "../events/index.ts";
import { externalNameOf, type ExternalCall } from "../external/index.ts";
import type { Read } from "../reads/index.ts";
import { formatKey, type KubeObject } from "../resource/index.ts";
import type { Trigger } from "./context.ts";
import {
  beginExternalWrite,
  beginWrite,
  type WriteNote,
  type WriteSetting,
} from "./write-notes.ts";

/** What is remembered of one run. It is made into text only when somebody asks. */
export interface RunNote {
  /** As the log has it. */
  readonly id: string;
  readonly startedAt: number;
  readonly triggers: readonly Trigger[];
  reads: Read[] | undefined;
  writes: WriteNote[] | undefined;
  /** In words: what it has read through a client, and its calls of `get` and `recover` in other systems. */
  liveReads?: string[];
  events?: Pick<RecordedEvent, "type" | "reason" | "message">[];
  /** It is empty until the run has ended. */
  result: string;
  /** As the owner's Event has it. */
  error: string | undefined;
  /** The error as the log has it. Only `keelson dev` keeps it. */
  thrown?: unknown;
  /** In Keelson's own words, why the run could not get on with its work. */
  waitsFor?: string | undefined;
  durationMs: number;
}

/** Where a controller's runs are remembered. */
export interface RunHistory {
  /** Under `keelson dev`, notes have the texts of errors and the values that writes have changed. */
  readonly keepsDetails: boolean;
  /** Only the live page shows the Events of a run. */
  readonly keepsEvents: boolean;
  add(key: string, note: RunNote): void;
  /** The error is for the test kit alone, as its text can hold secrets. */
  noteFailure(key: string, error: unknown): void;
  /** Newest first. The oldest may have been forgotten. */
  runsOf(key: string): readonly RunNote[];
  forget(key: string): void;
  /** The writes by which the key causes its own runs, through any of the operator's controllers. */
  cycleThrough(key: string): string | undefined;
}

const maxNotesPerRun = 50;

export function addRead(note: RunNote, read: Read): void {
  note.reads ??= [];
  if (note.reads.length < maxNotesPerRun) note.reads.push(read);
}

/** For a request of the user's own. A write is noted by `addWrite`. */
export function addRequest(note: RunNote, action: Parameters<Trace>[0]): void {
  const { verb, name = "*", subresource } = action;
  if (verb !== "get" && verb !== "list") return;
  const object = objectOf({ ...action, verb, name });
  note.liveReads = withNote(
    note.liveReads,
    `${verb} ${subresource ? `${subresource} of ` : ""}${object}`,
  );
}

/** Returns what to call when the call has ended, with any error. */
export function addExternalCall(note: RunNote, call: ExternalCall): (error?: unknown) => void {
  const { operation } = call;
  if (operation === "get" || operation === "recover") {
    note.liveReads = withNote(note.liveReads, `${operation} ${externalNameOf(call)}`);
    return ignore;
  }
  const { write, end } = beginExternalWrite({ ...call, operation });
  note.writes = withNote(note.writes, write);
  return end;
}

/** Returns what to call when the write has ended. */
export function addWrite(
  note: RunNote,
  { observed, ...setting }: WriteSetting & { readonly observed: ObservedWrite },
): (outcome: WriteOutcome) => void {
  if (note.writes?.length === maxNotesPerRun) return ignore;
  const { write, end } = beginWrite(observed, setting);
  note.writes = withNote(note.writes, write);
  return end;
}

/** The object as the subject of Events that are noted with this run. */
export function subjectIn(
  note: RunNote,
  { object, history }: { object: KubeObject; history: RunHistory },
): EventSubject {
  if (!history.keepsEvents) return object;
  const add = ({ type, reason, message }: RecordedEvent): void => {
    note.events = withNote(note.events, { type, reason, message });
  };
  return Object.assign({ [onRecorded]: add }, object);
}

/** `push` would reserve room for sixteen more, in each run that is remembered. */
function withNote<T>(earlier: T[] = [], added: T): T[] {
  return earlier.length < maxNotesPerRun ? earlier.concat([added]) : earlier;
}

/** As a trigger's `source` has it: `ConfigMap shop/plan`. */
export function objectOf({ target, namespace, name = "", cluster }: Action): string {
  const object =
    typeof target === "string"
      ? target.split("?")[0]!
      : `${target.kind} ${formatKey({ namespace, name })}`;
  return inCluster(object, cluster);
}

export function inCluster(text: string, cluster: string | undefined): string {
  return cluster === undefined ? text : `${text} in ${cluster}`;
}

/** Such as `owned Deployment shop/web`. */
export function describeTrigger({ type, source }: Trigger): string {
  return source ? `${type} ${source}` : type;
}
