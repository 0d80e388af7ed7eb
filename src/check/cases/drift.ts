import { toJsonPointer, valueIn, type TreePath } from "../../base/index.ts";
import { valueAt } from "../../children/index.ts";
import { isApiError } from "../../client/index.ts";
import { Pod } from "../../kinds/index.ts";
import {
  controllerOf,
  createdMark,
  ensuredMark,
  formatKey,
  type FieldSet,
  type KubeObject,
  type ManagedFieldsEntry,
} from "../../resource/index.ts";
import { isClaimInUse, ofKind } from "../../testing/index.ts";
import type { Difference } from "../compare/compare.ts";
import { marksOf } from "../compare/snapshot.ts";
import { ignoredFor, ignoresObject, isIgnored } from "../options.ts";
import { seeded, shuffled } from "../random.ts";
import { advice } from "../report/advice.ts";
import { problemOf } from "../report/problem.ts";
import { checkNothingLost } from "../runs/lost-data.ts";
import type { Run } from "../runs/play.ts";
import type { Script } from "../runs/script.ts";
import { isRefusal, signalsOf } from "../runs/signals.ts";
import { autoscaledCount } from "../trial/cluster.ts";
import { deleteNow } from "../trial/garbage.ts";
import { currentOf, kindAndKey, type Tracked } from "../trial/ledger.ts";
import type { Trial } from "../trial/trial.ts";
import type { CaseSetting, CheckCase } from "./case.ts";

export function driftCase(setting: CaseSetting, script: Script): CheckCase {
  const heading = "Its children were edited and deleted, one at a time";
  return {
    id: "drift",
    property: "drift",
    rank: 1.2,
    async run(attempt) {
      const afterwards = (trial: Trial, run: Run): Promise<Difference[]> =>
        drift(setting, trial, run);
      const { result } = await attempt.play(script, { words: heading, afterwards });
      const problem = problemOf(result, { property: "drift", heading, advice: advice.drift });
      const lines = result.map(({ name, text }) => `${name}: ${text}`);
      return { problem: () => problem && { ...problem, lines } };
    },
  };
}

async function drift(
  { seed, baselines }: CaseSetting,
  trial: Trial,
  run: Run,
): Promise<Difference[]> {
  const { ledger } = trial;
  const ignore = ignoredFor(trial.setup.ignored, "drift");
  const found: Difference[] = [];
  const rest = async (): Promise<void> => {
    await trial.rest();
    checkNothingLost(trial, baselines.isRandom);
    trial.beginStep();
  };
  trial.checksInvariants = false;
  trial.beginStep();
  for (const { place, name, isApplied } of childrenOf(trial, run.stages.at(-1)!.terminalKeys)) {
    const child = currentOf(place);
    if (child === undefined || ignoresObject({ kind: child.kind, name }, ignore)) continue;
    const about = { name, kind: child.kind, madeBy: place.madeBy };
    // A value that differs from run to run has no other store than the child, so nothing could put it back.
    const isKnown = (path: TreePath): boolean =>
      !isIgnored(path, ignore) &&
      !baselines.isRandom(name, path) &&
      (path.at(-1) !== "replicas" || autoscaledCount(child, ledger.objects) === undefined);
    const random = seeded(`${seed} ${name}`);
    const edit = isApplied ? await editChild(trial, place, { random, isKnown }) : undefined;
    if (edit) await rest();
    if (edit && !edit.isBack()) {
      const text = `an edit of ${edit.path.join(".")} was not undone`;
      found.push({ ...about, type: "value", path: edit.path, text });
    }
    // A claim stays for as long as a Pod mounts it.
    if (isClaimInUse(child, ofKind(ledger.objects, Pod)) && child.kind === "PersistentVolumeClaim")
      continue;

    const uid = currentOf(place)?.metadata.uid;
    const ofKindBefore = ledger.objects.filter(({ kind }) => kind === child.kind).length;
    await deleteNow(ledger, place);
    await rest();
    const now = currentOf(place);
    // A child whose name is chosen at random may come back under another.
    const isFewer = ledger.objects.filter(({ kind }) => kind === child.kind).length < ofKindBefore;
    if (uid && (now ? now.metadata.uid === uid : isFewer))
      found.push({ ...about, type: "missing", path: [], text: "was deleted, and not made again" });
  }
  return found;
}

/** The children that the operator should keep in place, and whether it should also undo an edit. */
function childrenOf(
  { ledger }: Trial,
  terminalKeys: readonly string[],
): { place: Tracked; name: string; isApplied: boolean }[] {
  // The run of an owner whose spec is refused stops before its children.
  const refused = ledger.alive
    .filter(({ place }) => place.madeBy === "checker")
    .map(({ object }) => object)
    .filter(
      (each) => terminalKeys.includes(formatKey(each.metadata)) || signalsOf(each).some(isRefusal),
    );
  const isOfRefused = ({ metadata }: KubeObject): boolean =>
    refused.some((owner) => JSON.stringify(metadata).includes(owner.metadata.uid));
  return ledger.alive.flatMap(({ place, object }) => {
    const marks = marksOf(object);
    const { generateName, ownerReferences } = object.metadata;
    const isApplied = appliedFields(object).length > 0 && !marks.includes(ensuredMark);
    // What was created once through ctx.client is a child if it has a controller, unless it is meant to end.
    const isLasting =
      controllerOf(ownerReferences) !== undefined &&
      !generateName &&
      object.kind !== "Job" &&
      object.kind !== "Pod";
    const counts =
      place.madeBy === "operator" &&
      place.madeIn === "samples" &&
      !marks.includes(createdMark) &&
      !isOfRefused(object) &&
      (marks.length > 0 || isApplied || isLasting);
    return counts ? [{ place, name: kindAndKey(object, place), isApplied }] : [];
  });
}

function appliedFields({ metadata }: KubeObject): FieldSet[] {
  return ((metadata.managedFields ?? []) as ManagedFieldsEntry[]).flatMap(
    ({ operation, subresource, fieldsV1 }) =>
      operation === "Apply" && !subresource && fieldsV1 ? [fieldsV1] : [],
  );
}

/** The plain values in a field set. The key of a list's item is left out, as another key makes it somebody else's item. */
function leavesOf(
  set: FieldSet,
  value: unknown,
  { path, keys = [] }: { path: TreePath; keys?: readonly string[] },
): { path: TreePath; value: unknown }[] {
  return Object.entries(set).flatMap(([step, inner]) => {
    const member = valueAt(value, step);
    if (
      step === "." ||
      step.startsWith("v:") ||
      member === undefined ||
      keys.includes(step.slice(2))
    )
      return [];
    if (Array.isArray(value))
      return leavesOf(inner, member, {
        path: [...path, value.indexOf(member)],
        keys: Object.keys(JSON.parse(step.slice(2)) as object),
      });
    const here = [...path, step.slice(2)];
    return typeof member === "object"
      ? leavesOf(inner, member, { path: here })
      : [{ path: here, value: member }];
  });
}

/** Edits one applied field, as a person might. Gives its path and a test of whether it is back, unless the server takes no edit. */
async function editChild(
  { ledger }: Trial,
  place: Tracked,
  { random, isKnown }: { random: () => number; isKnown: (path: TreePath) => boolean },
): Promise<{ path: TreePath; isBack: () => boolean } | undefined> {
  const object = currentOf(place)!;
  const leaves = appliedFields(object).flatMap((set) => leavesOf(set, object, { path: [] }));
  // Changing its marks or its labels would make it another's, or hide it from the operator's selectors.
  for (const { path, value } of shuffled(
    leaves.filter(({ path }) => path[0] !== "metadata" && path[0] !== "immutable" && isKnown(path)),
    random,
  ).slice(0, 10)) {
    const text =
      object.kind === "Secret" && path[0] === "data" ? btoa("edited") : `${String(value)}x`;
    const edited =
      typeof value === "string" ? text : typeof value === "number" ? value + 1 : !value;
    try {
      await ledger.write(place, {
        method: "PATCH",
        contentType: "application/json-patch+json",
        query: { fieldManager: "somebody" },
        body: [{ op: "replace", path: toJsonPointer(path), value: edited }],
      });
    } catch (error) {
      if (isApiError(error) && error.code >= 400 && error.code < 500) continue;
      throw error;
    }
    return {
      path,
      isBack: () => valueIn(currentOf(place), path) === value,
    };
  }
  return undefined;
}
