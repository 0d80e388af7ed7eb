// The cases that need no more than the samples.
import { parseFieldPath } from "../../resource/index.ts";
import { differences, type Difference } from "../compare/compare.ts";
import { areIgnored, ignoredFor, ignoresObject, withoutIndexes } from "../options.ts";
import { advice } from "../report/advice.ts";
import { failureProblem, problemOf, type Problem } from "../report/problem.ts";
import { deleteSamples, whileHeldBack, type Run, type Stage } from "../runs/play.ts";
import { lastForms, samplesIn, scriptOf, type Script } from "../runs/script.ts";
import { currentOf, kindAndKey } from "../trial/ledger.ts";
import { pluralOf, type Sample } from "../trial/setup.ts";
import type { Trial } from "../trial/trial.ts";
import { deletionAtWorkCases, editAtWorkCases } from "./at-work.ts";
import type { CaseSetting, CheckCase } from "./case.ts";
import { driftCase } from "./drift.ts";
import { editCases } from "./edits.ts";
import { cutOffCases, pointsOf, staleCases, writeFaultCases } from "./faults.ts";
import { arrivalProblem } from "./history.ts";
import { timeCases } from "./time.ts";
import {
  isTerminal,
  newTerminalKeys,
  reasonUnfulfilled,
  refusalOfEdit,
  storageChange,
} from "./verdicts.ts";

export function firstCases(setting: CaseSetting): CheckCase[] {
  const { reference } = setting;
  const steps = reference.script.steps.map((_, step) => step);
  const story = { baseline: reference, steps, suffix: "", rank: 0 };
  const points = pointsOf(setting, story);
  return [
    restartCase(setting),
    ...historyCases(setting),
    ...recreateCases(setting),
    ...writeFaultCases(setting, story, points),
    ...cutOffCases(setting, story),
    ...timeCases(setting, reference, ""),
    ...ownEditCases(setting),
    driftCase(setting, withoutDeletion(reference.script)),
    ...unseenCases(setting),
    ...staleCases(setting, { ...story, steps: steps.slice(0, -1), rank: 1 }),
    ...deletionAtWorkCases(setting, story, points),
  ];
}

function withoutDeletion(script: Script): Script {
  return { ...script, steps: script.steps.slice(0, -1) };
}

/** After each stage, the last form of each sample. It ends before the first edit that the operator refuses for good. */
function worldsOf({ reference: { script, runs } }: CaseSetting): Sample[][] {
  const stages = runs[0]!.stages.slice(0, -1);
  const refused = stages.flatMap((stage) => stage.refused);
  const end = stages.findIndex(
    (stage, step) => step > 0 && newTerminalKeys(stage, [stages[step - 1]!]).length > 0,
  );
  return stages
    .slice(0, end < 0 ? undefined : end)
    .map((_, step) =>
      lastForms(
        samplesIn(script.steps.slice(0, step + 1)).filter((each) => !refused.includes(each)),
      ),
    );
}

function ownEditCases(setting: CaseSetting): CheckCase[] {
  const { samples, reference } = setting;
  return worldsOf(setting).flatMap((all, step) =>
    samplesIn([reference.script.steps[step]!])
      .filter((sample) => all.includes(sample) && !sample.mustPrecede)
      .filter((sample) => !isTerminal(reference.runs[0]!.stages[step]!, sample))
      .flatMap((sample) => {
        const { object, isServed } = sample;
        // Others of its kind would only make each case longer, unless it names them.
        const isNeeded = (other: Sample): boolean =>
          other === sample ||
          !isServed ||
          other.object.kind !== object.kind ||
          JSON.stringify(object.spec ?? {}).includes(`"${other.object.metadata.name}"`);
        const number = samples.indexOf(sample) + 1;
        const isOnly = samples.length === 1;
        return editCases(setting, {
          world: all.filter(isNeeded),
          sample,
          original: sample,
          prefix: isOnly ? "/" : `/${number}:`,
          words: isOnly ? "" : `In sample ${number}, ${kindAndKey(object)}, `,
          rank: isServed ? 1 : 2,
        });
      }),
  );
}

function restartCase({ reference, baselines }: CaseSetting): CheckCase {
  const words = "A fresh process was started when all was at rest";
  const ignore = ignoredFor(baselines.setup.ignored, "restart");
  const afterwards = async (trial: Trial, run: Run): Promise<Problem | undefined> => {
    trial.beginStep();
    await trial.start();
    const { failing } = await trial.rest();
    const changes = trial.changesOfStep.filter(
      ({ paths, object, place }) =>
        !areIgnored(paths, ignore) &&
        !ignoresObject({ kind: object.kind, name: kindAndKey(object, place) }, ignore),
    );
    const written = changes.flatMap(({ place, object, paths, text }) =>
      (paths.length > 0 ? paths : [""]).map((path): Difference => ({
        name: kindAndKey(object, place),
        kind: object.kind,
        madeBy: place.madeBy,
        type: "past",
        path: /^[\w.[\]-]+$/.test(path) ? parseFieldPath(withoutIndexes(path)) : [],
        text,
      })),
    );
    const [before, after] = [run.stages.at(-1)!.snapshot, await trial.snapshot()].map((each) => ({
      ...each,
      objects: [],
    }));
    const outside = differences([before!], after!, { ignore, isSameHistory: true });
    const frame = { property: "restart", heading: words, advice: advice.restart } as const;
    const problem = problemOf([...written, ...outside], frame);
    const lines = [
      ...changes.map(({ text }) => `It ${text}`),
      ...(problemOf(outside, frame)?.lines ?? []),
    ];
    return failureProblem(failing, frame) ?? (problem && { ...problem, lines });
  };
  return {
    id: "restart",
    property: "restart",
    rank: 0,
    async run(attempt) {
      const { result } = await attempt.play(withoutDeletion(reference.script), {
        words,
        afterwards,
      });
      return { problem: () => result };
    },
  };
}

/** One for each stage of the user's own edits. */
function historyCases(setting: CaseSetting): CheckCase[] {
  const { reference } = setting;
  const worlds = worldsOf(setting);
  return worlds.slice(1).map((world, before) => ({
    id: `history:edit:${before + 1}`,
    property: "history",
    rank: 0,
    async run(attempt) {
      const baseline = await attempt.baseline(scriptOf(world));
      const alone = baseline.runs[0]!.stages[0]!;
      const [origin, there] = reference.runs[0]!.stages.slice(before) as [Stage, Stage];
      const edited = samplesIn([reference.script.steps[before + 1]!]);
      const isPartial = edited.some((sample) => reasonUnfulfilled(alone, { origin, sample }));
      const isRefused =
        refusalOfEdit(there, [origin, alone]) ?? storageChange(origin, alone) === "shrinks";
      const arrival = {
        baseline,
        property: "history",
        words: "The samples were edited",
        isPartial,
      } as const;
      const story = { baseline: reference, steps: [before], suffix: "", rank: 0 };
      const points = pointsOf({ ...setting, planned: new Set() }, story);
      return {
        baselines: [baseline],
        problem: () => (isRefused ? undefined : arrivalProblem(setting, there, arrival)),
        conclude: () =>
          isRefused || isPartial
            ? []
            : editAtWorkCases(setting, story, { points, alone: baseline.script }),
      };
    },
  }));
}

function recreateCases(setting: CaseSetting): CheckCase[] {
  const world = worldsOf(setting).at(-1)!;
  const served = world.filter(({ isServed }) => isServed);
  const words = "The samples were deleted and created again";
  const frame = { property: "history", heading: words, advice: advice.recreated } as const;
  const afterwards = async (trial: Trial): Promise<Pick<Stage, "snapshot" | "failing">> => {
    trial.beginStep();
    await deleteSamples(trial, served);
    await trial.rest();
    trial.beginStep();
    trial.ledger.part = "samples";
    for (const sample of served) await trial.apply(sample);
    return { ...(await trial.rest()), snapshot: await trial.snapshot() };
  };
  const run: CheckCase["run"] = async (attempt) => {
    const baseline = await attempt.baseline(scriptOf(world));
    const { result } = await attempt.play(withoutDeletion(baseline.script), { words, afterwards });
    const to = { baseline, step: 0, property: "history", isSameHistory: false } as const;
    return {
      baselines: [baseline],
      problem: () =>
        failureProblem(result.failing, frame) ??
        problemOf(setting.baselines.compare(result.snapshot, to), frame),
    };
  };
  return [{ id: "history:recreate", property: "history", rank: 0.5, run }];
}

/** While the watch of the samples' own kind is silent, all their edits are made, or they are replaced. */
function unseenCases(setting: CaseSetting): CheckCase[] {
  const { reference, baselines } = setting;
  const worlds = worldsOf(setting);
  const { watched, stages } = reference.runs[0]!;
  const served = worlds.at(-1)!.filter(({ isServed }) => isServed);
  const isAllTaken =
    worlds.length === stages.length - 1 &&
    stages
      .slice(1, -1)
      .every((stage, step) => !stage.refused.length && !refusalOfEdit(stage, [stages[step]!]));
  const resources = watched.filter((resource) =>
    served.some((each) => pluralOf(each) === resource),
  );

  return (isAllTaken ? resources : []).map((resource) => {
    const words = `The changes of ${resource} were folded together by a relist`;
    const heldBack = { resource, relists: true };
    const afterwards = async (trial: Trial): Promise<Stage["snapshot"][]> => {
      const applyAll = async (list: readonly Sample[]): Promise<void> => {
        for (const sample of list) await trial.apply(sample);
      };
      trial.beginStep();
      await whileHeldBack(trial, heldBack, () =>
        applyAll(samplesIn(reference.script.steps.slice(1))),
      );
      const edited = await trial.snapshot();
      // An object without a finalizer can be replaced unseen.
      const free = served.filter(
        (each) =>
          pluralOf(each) === resource &&
          !currentOf(trial.ledger.places.get(each.id)!)?.metadata.finalizers,
      );
      trial.beginStep();
      await whileHeldBack(trial, heldBack, async () => {
        await deleteSamples(trial, free);
        trial.ledger.part = "samples";
        await applyAll(free);
      });
      return [edited, await trial.snapshot()];
    };
    const run: CheckCase["run"] = async (attempt) => {
      const first = { ...reference.script, steps: reference.script.steps.slice(0, 1) };
      const { result } = await attempt.play(first, { words, afterwards });
      const baseline = await attempt.baseline(scriptOf(worlds.at(-1)!));
      const how = { property: "stale-read", isSameHistory: false } as const;
      const frame = { property: "stale-read", heading: words, advice: advice.stale } as const;
      return {
        baselines: [...new Set([reference, baseline])],
        problem: () =>
          problemOf(
            baselines.compare(result[0]!, { ...how, baseline: reference, step: stages.length - 2 }),
            frame,
          ) ??
          (differsFromBoth(result[1]!)
            ? problemOf(baselines.compare(result[1]!, { ...how, baseline, step: 0 }), frame)
            : undefined),
      };
      function differsFromBoth(snapshot: Stage["snapshot"]): boolean {
        return (
          baselines.compare(snapshot, { ...how, baseline: reference, step: stages.length - 2 })
            .length > 0
        );
      }
    };
    return { id: `stale-read:folded:${resource}:all`, property: "stale-read", rank: 2, run };
  });
}
