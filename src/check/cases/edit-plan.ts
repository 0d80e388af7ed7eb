import type { Edit } from "../edits/edits.ts";
import { scriptOf, type Script, type Step } from "../runs/script.ts";
import type { Sample } from "../trial/setup.ts";

/** A sample to edit, among the others that it needs. */
export interface Base {
  readonly world: readonly Sample[];
  readonly sample: Sample;
  /** The user's own form, which `sample` is unless it comes from an edit too. */
  readonly original: Sample;
  /** Comes before the name of each edit in an id. */
  readonly prefix: string;
  /** Comes before the words of each edit. */
  readonly words: string;
  readonly rank: number;
}

/** An edit with its scripts. */
export interface Plan extends Base {
  readonly edit: Edit;
  readonly edited: Sample;
  /** `Kind field`, for the notes. */
  readonly field: string;
  readonly suffix: string;
  /** The sample by itself, the edited one by itself, and the way there and back. */
  readonly scripts: Readonly<Record<"origin" | "alone" | "roundTrip", Script>>;
}

export function planOf(base: Base, edit: Edit): Plan {
  const { world, sample, original, prefix } = base;
  const edited = { ...sample, object: edit.object, isGenerated: true };
  const words = base.words + edit.words;
  const originals = [original];
  const roundTrip: Script = {
    steps: [world, [edited], [sample]].map((samples): Step => ({ type: "apply", samples })),
    words: ["The samples were created", words, `${words}, and then put back`],
    originals,
    outlastsFailures: true,
  };
  const alone: Script = {
    ...scriptOf(world.map((each) => (each === sample ? edited : each))),
    words: [`${words} in a new object`, `${words} in a new object, which was then deleted`],
    originals,
  };
  const scripts = { origin: { ...scriptOf(world), originals }, alone, roundTrip };
  const field = `${sample.object.kind} ${edit.field}`;
  return { ...base, edit, edited, field, scripts, suffix: prefix + edit.name };
}
