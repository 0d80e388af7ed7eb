// A fight: another writer changes an object, that runs our key, and the key writes what it wrote the
// last time. Both sides act on watch events, so without a brake they would go on at full speed.
import { hash } from "node:crypto";
import { quote } from "../../base/index.ts";
import type { Action, ApiRequest } from "../../client/index.ts";
import type { FieldSet, ManagedFieldsEntry } from "../../resource/index.ts";
import type { Trigger } from "../context.ts";
import { objectOf, type RunNote } from "../notes.ts";

/** A key's latest write to an object whose change had run it. */
interface Rewrite {
  readonly action: Action;
  readonly paths: readonly string[];
  readonly bodyDigest: string;
  /** Goes up with each write that equals the one before it, and down with each other. */
  readonly repeats: number;
  /** On the monotonic clock. */
  readonly at: number;
  /** `sought`: its rival was looked for once, and was not found. */
  report: "due" | "sought" | "made";
  /** What the report has said. */
  message?: string | undefined;
}

/** By object, as a trigger's `source` has it. */
export type Rewrites = ReadonlyMap<string, Rewrite>;

export const fightPauseMs = 3_000;
const repeatsOfFight = 8;
/** Writes that lie further apart than this have nothing to do with each other. */
export const seriesGapMs = 10_000;

export function isFight({ repeats }: Rewrite): boolean {
  return repeats >= repeatsOfFight;
}

/** Whether the run has begun so soon after the one before that the two may have to do with each other. */
export function followsSoon(note: RunNote, before: RunNote | undefined): boolean {
  return (
    before !== undefined && note.startedAt - before.startedAt - before.durationMs < seriesGapMs
  );
}

/** Until when a change of the object does not run the key. */
export function pausedUntil(rewrites: Rewrites, object: string | undefined): number {
  const rewrite = rewrites.get(object ?? "");
  return rewrite && isFight(rewrite) ? rewrite.at + fightPauseMs : 0;
}

/** The rewrites that are worth remembering after this run. */
export function afterRun(
  earlier: Rewrites | undefined,
  { writes, now }: { writes: RunNote["writes"]; now: number },
): Rewrites | undefined {
  if (earlier === undefined && !writes?.some(({ bodyDigest }) => bodyDigest)) return undefined;
  const recent = new Map([...(earlier ?? [])].filter(([, { at }]) => now - at < seriesGapMs));
  const next = new Map(recent);
  // Of a run's writes to one object, the last one counts.
  for (const { action, paths, bodyDigest } of writes ?? []) {
    if (bodyDigest === undefined) continue;
    const before = recent.get(objectOf(action));
    const step = before?.bodyDigest === bodyDigest ? 1 : -1;
    // The slack keeps the brake on through a new spec or two.
    const repeats = Math.min(Math.max(0, (before?.repeats ?? 0) + step), repeatsOfFight + 2);
    const { report = "due", message } = before ?? {};
    next.set(objectOf(action), { action, paths, bodyDigest, repeats, at: now, report, message });
  }
  return next.size > 0 ? next : undefined;
}

const volatile = new Set(["resourceVersion", "managedFields", "generation", "lastTransitionTime"]);

/**
 * For a write to an object whose change has caused the run, soon after the run before it: a digest
 * that is equal for writes that differ only in their preconditions and in what the server keeps.
 */
export function rewriteDigest(
  { action, body }: ApiRequest,
  { note, before, primary }: { note: RunNote; before: RunNote | undefined; primary: string },
): string | undefined {
  if (!followsSoon(note, before)) return undefined;
  const isCause = ({ type, source }: Trigger): boolean =>
    (source ?? (type === "modified" && primary)) === objectOf(action);
  if (!note.triggers.some(isCause)) return undefined;
  const text = JSON.stringify([action.verb, body], (name, value: { path?: unknown } | null) =>
    volatile.has(name) || value?.path === "/metadata/resourceVersion" ? undefined : value,
  );
  return hash("sha256", text, "base64");
}

/** What the log and the owner's Event say. It has paths and never values. */
export function describeFight(fight: {
  object: string;
  paths: readonly string[];
  rivals: readonly string[];
  cycle: string | undefined;
}): string {
  const { object, paths, rivals, cycle } = fight;
  const who =
    rivals.length > 0
      ? `The field manager ${rivals.slice(0, 3).map(quote).join(" or ")}`
      : "Another writer";
  const what = paths.length > 0 ? `${paths.slice(0, 3).join(", ")} of ${object}` : object;
  const sentences = [
    `${who} keeps undoing our write to ${what}`,
    `Such a change now runs the reconciler at most every ${fightPauseMs / 1_000} s`,
    "Make one of the two stop writing it",
    // A cycle of one step is this key's own write, which has been named already.
    cycle?.includes("; then ") && `In this operator, ${cycle}`,
  ];
  return sentences.filter(Boolean).join(". ");
}

/** The other managers that own any of the paths, which are in the form of `spec.ports[0].name`. */
export function rivalsIn(
  entries: readonly ManagedFieldsEntry[],
  { paths, manager }: { paths: readonly string[]; manager: string },
): string[] {
  const ours = paths.map((path) => `${path.replace(/\[\d+\]/g, "[]")}.`);
  const overlaps = (theirs: string): boolean =>
    ours.some((path) => contains(path, `${theirs}.`) || contains(`${theirs}.`, path));
  const rivals = entries.filter(
    (entry) => entry.manager !== manager && leavesOf(entry.fieldsV1 ?? {}, "").some(overlaps),
  );
  return [...new Set(rivals.flatMap((entry) => entry.manager ?? []))];
}

function contains(outer: string, inner: string): boolean {
  return inner.replaceAll("[", ".[").startsWith(outer.replaceAll("[", ".["));
}

function leavesOf(set: FieldSet, path: string): string[] {
  const steps = Object.entries(set);
  if (steps.length === 0) return [path.slice(1)];
  return steps.flatMap(([step, inner]) =>
    step === "."
      ? []
      : leavesOf(inner, step.startsWith("f:") ? `${path}.${step.slice(2)}` : `${path}[]`),
  );
}
