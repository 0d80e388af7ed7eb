// The faults that strike while an edit is carried out.
import { canonicalJson } from "../../base/index.ts";
import { Pod } from "../../kinds/index.ts";
import { ofKind } from "../../testing/index.ts";
import type { Baseline } from "../runs/baselines.ts";
import { containersOf, type Stage } from "../runs/play.ts";
import { deletionAtWorkCases, editAtWorkCases } from "./at-work.ts";
import { isFirst, unlikely, type CaseSetting, type CheckCase } from "./case.ts";
import type { Plan } from "./edit-plan.ts";
import { cutOffCases, pointsOf, staleCases, writeFaultCases } from "./faults.ts";
import { arrivalProblem } from "./history.ts";

export function faultsInEdit(
  setting: CaseSetting,
  { suffix, scripts, rank, edit }: Plan,
  { trip, goesBack }: { trip: Baseline; goesBack: boolean },
): CheckCase[] {
  const story = {
    baseline: trip,
    steps: goesBack ? [1, 2] : [1],
    suffix,
    rank: Math.min(rank + edit.rank, 4),
  };
  const points = pointsOf(setting, story);
  const inStep = (wanted: number): typeof points =>
    pointsOf({ ...setting, planned: new Set() }, { ...story, steps: [wanted] });
  return [
    ...writeFaultCases(setting, story, points),
    ...staleCases(setting, story),
    ...cutOffCases(setting, story),
    ...editAtWorkCases(setting, story, { points: inStep(0), alone: scripts.alone }),
    ...(goesBack
      ? editAtWorkCases(setting, story, { points: inStep(1), alone: scripts.origin })
      : []),
    ...deletionAtWorkCases(
      setting,
      story,
      points.filter(({ step }) => step === 1),
    ),
  ];
}

/** If the edit gives Pods other containers, those may be ones that never become ready. */
export function badPodCases(
  setting: CaseSetting,
  plan: Plan,
  usual: readonly [Stage, Stage],
): CheckCase[] {
  const [before, after] = usual.map(({ objects }) => ofKind(objects, Pod)) as [Pod[], Pod[]];
  const known = before.map(containersOf);
  const failingPods = after.map(containersOf).filter((each) => !known.includes(each));
  const hasReplaced = known.some((each) => !after.map(containersOf).includes(each));
  if (!hasReplaced || failingPods.length === 0 || !setting.baselines.setup.workloads) return [];

  const { roundTrip, origin } = plan.scripts;
  const words = `${roundTrip.words[1]}, the new Pods never became ready, and it was put back`;
  const steps = roundTrip.steps.with(1, { type: "apply", samples: [plan.edited], failingPods });
  const images = (pods: Pod[]): string =>
    canonicalJson([
      ...new Set(pods.flatMap(({ spec }) => spec?.containers.map(({ image }) => image))),
    ]);
  const owners = after
    .filter((pod) => failingPods.includes(containersOf(pod)))
    .map(({ metadata }) => metadata.name.replace(/(-\w{8,10})?-\w+$/, ""));
  const isNew = isFirst(
    setting,
    `bad Pods ${[...new Set(owners)].join()} ${images(before) === images(after)}`,
  );
  const run: CheckCase["run"] = async (attempt) => {
    const baseline = await attempt.baseline(origin);
    const { run: played } = await attempt.play({ ...roundTrip, steps }, { words });
    const back = played.stages[2]!;
    const arrival = { baseline, property: "recovery", words } as const;
    return {
      baselines: [baseline],
      problem: () => (back.refused.length > 0 ? undefined : arrivalProblem(setting, back, arrival)),
    };
  };
  const rank = isNew ? Number(images(before) === images(after)) + 1 : unlikely;
  return [{ id: `recovery${plan.suffix}`, property: "recovery", rank, run }];
}
