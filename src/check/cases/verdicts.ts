// Whether an operator has done what a spec asks, has declined it, or has gone wrong.
import { canonicalJson, valueIn } from "../../base/index.ts";
import { compareQuantities, formatKey, type UnknownObject } from "../../resource/index.ts";
import type { Difference } from "../compare/compare.ts";
import type { Edit } from "../edits/edits.ts";
import type { Failure } from "../operators/operator-under-test.ts";
import type { Stage } from "../runs/play.ts";
import { isReady, isRefusal, isSameSignal, signalsOf } from "../runs/signals.ts";
import { kindAndKey } from "../trial/ledger.ts";
import type { Sample } from "../trial/setup.ts";

const pausing = /pause|suspend|dryRun|managementState|unmanaged|maintenance|frozen|freeze/i;

export function storedIn({ objects }: Stage, { object }: Sample): UnknownObject | undefined {
  return objects.find((each) => kindAndKey(each) === kindAndKey(object));
}

/** The keys that have ended in a `TerminalError` at one stage and not at the others. */
export function newTerminalKeys(stage: Stage, others: readonly Stage[]): string[] {
  return stage.terminalKeys.filter((key) =>
    others.every((each) => !each.terminalKeys.includes(key)),
  );
}

export function isTerminal({ terminalKeys }: Stage, { object }: Sample): boolean {
  return terminalKeys.includes(formatKey(object.metadata));
}

/** The operator's word for why it has not taken a spec. `usual` are stages at which it has taken one. */
function refusalIn(stage: Stage, usual: readonly Stage[]): string | undefined {
  if (newTerminalKeys(stage, usual).length > 0) return "a TerminalError";
  const lasting = stage.objects.flatMap(signalsOf);
  const refusal = stage.signals.find(
    (signal) =>
      isRefusal(signal) &&
      signal.word !== "ReconcileFailed" &&
      (signal.type === "Warning" || lasting.some((each) => isSameSignal(each, signal))) &&
      !usual.some(({ signals }) => signals.some((each) => isSameSignal(each, signal))),
  );
  return refusal && (refusal.word || refusal.type);
}

/** An operator may refuse an edit although it would take the same spec in a new object. It then leaves its children alone. */
export function refusalOfEdit(stage: Stage, usual: readonly Stage[]): string | undefined {
  const hasActed = stage.changes.some(({ place }) => place.madeBy !== "checker");
  const isFailing = stage.failing.some(({ type }) => type !== "expected");
  const isFinal = newTerminalKeys(stage, usual).length > 0;
  return isFinal || (!hasActed && !isFailing) ? refusalIn(stage, usual) : undefined;
}

/** Why a new object with the edited spec does not get all that it asks for, as when it names a Secret that is missing. */
export function reasonUnfulfilled(
  alone: Stage,
  { origin, sample, edit }: { origin: Stage; sample: Sample; edit?: Edit },
): string | undefined {
  const refusal = refusalIn(alone, [origin]);
  if (
    refusal !== undefined &&
    !alone.signals.some((each) => each.type === "Warning" && each.word === refusal)
  )
    return `the operator stopped with ${refusal}`;
  const [failure] = alone.failing;
  if (failure?.type === "invalid")
    return `the server rejected ${failure.fields[0] ?? "a field"} of a child`;
  if (failure !== undefined) {
    const error = /^\s*error: (.{1,120})/m.exec(failure.text)?.[1];
    return `its runs kept failing${error ? ` (${error})` : ""}`;
  }
  const [before, after] = [origin, alone].map((stage) => storedIn(stage, sample));
  if (before && after && isReady(before) && !isReady(after)) return "it never became Ready";

  const [had, has] = [origin, alone].map(({ snapshot }) =>
    snapshot.objects
      .filter((each) => each.madeBy === "operator" && each.content)
      .map(({ name }) => name),
  ) as [string[], string[]];
  const makesLess = has.length < had.length && has.every((name) => had.includes(name));
  const doesNothing = alone.changes.every(({ place }) => place.madeBy === "checker");
  if (doesNothing && pausing.test(edit?.field ?? canonicalJson(sample.object.spec)))
    return "the operator paused";
  const mayBeName = edit?.isMadeUp && typeof valueIn(edit.object, edit.path) === "string";
  return mayBeName && makesLess
    ? "the operator made less, as if something were missing"
    : undefined;
}

/** The failures that no right operator has, whatever the edit's value means. */
export function bugsAmong(failing: readonly Failure[], edit: Edit): Failure[] {
  const name = edit.field.split(".").at(-1)!;
  // Where a field is passed on to a child, it is for the server to validate it.
  const isPassedOn = ({ fields }: Failure): boolean =>
    edit.field.split(".").length > 3 ||
    fields.some((field) => field.split(/[.[]/).slice(1).includes(name));
  return failing.filter(
    (each) =>
      each.type === "mistake" || (each.type === "invalid" && !edit.isMadeUp && !isPassedOn(each)),
  );
}

function claimsIn({ objects }: Stage): Map<string, unknown> {
  return new Map(
    objects.flatMap((object): [string, unknown][] => {
      if (object.kind === "PersistentVolumeClaim") return [[kindAndKey(object), object.spec]];
      const templates = (valueIn(object, ["spec", "volumeClaimTemplates"]) ?? []) as unknown[];
      const list: [string, unknown][] =
        object.kind === "StatefulSet" ? [[kindAndKey(object), templates]] : [];
      return [
        ...list,
        ...templates.map((each, index): [string, unknown] => [
          `${kindAndKey(object)} ${index}`,
          valueIn(each, ["spec"]),
        ]),
      ];
    }),
  );
}

/** What an edit asks of volumes. Kubernetes lets a claim grow, and otherwise not change. */
export function storageChange(from: Stage, to: Stage): "shrinks" | "changes" | undefined {
  const wanted = claimsIn(to);
  const pairs = [...claimsIn(from)]
    .filter(([name]) => wanted.has(name))
    .map(([name, spec]) => [spec, wanted.get(name)]);
  const sizeOf = (spec: unknown): string =>
    (valueIn(spec, ["resources", "requests", "storage"]) as string | undefined) ?? "0";
  if (pairs.some(([a, b]) => compareQuantities(sizeOf(b), sizeOf(a)) < 0)) return "shrinks";
  const plain = (spec: unknown): string => canonicalJson(spec).replace(/"pvc-[\w-]+"/, "");
  return pairs.some(([a, b]) => plain(a) !== plain(b)) ? "changes" : undefined;
}

/** The server chooses a pull policy by the first image, and keeps it when the image changes. */
export function withoutDefaults(found: readonly Difference[], edited: string): Difference[] {
  return found.filter(
    ({ path }) => path.at(-1) !== "imagePullPolicy" || /pullPolicy/i.test(edited),
  );
}
