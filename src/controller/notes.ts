// What a run has done, in a form that is cheap to keep and has no values.
import { fitBytes, ignore, isRecord, parseJsonPointer } from "../base/index.ts";
import type { Action, ApiRequest, JsonPatchOperation, ObservedWrite } from "../client/index.ts";
import { externalNameOf, type ExternalCall } from "../external/index.ts";
import type { Read } from "../reads/index.ts";
import { changedPaths, formatKey, maxChangedPaths, type KubeObject } from "../resource/index.ts";
import type { Trigger } from "./context.ts";

/** A write that a run has sent. It has paths and never values, which could be a Secret's. */
export interface WriteNote {
  readonly action: Action;
  paths: readonly string[];
  /** Keelson's own write of the status or a finalizer, which does not run its key again. */
  readonly isOfPrimary: boolean;
  /** Only of a write that could be part of a fight. It is never shown. */
  readonly bodyDigest?: string | undefined;
}

/** What is remembered of one run. It is made into text only when somebody asks. */
export interface RunNote {
  readonly startedAt: number;
  readonly triggers: readonly Trigger[];
  reads: Read[] | undefined;
  writes: WriteNote[] | undefined;
  /** Its calls of `get` and `recover` in other systems, in words. */
  externalReads?: string[];
  result: string;
  /** As the owner's Event has it. */
  error: string | undefined;
  durationMs: number;
}

/** Where a controller's runs are remembered. */
export interface RunHistory {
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

export function addExternalCall(note: RunNote, { operation, paths, ...child }: ExternalCall): void {
  const target = externalNameOf(child);
  const { externalReads = [], writes = [] } = note;
  if (operation === "get" || operation === "recover") {
    if (externalReads.length < maxNotesPerRun)
      note.externalReads = externalReads.concat(`${operation} ${target}`);
  } else if (writes.length < maxNotesPerRun) {
    note.writes = writes.concat({
      action: { verb: operation, target },
      paths: paths.slice(0, maxChangedPaths),
      isOfPrimary: false,
    });
  }
}

/** Returns what to call with the object that the write has stored. */
export function addWrite(
  note: RunNote,
  { request, origin, bodyDigest }: ObservedWrite & Pick<WriteNote, "bodyDigest">,
): (stored: KubeObject) => void {
  const earlier = note.writes ?? [];
  if (earlier.length >= maxNotesPerRun) return ignore;
  const write: WriteNote = {
    action: request.action,
    // The body of an apply has every field, so only its response shows what it has changed.
    paths: origin?.type === "apply" ? [] : pathsSetBy(request),
    isOfPrimary: origin?.type === "primary",
    bodyDigest,
  };
  note.writes = earlier.concat(write);
  if (origin?.type !== "apply" || origin.previous === undefined) return ignore;
  return (stored) => {
    write.paths = changedPaths(origin.previous, stored);
  };
}

/** What a patch sets. The stored object is not at hand, so some of it may not be a change. */
function pathsSetBy({ action, body }: ApiRequest): string[] {
  if (action.verb !== "patch" && action.verb !== "update") return [];
  if (Array.isArray(body)) {
    const pointers = (body as JsonPatchOperation[])
      .filter(
        (each) =>
          each?.op !== "test" &&
          each?.path !== "/metadata/resourceVersion" &&
          each?.path !== "/status",
      )
      .slice(0, maxChangedPaths);
    return pointers.map((each) => fitBytes(parseJsonPointer(String(each?.path)).join("."), 200));
  }
  if (!isRecord(body) || Buffer.isBuffer(body)) return [];
  const { apiVersion, kind, metadata } = body as Partial<KubeObject>;
  return changedPaths(
    { apiVersion, kind, metadata: { namespace: metadata?.namespace, name: metadata?.name } },
    { metadata: {}, ...body },
  ).filter((path) => path !== "metadata");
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
