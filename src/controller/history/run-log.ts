import { Fifo, fitBytes, isRecord, parseJsonPointer } from "../../base/index.ts";
import type { Action, ApiRequest, JsonPatchOperation } from "../../client/index.ts";
import type { Read } from "../../reads/index.ts";
import {
  appliedPrefix,
  changedPaths,
  formatKey,
  maxChangedPaths,
  type KubeObject,
} from "../../resource/index.ts";
import type { Trigger } from "../context.ts";
import type { KeyRecord } from "../keys/key-record.ts";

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
  result: string;
  /** As the owner's Event has it. */
  error: string | undefined;
  durationMs: number;
}

export const maxNotesPerRun = 50;
export const maxRunsPerKey = 10;

/** Bounds the runs that all of an operator's keys remember together. The oldest are forgotten first. */
export class RunLog {
  /** For the test kit, which shows errors with their text. */
  onFailure: ((run: { controller: string; key: string; error: unknown }) => void) | undefined;
  readonly #capacity: number;
  readonly #holders = new Fifo<KeyRecord>();

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  add(record: KeyRecord, note: RunNote): void {
    const earlier = record.history ?? [];
    record.history = [note].concat(earlier.slice(0, maxRunsPerKey - 1));
    if (earlier.length === maxRunsPerKey) return;

    this.#holders.push(record);
    const oldest = this.#holders.size > this.#capacity ? this.#holders.shift() : undefined;
    if (oldest?.history?.pop() && oldest.history.length === 0) oldest.history = undefined;
  }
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
export function objectOf({ target, namespace, name = "" }: Action): string {
  return typeof target === "string"
    ? target.split("?")[0]!
    : `${target.kind} ${formatKey({ namespace, name })}`;
}

/** A request's guard is called for each of its attempts, and only the first is noted. */
export function noteWrite(
  note: RunNote,
  { request, ...more }: { request: ApiRequest } & Pick<WriteNote, "isOfPrimary" | "bodyDigest">,
): void {
  const { action, query } = request;
  const writes = note.writes ?? [];
  if (
    query?.dryRun ||
    writes.length >= maxNotesPerRun ||
    writes.some((each) => each.action === action)
  )
    return;
  const isChild =
    request.contentType === "application/apply-patch+yaml" &&
    query?.force === true &&
    isMarkedChild(request.body);
  note.writes = writes.concat({ action, paths: isChild ? [] : pathsSetBy(request), ...more });
}

/** `ctx.apply` has the stored child, and notes what has really changed. */
function isMarkedChild(body: unknown): boolean {
  for (const key in (body as KubeObject).metadata?.annotations)
    if (key.startsWith(appliedPrefix)) return true;
  return false;
}
