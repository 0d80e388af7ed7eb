import { advice } from "../report/advice.ts";
import { failureProblem, type Problem } from "../report/problem.ts";
import type { Baseline } from "../runs/baselines.ts";
import type { Stage } from "../runs/play.ts";
import type { Step } from "../runs/script.ts";
import { horizonMs } from "../trial/polling.ts";
import { cleanUpProblem } from "./at-work.ts";
import type { CaseSetting, CheckCase } from "./case.ts";
import { pointsOf, writeFaultCases } from "./faults.ts";

const moves = 3;
/** A requeue that is due sooner than this was asked for a time that has passed. */
const atOnceMs = 50;

/** If the operator rests with a requeue far ahead before the deletion, that time comes, a few times over. */
export function timeCases(
  setting: CaseSetting,
  { script, runs }: Baseline,
  suffix: string,
): CheckCase[] {
  const first = script.steps.length - 1;
  const resting = runs[0]!.stages[first - 1]!;
  if (!resting.requeuesInMs.some((dueInMs) => dueInMs > horizonMs)) return [];
  const ordinals = ["first", "second", "third"];
  const timed = {
    ...script,
    steps: script.steps.toSpliced(first, 0, ...Array<Step>(moves).fill({ type: "time" })),
    words: [
      ...script.words.slice(0, first),
      ...ordinals.map(
        (nth) => `${suffix && `${script.words[0]}. `}The time of its ${nth} requeue came`,
      ),
      "The samples were deleted after some requeues",
    ],
  };
  const run: CheckCase["run"] = async (attempt) => {
    const baseline = await attempt.baseline(timed, { isReference: false });
    const played = baseline.runs[0]!;
    const steps = played.stages.map((_, step) => step).slice(first, first + moves);
    const problemIn = (step: number): Problem | undefined => {
      const frame = { property: "settles", heading: timed.words[step]! } as const;
      const stage = played.stages[step]!;
      return (
        failureProblem(stage.failing, frame) ??
        (isSpinning(stage, resting) ? spinning(frame) : undefined)
      );
    };
    const story = { baseline, steps, suffix: `${suffix}/time`, rank: 0.5 };
    return {
      problem: () =>
        steps.map(problemIn).find(Boolean) ??
        cleanUpProblem(setting, played, { heading: timed.words.at(-1)! }),
      conclude: () => writeFaultCases(setting, story, pointsOf(setting, story)),
    };
  };
  return [{ id: `settles${suffix}/time`, property: "settles", rank: 1, explores: true, run }];
}

function isSpinning(stage: Stage, before: Stage): boolean {
  return Math.min(...stage.requeuesInMs) < atOnceMs && Math.min(...before.requeuesInMs) > horizonMs;
}

function spinning({ property, heading }: Pick<Problem, "property" | "heading">): Problem {
  return {
    property,
    heading: `${heading}. Since then each run asks to run again at once, and changes nothing`,
    advice: advice.timeUp,
    lines: [],
    accept: [],
    causes: ["spinning"],
    effects: [],
  };
}
