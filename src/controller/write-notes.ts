// What became of a run's writes, in a form that is cheap to keep.
import { fitBytes, isRecord, parseJsonPointer } from "../base/index.ts";
import {
  classOf,
  isAboutSecrets,
  isApiError,
  type Action,
  type ApiRequest,
  type JsonPatchOperation,
  type ObservedWrite,
  type WriteOutcome,
} from "../client/index.ts";
import { externalNameOf, type ExternalCall } from "../external/index.ts";
import {
  changedFields,
  maxChangedPaths,
  type FieldChange,
  type KubeObject,
} from "../resource/index.ts";

/** A write that a run has sent. */
export interface WriteNote {
  readonly action: Action;
  paths: readonly string[];
  /** `accepted` is for a request such as an eviction, and for a patch of the user's own, which may have changed nothing. */
  outcome:
    | "pending"
    | "created"
    | "updated"
    | "unchanged"
    | "deleted"
    | "absent"
    | "accepted"
    | "refused"
    | "failed";
  /** The server's reason for a refusal, or the class of an error. */
  reason?: string;
  /** The server's own words for a refusal. Only `keelson dev` keeps them. */
  message?: string;
  /** For each of the paths, as JSON. Only `keelson dev` keeps them, and never a Secret's. */
  values?: readonly { readonly before?: string; readonly after?: string }[];
  /** Keelson's own write of the status or a finalizer, which does not run its key again. */
  readonly isOfPrimary: boolean;
  /** Only of a write that could be part of a fight. It is never shown. */
  readonly bodyDigest?: string | undefined;
}

export interface WriteSetting {
  readonly bodyDigest: string | undefined;
  /** The object under reconciliation, as the run has last seen it, unless that is its metadata alone. */
  readonly primary: KubeObject | undefined;
  readonly keepsValues: boolean;
}

const maxValueLength = 2_000;

/** Gives the note, and what to call when the write has ended. */
export function beginWrite(
  { request, origin }: ObservedWrite,
  { bodyDigest, primary, keepsValues }: WriteSetting,
): { write: WriteNote; end: (outcome: WriteOutcome) => void } {
  const { action } = request;
  const isOfPrimary = origin?.type === "primary";
  const write: WriteNote = { action, paths: [], outcome: "pending", isOfPrimary, bodyDigest };
  const note = (changes: readonly FieldChange[]): void => {
    write.paths = changes.map(({ path }) => path);
    if (keepsValues && !isAboutSecrets({ ...action, isWithoutData: false }))
      write.values = changes.map(valuesOf);
  };
  // The body of an apply has every field, so only its response shows what it has changed.
  const applied = origin?.type === "apply" ? origin.previous : undefined;
  if (origin?.type !== "apply") note(fieldsSetBy(request));
  const previous = isOfPrimary && keepsValues ? primary : applied;
  const end = (outcome: WriteOutcome): void => {
    if (!outcome.isAccepted) {
      if (keepsValues && isApiError(outcome.error)) write.message = outcome.error.message;
      return noteError(write, outcome.error);
    }
    const { code, object } = outcome;
    write.outcome = outcomeOf(action, code);
    if (write.outcome === "updated" && origin?.type === "reconciler") write.outcome = "accepted";
    if (previous === undefined || object === undefined) return;
    if (previous.metadata.resourceVersion === object.metadata.resourceVersion)
      write.outcome = "unchanged";
    note(changedFields(previous, object));
  };
  return { write, end };
}

const externalOutcomes = { create: "created", update: "updated", delete: "deleted" } as const;

export function beginExternalWrite(
  call: ExternalCall & { readonly operation: keyof typeof externalOutcomes },
): { write: WriteNote; end: (error?: unknown) => void } {
  const write: WriteNote = {
    action: { verb: call.operation, target: externalNameOf(call) },
    paths: call.paths.slice(0, maxChangedPaths),
    outcome: "pending",
    isOfPrimary: false,
  };
  const end = (error?: unknown): void => {
    write.outcome = error === undefined ? externalOutcomes[call.operation] : "failed";
    if (error !== undefined) write.reason = classOf(error);
  };
  return { write, end };
}

function outcomeOf({ verb, target, subresource }: Action, code: number): WriteNote["outcome"] {
  if (verb === "delete" || verb === "deletecollection") return "deleted";
  if (verb === "create" && (subresource || typeof target === "string")) return "accepted";
  return code === 201 ? "created" : "updated";
}

function noteError(write: WriteNote, error: unknown): void {
  // Without a response, or after a timeout, the server may have stored the write all the same.
  const isAnswer = isApiError(error) && error.code !== 0 && error.code !== 504;
  write.outcome = isAnswer ? "refused" : "failed";
  write.reason = isApiError(error) ? error.reason : classOf(error);
  if (write.action.verb === "delete" && write.reason === "NotFound") write.outcome = "absent";
}

/** What a patch sets. The stored object is not at hand, so some of it may not be a change. */
function fieldsSetBy({ action, body }: ApiRequest): FieldChange[] {
  if (action.verb !== "patch" && action.verb !== "update") return [];
  if (Array.isArray(body)) {
    return (body as (JsonPatchOperation & { value?: unknown })[])
      .filter(
        (each) =>
          each?.op !== "test" &&
          each?.path !== "/metadata/resourceVersion" &&
          each?.path !== "/status",
      )
      .slice(0, maxChangedPaths)
      .map((each) => ({
        path: fitBytes(parseJsonPointer(String(each?.path)).join("."), 200),
        before: undefined,
        after: each?.value,
      }));
  }
  if (!isRecord(body) || Buffer.isBuffer(body)) return [];
  const { apiVersion, kind, metadata } = body as Partial<KubeObject>;
  return changedFields(
    { apiVersion, kind, metadata: { namespace: metadata?.namespace, name: metadata?.name } },
    { metadata: {}, ...body },
  ).filter(({ path }) => path !== "metadata");
}

function valuesOf({ before, after }: FieldChange): { before?: string; after?: string } {
  return { before: jsonOf(before), after: jsonOf(after) };
}

function jsonOf(value: unknown): string | undefined {
  const json = JSON.stringify(value) as string | undefined;
  return json && json.length > maxValueLength ? `(${json.length} characters)` : json;
}
