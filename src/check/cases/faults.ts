// Cases that repeat a script with one fault, and compare each step with the run that had none.
import { externalName } from "../compare/compare.ts";
import type { Property } from "../options.ts";
import { seeded, shuffled } from "../random.ts";
import { advice, adviceOnCrash } from "../report/advice.ts";
import { failureProblem, problemOf, type Problem } from "../report/problem.ts";
import type { Baseline } from "../runs/baselines.ts";
import type { Playing, Run } from "../runs/play.ts";
import type { Script } from "../runs/script.ts";
import type { OperatorWrite } from "../trial/ledger.ts";
import type { WriteFault } from "../trial/striker.ts";
import { isFirst, unlikely, type CaseSetting, type CheckCase } from "./case.ts";

/** A baseline, and the steps of it that get faults. */
export interface Story {
  readonly baseline: Baseline;
  readonly steps: readonly number[];
  /** The end of its cases' ids. It is empty for the samples themselves. */
  readonly suffix: string;
  /** Added to the rank of its cases. */
  readonly rank: number;
}

/** One of the operator's writes in a story. */
export interface Point {
  readonly step: number;
  /** Counted from 1, through all the steps. */
  readonly number: number;
  readonly write: OperatorWrite;
  /** Among the step's changes with the same action. */
  readonly nth: number;
  /** What to add to a case's rank: much if a fault here is much like an earlier one. */
  readonly rank: number;
  readonly isLast: boolean;
}

function isStatusOfSample({ place, action }: OperatorWrite): boolean {
  return place.madeBy === "checker" && action.endsWith("/status");
}

export function pointsOf(setting: CaseSetting, { baseline, steps }: Story): Point[] {
  const points: Point[] = [];
  let number = 0;
  for (const [step, { changes }] of baseline.runs[0]!.stages.entries()) {
    const shapes = changes.map(({ action, type, paths }, index) => {
      const fields = paths.filter((path) => !/conditions|observedGeneration/.test(path));
      const tops = isStatusOfSample(changes[index]!)
        ? fields.map((path) => path.split(/[.[]/)[1])
        : [];
      return `${action} ${type} ${[...new Set(tops)].join()}`;
    });
    const named = changes.map(
      ({ object: { metadata }, place }, index) =>
        `${shapes[index]} ${place.madeBy === "operator" ? (metadata.generateName ?? metadata.name) : ""}`,
    );
    for (const [index, write] of changes.entries()) {
      number += 1;
      if (!steps.includes(step)) continue;
      const around = (all: string[]): string =>
        [all[index - 1], all[index], all[index + 1]].join("|");
      const isNewShape = isFirst(setting, `shape ${around(shapes)}`);
      const isNewName = isFirst(setting, `names ${around(named)}`);
      const isProgress = changes.slice(Math.max(0, index - 1), index + 2).every(isStatusOfSample);
      const rank = (isNewShape ? 0 : isNewName ? 2 : unlikely) + (isProgress && index > 0 ? 3 : 0);
      const nth = changes.slice(0, index).filter(({ action }) => action === write.action).length;
      points.push({ step, number, write, nth, rank, isLast: index === changes.length - 1 });
    }
  }
  // An operator with many writes must leave time for the other cases.
  return shuffled(points, seeded(setting.seed))
    .map((point, index) => ({ ...point, rank: point.rank + Math.floor(index / 12) }))
    .toSorted((a, b) => a.number - b.number);
}

/** A later step may show the damage, but only the samples' own are worth the time. */
function scriptThrough({ baseline: { script }, suffix }: Story, step: number): Script {
  return suffix === "" ? script : { ...script, steps: script.steps.slice(0, step + 1) };
}

/** Such as `After spec.size was set to 2, it was killed`. */
export function inStory(
  { baseline, suffix }: Story,
  { step, words }: { step: number; words: string },
): string {
  if (suffix === "") return words;
  return `${baseline.script.words[step]}. ${words}`;
}

/** The first step that differs, since a later edit may hide the damage. */
function firstProblem(
  { baselines }: CaseSetting,
  run: Run,
  frame: { baseline: Baseline; property: Property; heading: string; advice: string },
): Problem | undefined {
  const { baseline, property } = frame;
  for (const [step, { snapshot, failing }] of run.stages.entries()) {
    const usual = baseline.runs[0]!.stages[step]!;
    const found = baselines.compare(snapshot, { baseline, step, property, isSameHistory: true });
    const isLeak =
      property !== "stale-read" && found[0]?.name === externalName && isMore(found[0].text);
    const problem =
      failureProblem(usual.failing.length > 0 ? [] : failing, frame) ??
      problemOf(found, {
        property,
        heading: frame.heading,
        advice: isLeak
          ? advice.madeTwice
          : property === "crash"
            ? adviceOnCrash(found)
            : frame.advice,
      });
    if (problem) return problem;
  }
  return undefined;
}

function isMore(text: string): boolean {
  const [, expected, found] = /^expected (\d+)\D+found (\d+)$/.exec(text) ?? [];
  return Number(found) > Number(expected) || /^expected (nothing|\[)/.test(text);
}

function faultCase(
  setting: CaseSetting,
  story: Story,
  plan: Pick<CheckCase, "id" | "property" | "rank" | "causes"> & {
    step: number;
    words: string;
    advice: string;
    playing: Partial<Playing>;
  },
): CheckCase {
  const { baseline, suffix } = story;
  const heading = inStory(story, plan);
  return {
    ...plan,
    id: plan.id + suffix,
    rank: plan.rank + story.rank,
    async run(attempt) {
      // Which random values must agree with each other shows only in two runs.
      const current = await attempt.baseline(baseline.script);
      if (current.runs.length === 1 && setting.baselines.hasNoise) await attempt.runAgain(current);
      const script = scriptThrough(story, plan.step);
      const { run } = await attempt.play(script, { words: heading, playing: () => plan.playing });
      const frame = { baseline: current, property: plan.property, heading, advice: plan.advice };
      return { baselines: [current], problem: () => firstProblem(setting, run, frame) };
    },
  };
}

export function writeFaultCases(
  setting: CaseSetting,
  story: Story,
  points: readonly Point[],
): CheckCase[] {
  // A crash just before a write differs from one after the last only by what lies in other systems.
  return points.flatMap(({ step, number, write, nth, rank, isLast }) => {
    const hasOutside = write.isExternal || setting.baselines.setup.external !== undefined;
    const after = `write ${number}, which ${write.text}`;
    const before = `write ${number}, which would have ${write.text}`;
    const killed = "The operator was killed, and started afresh,";
    const plans = [
      { type: "crash", id: "crash", rank: isLast ? 5 : 1, words: `${killed} after ${after}` },
      {
        type: "failed-write",
        id: "failed-write",
        rank: hasOutside ? 1.5 : 2.5,
        words: `The ${write.isExternal ? "other system" : "server"} failed ${before}`,
      },
      {
        type: "lost-reply",
        id: "lost-reply",
        rank: write.isExternal ? 1 : write.type === "changed" ? 4.5 : 3,
        words: `The response was lost after ${after}`,
      },
      {
        type: "crash-before",
        id: "crash:before",
        rank: hasOutside ? 2.5 : 6,
        words: `${killed} just before ${before}`,
      },
    ] as const;
    return plans.map(({ type, id, words, ...plan }) => {
      const property = type === "crash-before" ? "crash" : type;
      const comesFirst = type === "crash-before" || type === "failed-write";
      const fault: WriteFault = {
        type,
        action: write.action,
        nth: comesFirst ? write.attempt : nth,
      };
      return faultCase(setting, story, {
        id: `${id}:${number}`,
        property,
        rank: plan.rank + rank,
        causes: [`write ${number}${story.suffix}`],
        step,
        words,
        advice: advice[property],
        playing: { faultIn: (index) => (index === step ? fault : undefined) },
      });
    });
  });
}

/** In the samples, each watch is held back. In an edit, those that the edit sets in motion are. */
export function staleCases(setting: CaseSetting, story: Story): CheckCase[] {
  const { baseline, steps, suffix } = story;
  const [{ watched, stages }] = baseline.runs as [Run];
  const groups = suffix === "" ? [steps] : steps.map((step) => [step]);
  return groups.flatMap((held) =>
    watched.flatMap((resource) => {
      const stage = stages[held[0]!]!;
      if (suffix !== "" && !stage.moved.includes(resource)) return [];
      const deeds = stage.changes
        .filter((each) => !isStatusOfSample(each))
        .map(({ action, type }) => action + type);
      const isNew =
        suffix === "" || isFirst(setting, `stale ${resource} ${[...new Set(deeds)].join()}`);
      return [true, false].map((relists) =>
        faultCase(setting, story, {
          id: `stale-read:${relists ? "folded" : "late"}:${resource}${suffix && `:${held[0]}`}`,
          property: "stale-read",
          rank: (relists ? 1.5 : 4) + (isNew ? 0 : unlikely),
          step: held.at(-1)!,
          words: relists
            ? `The changes of ${resource} were folded together by a relist`
            : `The watch of ${resource} was late`,
          advice: advice.stale,
          playing: {
            heldBackIn: (step) => (held.includes(step) ? { resource, relists } : undefined),
          },
        }),
      );
    }),
  );
}

/** Each cluster is unreachable in turn during the samples' own steps, and the first during an edit. */
export function cutOffCases(setting: CaseSetting, story: Story): CheckCase[] {
  const { baseline, steps, suffix } = story;
  const clusters = setting.baselines.setup.clusters.all.slice(0, suffix === "" ? undefined : 1);
  return steps.flatMap((step) => {
    const { changes } = baseline.runs[0]!.stages[step]!;
    const deeds = changes
      .filter(({ place }) => place.cluster)
      .map(({ action, type }) => action + type);
    const isNew = isFirst(setting, `cut-off ${[...new Set(deeds)].toSorted().join()}`);
    return clusters.map((cluster, index) =>
      faultCase(setting, story, {
        id: `cut-off:${cluster.name}:${step}`,
        property: "cut-off",
        rank: 1 + index + (isNew || suffix === "" ? 0 : unlikely),
        step,
        words: `The cluster ${cluster.name} was unreachable ${suffix === "" ? `during step ${step + 1} of the samples` : "meanwhile"}, and came back`,
        advice: advice["cut-off"],
        playing: { cutOffIn: (each) => (each === step ? cluster : undefined) },
      }),
    );
  });
}
