import { Fifo, fitBytes, isRecord, isSameData, parseJsonPointer } from "../../base/index.ts";
import type { Action, ApiRequest, JsonPatchOperation } from "../../client/index.ts";
import { appliedPrefix, formatKey, type KubeObject } from "../../resource/index.ts";
import type { Trigger } from "../context.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { Read } from "../keys/tracker.ts";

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

const maxPaths = 10;

/** The paths in which two values differ, as `spec.ports[0].name`. */
export function changedPaths(before: unknown, after: unknown): string[] {
  const paths: string[] = [];
  const visit = (old: unknown, now: unknown, path: string, depth: number): void => {
    if (
      old === now ||
      paths.length >= maxPaths ||
      /^metadata\.(resourceVersion|managedFields|generation)$/.test(path) ||
      path.includes(appliedPrefix)
    )
      return;
    if (
      depth < 20 &&
      isRecord(now) &&
      (isRecord(old) || (old === undefined && Object.keys(now).length > 0))
    ) {
      for (const name of Object.keys({ ...old, ...now }))
        visit(old?.[name], now[name], path ? `${path}.${name}` : name, depth + 1);
    } else if (
      depth < 20 &&
      Array.isArray(old) &&
      Array.isArray(now) &&
      old.length === now.length
    ) {
      for (const [index, item] of now.entries())
        visit(old[index], item, `${path}[${index}]`, depth + 1);
    } else if (!isSameData(old, now)) paths.push(fitBytes(path, 200));
  };
  visit(before, after, "", 0);
  return paths;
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
      .slice(0, maxPaths);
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
