import { canonicalJson, deferred, ignore, sleep, systemClock } from "../../base/index.ts";
import type { Pod } from "../../kinds/index.ts";
import type { UnknownObject } from "../../resource/index.ts";
import { matches } from "../../testing/index.ts";
import type { OtherCluster } from "../clusters/other-clusters.ts";
import type { Snapshot } from "../compare/snapshot.ts";
import type { Rest } from "../operators/operator-under-test.ts";
import { deleteNow } from "../trial/garbage.ts";
import { currentOf, type OperatorWrite } from "../trial/ledger.ts";
import { horizonMs } from "../trial/polling.ts";
import { pluralOf, type Sample } from "../trial/setup.ts";
import type { WriteFault } from "../trial/striker.ts";
import type { Trial } from "../trial/trial.ts";
import { leftoversIn, type Leftover } from "./leftovers.ts";
import { checkNothingLost, type IsRandom } from "./lost-data.ts";
import { lastForms, samplesIn, type Script, type Step } from "./script.ts";
import { signalsOf, type Signal } from "./signals.ts";

/** How things stood after one step. */
export interface Stage extends Rest {
  readonly snapshot: Snapshot;
  readonly objects: readonly UnknownObject[];
  readonly changes: readonly OperatorWrite[];
  /** The edits that the server or a webhook has refused. */
  readonly refused: readonly Sample[];
  /** All that the operator has said of the samples during the step. */
  readonly signals: readonly Signal[];
  /** The plurals of which an object has gone, or has been changed by the cluster. */
  readonly moved: readonly string[];
}

export interface Run {
  /** Before the first sample that the operator serves. */
  readonly atStart: Snapshot;
  /** It has fewer than the script has steps if a key kept failing. */
  readonly stages: readonly Stage[];
  /** The plurals of the kinds that the operator watches. */
  readonly watched: readonly string[];
  /** Only after a deletion. */
  readonly leftovers: readonly Leftover[];
}

interface HeldBack {
  readonly resource: string;
  /** The changes come folded into one new list, and not one by one. */
  readonly relists: boolean;
}

export interface Playing {
  /** `applied` resolves when all the samples of the step are stored. */
  readonly faultIn?: (step: number, applied: Promise<void>) => WriteFault | undefined;
  readonly heldBackIn?: (step: number) => HeldBack | undefined;
  /** The cluster that is unreachable during the step. */
  readonly cutOffIn?: (step: number) => OtherCluster | undefined;
  /** A step has more than one spec, so a child may be deleted for one and made again for the next. */
  readonly mixesSpecs?: boolean;
  readonly isRandom: IsRandom;
  readonly onStep: (step: number) => void;
}

const maxRelistMs = 5_000;

/** What tells the Pods of one spec from those of another. */
export function containersOf({ spec }: Pick<Pod, "spec">): string {
  return canonicalJson([spec?.initContainers, spec?.containers]);
}

export async function play(trial: Trial, script: Script, playing: Playing): Promise<Run> {
  const { steps, outlastsFailures } = script;
  const early = await begin(trial, { samples: samplesIn(steps.slice(0, 1)), playing });
  const atStart = await trial.snapshot();
  const stages: Stage[] = [];
  let lift: () => void = ignore;
  try {
    for (const [index, step] of steps.entries()) {
      playing.onStep(index);
      if (step.type === "apply" && step.failingPods) {
        const fails = (pod: Pod): boolean => step.failingPods!.includes(containersOf(pod));
        lift = trial.setup.workloads!.node.failWhen(fails);
      }
      const known = lastForms(samplesIn(steps.slice(0, index + 1)));
      const todo = samplesIn([step]).filter((sample) => index > 0 || !early.includes(sample));
      const last = stages.at(-1);
      stages.push(await playStep(trial, step, { ...playing, index, known, todo, last }));
      if (stages.at(-1)!.failing.length > 0 && !outlastsFailures) break;
    }
  } finally {
    lift();
  }
  const watches = trial.proxy.requests({ verb: "watch" }).map(({ resource }) => resource);
  const watched = [...new Set(watches)].filter((plural) => plural !== "customresourcedefinitions");
  const leftovers = trial.ledger.part === "deletion" ? leftoversIn(trial) : [];
  return { atStart, stages, watched: watched.toSorted(), leftovers };
}

/** Applies what the operator may need at its start, such as its settings, and starts it. */
async function begin(
  trial: Trial,
  { samples, playing }: { samples: readonly Sample[]; playing: Playing },
): Promise<Sample[]> {
  // The samples of a kind that is held back come later, so that they go through its watch.
  const late = playing.heldBackIn?.(0)?.resource;
  const early = samples.filter(
    (sample) => !sample.isServed && (sample.mustPrecede || pluralOf(sample) !== late),
  );
  for (const sample of early) await trial.apply(sample);
  await trial.start();
  await trial.rest();
  trial.ledger.part = "samples";
  return early;
}

interface StepSetting extends Playing {
  readonly index: number;
  /** The last form of each sample so far. */
  readonly known: readonly Sample[];
  readonly todo: readonly Sample[];
  readonly last: Stage | undefined;
}

async function playStep(trial: Trial, step: Step, setting: StepSetting): Promise<Stage> {
  const { ledger } = trial;
  const { index, known, todo, last } = setting;
  const applied = deferred();
  const fault = setting.faultIn?.(index, applied.promise);
  const seen = new Map([...ledger.places.values()].map((place) => [place, place.states.length]));
  const refused: Sample[] = [];
  trial.beginStep(fault);

  const act = async (): Promise<void> => {
    if (step.type === "delete")
      await deleteSamples(
        trial,
        known.filter((each) => each.isServed),
      );
    if (step.type === "time") await moveTime(trial, last!);
    for (const sample of todo) if (!(await trial.apply(sample))) refused.push(sample);
    applied.resolve();
  };
  const cluster = setting.cutOffIn?.(index);
  let rest = await (cluster
    ? whileCutOff(trial, cluster, act)
    : whileHeldBack(trial, setting.heldBackIn?.(index), act));
  if (step.type === "delete" && known.some(({ isServed }) => !isServed)) {
    await deleteSamples(
      trial,
      known.filter(({ isServed }) => !isServed),
    );
    rest = await trial.rest();
  }
  // The backoff of a foreign process can be neither seen nor skipped, so a new start stands in for its end.
  const hasFailed = fault?.type === "failed-write" || fault?.type === "lost-reply";
  if (hasFailed && trial.isPatient && trial.setup.description.isForeign) {
    await trial.start();
    rest = await trial.rest();
  }
  if (step.type === "apply" && !setting.mixesSpecs) checkNothingLost(trial, setting.isRandom);

  const news = [...ledger.places.values()].map((place) => ({
    place,
    states: place.states.slice(seen.get(place) ?? 1),
  }));
  const ofSamples = news.filter(({ place }) => place.madeBy === "checker");
  const isMoved = ({ place, states }: (typeof news)[number]): boolean =>
    states.includes(undefined) ||
    (place.madeBy !== "checker" &&
      states.length > trial.changesOfStep.filter((change) => change.place === place).length);
  return {
    ...rest,
    snapshot: await trial.snapshot(),
    objects: ledger.objects,
    changes: trial.changesOfStep,
    refused,
    signals: [
      ...ofSamples.flatMap(({ states }) =>
        states.flatMap((state) => (state ? signalsOf(state) : [])),
      ),
      ...[...trial.writes.warnings].map((word) => ({ type: "Warning", status: "", word })),
    ],
    moved: [...new Set(news.filter(isMoved).map(({ place }) => pluralOf(place)))],
  };
}

async function moveTime(trial: Trial, { requeuesInMs }: Rest): Promise<void> {
  const dueInMs = Math.max(0, ...requeuesInMs);
  if (dueInMs <= horizonMs) return;
  await trial.time.move(dueInMs);
  trial.setup.used.waitedMs += 500;
  await trial.hurry();
}

export async function deleteSamples(trial: Trial, samples: readonly Sample[]): Promise<void> {
  trial.ledger.part = "deletion";
  for (const sample of samples.toReversed()) {
    const place = await trial.ledger.open(sample.readPath);
    if (place.original === undefined && currentOf(place)) await deleteNow(trial.ledger, place);
  }
}

async function whileCutOff(
  trial: Trial,
  cluster: OtherCluster,
  act: () => Promise<unknown>,
): Promise<Rest> {
  const bringBack = await trial.setup.clusters.cutOff(cluster);
  trial.setup.used.waitedMs += 1_500;
  try {
    await act();
    await trial.rest({ heldBack: cluster.name });
  } finally {
    await bringBack();
  }
  return trial.rest();
}

/**
 * Acts, and lets the operator come to rest. A watch that is held back stays silent until the operator has
 * done all that it can without it. A mere delay would be over before a slow run reads.
 */
export async function whileHeldBack(
  trial: Trial,
  heldBack: HeldBack | undefined,
  act: () => Promise<unknown>,
): Promise<Rest> {
  if (heldBack === undefined) {
    await act();
    return trial.rest();
  }
  const { proxy } = trial;
  const match = { verb: "watch", resource: heldBack.resource };
  const thaw = proxy.freeze(match);
  // A cache is synced by its list, so the watch that follows the list may still be on its way.
  const release = proxy.inject(
    (request) => matches(request, match) && !request.url.searchParams.has("sendInitialEvents"),
    { type: "hold" },
  );
  await act();
  await trial.rest({ heldBack: heldBack.resource });
  trial.setup.used.waitedMs += heldBack.relists ? 200 : 0;
  const watches = proxy.requests(match).length + proxy.open(match).length;
  if (heldBack.relists) proxy.forceRelist(match);
  thaw();
  release();
  // A client backs off before it lists again, and until it watches again it only seems to be at rest.
  const deadline = systemClock.now() + (heldBack.relists ? maxRelistMs : 0);
  while (proxy.requests(match).length < watches && systemClock.now() < deadline)
    await sleep(10, { clock: systemClock });
  return trial.rest();
}
