// Cases with a spec of the checker's own making: by itself, after the sample, and back again.
import { valueIn } from "../../base/index.ts";
import { editsOf, fieldsOf, type Edit } from "../edits/edits.ts";
import { isIgnored } from "../options.ts";
import { seeded, shuffled } from "../random.ts";
import { failureProblem, type Problem } from "../report/problem.ts";
import type { Attempt, Baseline } from "../runs/baselines.ts";
import type { Stage } from "../runs/play.ts";
import { cleanUpProblem } from "./at-work.ts";
import { isFirst, type CaseSetting, type CheckCase, type Outcome } from "./case.ts";
import { badPodCases, faultsInEdit } from "./edit-faults.ts";
import { planOf, type Base, type Plan } from "./edit-plan.ts";
import { arrivalProblem } from "./history.ts";
import { timeCases } from "./time.ts";
import { bugsAmong, reasonUnfulfilled, refusalOfEdit, storageChange } from "./verdicts.ts";

export function editCases(
  setting: CaseSetting,
  base: Base,
  rankOf: (edit: Edit) => number | undefined = () => 0,
): CheckCase[] {
  const { object, schema, isServed, isGenerated } = base.sample;
  const fixed = setting.baselines.setup.ignored.edits ?? [];
  const isFixed = ({ path, field }: Edit): boolean =>
    isIgnored(path, fixed) || fixed.some((each) => each.startsWith(`${field}.`));
  if (isServed && !isGenerated)
    for (const field of fieldsOf(object, schema))
      setting.notes.fields.add(`${object.kind} ${field}`);

  const edits = editsOf(object, schema).filter(
    // What the operator only reads is somebody else's, whose shape it may rely on.
    (edit) => !isFixed(edit) && (isServed || edit.name.endsWith(":change")),
  );
  const order = shuffled([...new Set(edits.map(({ field }) => field))], seeded(setting.seed));
  return edits.flatMap((edit) => {
    const extra = rankOf(edit);
    if (extra === undefined) return [];
    const plan = planOf(base, edit);
    const isNew = isGenerated || isFirst(setting, `edit ${object.kind} ${edit.name}`);
    // An operator with many fields must leave time for the other cases.
    const turn = Math.min(4, Math.floor(order.indexOf(edit.field) / 15));
    return {
      id: `history${plan.suffix}`,
      property: "settles",
      rank: base.rank + edit.rank + extra + turn + (isNew ? 0 : 4),
      causes: [plan.field],
      explores: true,
      run: (attempt) => tryEdit(setting, plan, attempt),
    };
  });
}

const firstStage = ({ runs }: Baseline): Stage => runs[0]!.stages[0]!;

async function tryEdit(setting: CaseSetting, plan: Plan, attempt: Attempt): Promise<Outcome> {
  const { edit, scripts, sample, field } = plan;
  const { notes } = setting;
  const alone = await attempt.baseline(scripts.alone);
  if (firstStage(alone).refused.length > 0) return { problem: () => undefined };
  notes.varied.add(field);
  const frame = { property: "settles", heading: scripts.alone.words[0]! } as const;
  const failure = failureProblem(bugsAmong(firstStage(alone).failing, edit), frame);
  if (failure) return { problem: () => failure };

  const origin = await attempt.baseline(scripts.origin);
  const usual = [firstStage(origin), firstStage(alone)] as const;
  const storage = storageChange(...usual);
  if (storage === "shrinks") {
    notes.effective.add(field);
    return { problem: () => undefined };
  }
  // The way back would ask for smaller volumes.
  const isOneWay = storageChange(usual[1], usual[0]) === "shrinks";
  const steps = scripts.roundTrip.steps.slice(0, isOneWay ? 2 : 3);
  const trip = await attempt.baseline({ ...scripts.roundTrip, steps }, { isReference: false });
  const [, there, back] = trip.runs[0]!.stages as [Stage, Stage, Stage?];

  const unfulfilled = reasonUnfulfilled(usual[1], { origin: usual[0], sample, edit });
  const isVolumeFixed = storage && there.failing.some(({ type }) => type === "invalid");
  const refusal = isVolumeFixed
    ? "Kubernetes refused that change of a volume, and the runs kept failing. A rule in the schema could refuse the edit"
    : refusalOfEdit(there, usual)?.replace(/^/, "the operator refused the edit, with ");
  const isTaken = there.refused.length === 0 && (unfulfilled ?? refusal) === undefined;
  const goesBack = back?.refused.length === 0 && !(isTaken && refusalOfEdit(back, usual));

  const [, forth, home] = scripts.roundTrip.words as [string, string, string];
  const problemThere = (): Problem | undefined =>
    there.refused.length > 0 ||
    refusal !== undefined ||
    there.terminalKeys.length > usual[0].terminalKeys.length
      ? undefined
      : arrivalProblem(setting, there, {
          baseline: alone,
          property: "history",
          words: forth,
          isPartial: !isTaken,
        });
  const problemBack = (): Problem | undefined =>
    goesBack && there.refused.length === 0
      ? arrivalProblem(setting, back, {
          baseline: origin,
          property: isTaken ? "history" : "recovery",
          words: home,
        })
      : undefined;
  const deletion = (): Problem | undefined => deletionProblem(setting, plan, { origin, alone });
  return {
    get baselines() {
      return problemThere() ? [alone] : problemBack() ? [origin] : [];
    },
    problem: () => problemThere() ?? problemBack() ?? (unfulfilled ? undefined : deletion()),
    conclude() {
      const why = unfulfilled ?? (there.refused.length > 0 ? undefined : refusal);
      // That empty text leads nowhere is no news.
      if (why !== undefined && valueIn(edit.object, edit.path) !== "")
        notes.addUnfinished(field, why);
      noteEffect(setting, plan, { origin, alone, there });
      if (!isTaken) return [];
      return [
        ...faultsInEdit(setting, plan, { trip, goesBack }),
        ...(goesBack ? badPodCases(setting, plan, usual) : []),
        ...(usual[0].requeuesInMs.length === 0 ? timeCases(setting, alone, plan.suffix) : []),
        ...casesWithin(setting, plan, usual),
      ];
    },
  };
}

/** An edit that makes nothing new and keeps something at the deletion, as a retention policy does, has done its job. */
function deletionProblem(
  setting: CaseSetting,
  { scripts, field }: Plan,
  { origin, alone }: Record<"origin" | "alone", Baseline>,
): Problem | undefined {
  const run = alone.runs[0]!;
  const heading = scripts.alone.words[1]!;
  const problem = cleanUpProblem(setting, run, { heading });
  const isMistake = run.stages.at(-1)!.failing.some(({ type }) => type === "mistake");
  const made = setting.baselines
    .compare(firstStage(alone).snapshot, {
      baseline: origin,
      step: 0,
      property: "clean-up",
      isSameHistory: false,
    })
    .filter(({ type, kind }) => type === "extra" || kind === "");
  const isOfEdit = made.some(({ name }) => problem?.causes.includes(name));
  const isRetention =
    /retain|retention|keep|preserve|protect|orphan|(deletion|reclaim|termination)Policy/i.test(
      field,
    );
  if (problem === undefined || isMistake || (isOfEdit && !isRetention)) return problem;
  setting.notes.addUnfinished(field, "something stayed when the object was deleted");
  return undefined;
}

function noteEffect(
  { baselines, notes }: CaseSetting,
  { edit, field, sample }: Plan,
  { origin, alone, there }: Record<"origin" | "alone", Baseline> & { there: Stage },
): void {
  const hasEffect = alone.runs[0]!.stages.some(
    ({ snapshot, failing, terminalKeys }, step) =>
      failing.length + terminalKeys.length > 0 ||
      baselines
        .compare(snapshot, { baseline: origin, step, property: "settles", isSameHistory: true })
        .some(({ madeBy, path }) => madeBy !== "checker" || path[0] !== edit.path[0]),
  );
  const [before, after] = [origin, alone].map((each) =>
    Math.max(0, ...firstStage(each).requeuesInMs),
  );
  if (hasEffect || Math.abs(before! - after!) > 900) notes.effective.add(field);
  else if (sample.isServed && edit.type !== "remove" && edit.rank < 5) notes.inert.add(field);

  const outdated = there.snapshot.objects
    .flatMap((each) => each.outdated)
    .find((each) => each.isInEnvironment);
  if (outdated) {
    const text = `After an edit of ${edit.field}, the ${outdated.name} changed, but the Pods that have it in their environment were not restarted`;
    notes.add(text, `outdated ${outdated.name}`);
  }
}

/**
 * An edit that switches something on brings its own fields, and wakes those that did nothing before. And
 * one that takes a count past 9 is followed by a step down, where an order by name goes wrong.
 */
function casesWithin(
  setting: CaseSetting,
  plan: Plan,
  usual: readonly [Stage, Stage],
): CheckCase[] {
  const { edit, edited, sample, world, suffix } = plan;
  const [had, has] = usual.map(({ snapshot }) => snapshot.objects.map(({ name }) => name)) as [
    string[],
    string[],
  ];
  const makesMore = has.length > had.length || has.some((name) => !had.includes(name));
  const verb = edit.name.split(":").at(-1)!;
  const own = edit.path.join(".");
  const parent = edit.path.slice(0, -1).join(".");
  const rankOf = ({ name, path, field }: Edit): number | undefined => {
    const at = `${path.join(".")}.`;
    if (verb === "many")
      return makesMore && name === edit.name.replace(/many$/, "less") ? -3 : undefined;
    if (at.startsWith(`${own}.`))
      return verb === "add" && !name.endsWith(`${own}:drop`) ? (makesMore ? 0 : 2) : undefined;
    if (!makesMore || !edit.isSwitch) return undefined;
    const isSibling = edit.path.length > 2 && at.startsWith(`${parent}.`);
    return isSibling || setting.notes.isInert(`${sample.object.kind} ${field}`) ? 0 : 3;
  };
  const base = {
    ...plan,
    world: world.map((each) => (each === sample ? edited : each)),
    sample: edited,
    prefix: `${suffix}/`,
    words: `${plan.words}${edit.words}, and then `,
    rank: plan.rank + edit.rank + 0.5,
  };
  return sample.isGenerated ? [] : editCases(setting, base, rankOf);
}
