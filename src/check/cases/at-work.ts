// Cases in which the user does not wait until the operator has come to rest.
import { sleep, systemClock } from "../../base/index.ts";
import { ignoredFor, ignoresObject } from "../options.ts";
import { advice } from "../report/advice.ts";
import { failureProblem, leftoverProblem, problemOf, type Problem } from "../report/problem.ts";
import type { Attempt } from "../runs/baselines.ts";
import { deleteSamples, type Run } from "../runs/play.ts";
import { lastForms, samplesIn, type Script } from "../runs/script.ts";
import type { Trial } from "../trial/trial.ts";
import { isFirst, unlikely, type CaseSetting, type CheckCase } from "./case.ts";
import { inStory, type Point, type Story } from "./faults.ts";
import { withoutDefaults } from "./verdicts.ts";

/** Long enough for the watch to bring the change while the run is still under way. */
const noticeMs = 15;

/** Plays the script, and acts while the response to one write is held. */
async function playWithAct(
  attempt: Attempt,
  script: Script,
  { point, words, act }: { point: Point; words: string; act: (trial: Trial) => Promise<unknown> },
): Promise<{ run: Run; hasStruck: boolean }> {
  const { run, result } = await attempt.play(script, {
    words,
    playing: (trial) => ({
      mixesSpecs: true,
      faultIn(step, applied) {
        const type = async (): Promise<void> => {
          await applied;
          await act(trial);
          await sleep(noticeMs, { clock: systemClock });
        };
        return step === point.step
          ? { type, action: point.write.action, nth: point.nth }
          : undefined;
      },
    }),
    afterwards: async ({ hasStruck }) => hasStruck,
  });
  return { run, hasStruck: result };
}

/** What a run that ends with a deletion has left, in the cluster or outside it. */
export function cleanUpProblem(
  { baselines }: Pick<CaseSetting, "baselines">,
  run: Run,
  frame: { heading: string; advice?: string },
): Problem | undefined {
  const { snapshot, failing } = run.stages.at(-1)!;
  const ignored = ignoredFor(baselines.setup.ignored, "clean-up");
  const leftovers = run.leftovers.filter((each) => !ignoresObject(each, ignored));
  const outside = baselines.leftOutside(run, snapshot.external);
  return (
    failureProblem(failing, { property: "clean-up", ...frame }) ??
    leftoverProblem(leftovers, { outside, ...frame })
  );
}

export function deletionAtWorkCases(
  setting: CaseSetting,
  story: Story,
  points: readonly Point[],
): CheckCase[] {
  const { script } = story.baseline;
  const during = points.filter(
    ({ step, isLast }) => script.steps[step]!.type === "apply" && !isLast,
  );
  return during.map((point) => {
    const { step, number, write } = point;
    const steps = script.steps.slice(0, step + 1);
    const served = lastForms(samplesIn(steps)).filter(({ isServed }) => isServed);
    const words = `The samples were deleted while it was at work, after write ${number}, which ${write.text}`;
    const heading = inStory(story, { step, words });
    // Without a finalizer, the garbage collector does the same whenever the deletion comes.
    const hasFinalizer = story.baseline.runs[0]!.stages[step]!.objects.some(
      ({ metadata, kind }) => metadata.finalizers && kind !== "PersistentVolumeClaim",
    );
    return {
      id: `clean-up:at-work:${number}${story.suffix}`,
      property: "clean-up",
      rank: story.rank + point.rank + (hasFinalizer ? 2.5 : 5),
      async run(attempt) {
        const act = (trial: Trial): Promise<void> => deleteSamples(trial, served);
        const ending: Script = { ...script, steps: [...steps, { type: "delete" }] };
        const { run } = await playWithAct(attempt, ending, { point, words: heading, act });
        return {
          problem: () => cleanUpProblem(setting, run, { heading, advice: advice.deletedAtWork }),
        };
      },
    };
  });
}

/** The next step of the story comes early. `alone` is the script that has only its spec. */
export function editAtWorkCases(
  setting: CaseSetting,
  story: Story,
  { points, alone }: { points: readonly Point[]; alone: Script },
): CheckCase[] {
  const { script } = story.baseline;
  return points
    .filter(({ isLast }) => !isLast)
    .map((point) => {
      const { step, number, write } = point;
      const edits = samplesIn([script.steps[step + 1]!]);
      const heading = `${script.words[step + 1]} while it was at work, after write ${number}, which ${write.text}`;
      const next = story.baseline.runs[0]!.stages[step + 1]!.changes;
      // An edit that comes early matters most where it undoes or repeats the write.
      const isRelated = next.some(
        ({ place }) => place === write.place && place.madeBy !== "checker",
      );
      const deeds = [...new Set(next.map(({ action, type }) => action + type))].join();
      const isNew = isFirst(
        setting,
        `at work ${step > 0} ${write.action} ${write.type} ${isRelated} ${deeds}`,
      );
      return {
        id: `history:at-work:${number}${story.suffix}`,
        property: "history",
        rank: story.rank + (isRelated ? 2 : 4) + (isNew ? 0 : unlikely),
        async run(attempt) {
          const baseline = await attempt.baseline(alone);
          let isRefused = false;
          const act = async (trial: Trial): Promise<void> => {
            for (const sample of edits) isRefused ||= !(await trial.apply(sample));
          };
          const early = { ...script, steps: script.steps.slice(0, step + 1) };
          const { run, hasStruck } = await playWithAct(attempt, early, {
            point,
            words: heading,
            act,
          });
          const { snapshot, failing, terminalKeys } = run.stages.at(-1)!;
          const isSkipped =
            !hasStruck ||
            isRefused ||
            terminalKeys.length > baseline.runs[0]!.stages[0]!.terminalKeys.length;
          const frame = { property: "history", heading, advice: advice.editedAtWork } as const;
          const problem = (): Problem | undefined => {
            const to = { baseline, step: 0, property: "history", isSameHistory: false } as const;
            const found = withoutDefaults(setting.baselines.compare(snapshot, to), heading);
            return failureProblem(failing, frame) ?? problemOf(found, frame);
          };
          return { baselines: [baseline], problem: () => (isSkipped ? undefined : problem()) };
        },
      };
    });
}
