// The steps that the cases are made of.
import { matches } from "../../testing/index.ts";
import { kindAndKey } from "../ledger.ts";
import type { Snapshot } from "../snapshot.ts";
import { deleteNow } from "./cluster.ts";
import { Stuck, type PlacedSample, type Trial } from "./trial.ts";

/** Samples in order. An edit begins a new stage, so that the operator sees the state before it. */
function stagesOf(samples: readonly PlacedSample[]): PlacedSample[][] {
  const stages: PlacedSample[][] = [[]];
  for (const sample of samples) {
    if (stages.at(-1)!.some(({ id }) => id === sample.id)) stages.push([]);
    stages.at(-1)!.push(sample);
  }
  return stages;
}

export function pluralOf({ id }: PlacedSample): string | undefined {
  return id.split("/").at(-2);
}

/** Applies what the operator may need at its start, such as its settings, and starts it. Gives the stages that are left. */
export async function beginCase(
  trial: Trial,
  samples: readonly PlacedSample[],
): Promise<PlacedSample[][]> {
  const [first = [], ...later] = stagesOf(samples);
  const isEarly = (sample: PlacedSample): boolean =>
    !sample.isServed && (sample.mustPrecede || pluralOf(sample) !== trial.staleResource);
  for (const sample of first.filter(isEarly)) await trial.apply(sample);
  await trial.start();
  await trial.rest();
  trial.ledger.part = "samples";
  return [first.filter((sample) => !isEarly(sample)), ...later];
}

/**
 * Acts, and lets the operator come to rest. If the case has a stale resource, its watch stays silent
 * until the operator has done all that it can without it. A delay alone would be over before a slow run reads.
 */
export async function whileHeldBack(
  trial: Trial,
  act: () => Promise<unknown>,
  { relists = false }: { relists?: boolean } = {},
): Promise<void> {
  const { staleResource: resource } = trial;
  if (resource === undefined) {
    await act();
    return trial.rest();
  }
  const match = { verb: "watch", resource };
  const thaw = trial.proxy.freeze(match);
  // A cache is synced by its list, so the watch that follows the list may still be on its way.
  const release = trial.proxy.inject(
    (request) => matches(request, match) && !request.url.searchParams.has("sendInitialEvents"),
    { type: "hold" },
  );
  await act();
  await trial.rest({ heldBack: resource }).catch(unlessFailing);
  if (relists) trial.proxy.forceRelist(match);
  thaw();
  release();
  await trial.rest();
}

/** While a watch is held back, a key may fail for want of what it would bring. */
function unlessFailing(error: unknown): void {
  if (!(error instanceof Stuck) || !error.message.startsWith("A key keeps failing")) throw error;
}

export interface AppliedSamples {
  /** Before the first sample that the operator serves. */
  readonly atStart: Snapshot;
  /** After each stage. */
  readonly stages: readonly Snapshot[];
  /** The last form of each sample that the server has accepted. */
  readonly final: readonly PlacedSample[];
}

export async function applySamples(
  trial: Trial,
  samples: readonly PlacedSample[],
): Promise<AppliedSamples> {
  const todo = await beginCase(trial, samples);
  const atStart = await trial.snapshot();
  const stages: Snapshot[] = [];
  const refused = new Set<PlacedSample>();
  for (const stage of todo) {
    await whileHeldBack(trial, async () => {
      for (const sample of stage) if (!(await trial.apply(sample))) refused.add(sample);
    });
    stages.push(await trial.snapshot());
  }
  const final = new Map(
    samples.filter((sample) => !refused.has(sample)).map((sample) => [sample.id, sample]),
  );
  return { atStart, stages, final: [...final.values()] };
}

/** Deletes the samples that the operator serves, or else the others. */
export async function deleteSamples(
  trial: Trial,
  samples: readonly PlacedSample[],
  { isServed }: { isServed: boolean },
): Promise<void> {
  for (const sample of samples.filter((each) => each.isServed === isServed).toReversed()) {
    const place = await trial.ledger.open(sample.readPath);
    if (place.original === undefined) await deleteNow(trial.ledger, place);
  }
}

/** What is still there, now that the samples have been deleted. */
export function leftovers({ ledger }: Trial): string[] {
  return ledger.alive.flatMap(({ place, object }) => {
    const { deletionTimestamp, finalizers = [] } = object.metadata;
    if (deletionTimestamp !== undefined)
      return finalizers.length > 0
        ? [`${kindAndKey(object)} is held by the finalizer ${finalizers.join(", ")}`]
        : [];
    // Several owners may share an object, of which each can only take its own part away.
    const isEmptied =
      place.writtenIn.has("deletion") &&
      Object.keys(object).every((name) => ["apiVersion", "kind", "metadata"].includes(name));
    return place.madeBy === "operator" && place.madeIn !== "start" && !isEmptied
      ? [`${kindAndKey(object)} is left behind`]
      : [];
  });
}
