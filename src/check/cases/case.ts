import type { Property } from "../options.ts";
import type { Notes } from "../report/notes.ts";
import type { Problem } from "../report/problem.ts";
import type { Attempt, Baseline, Baselines } from "../runs/baselines.ts";
import type { Sample } from "../trial/setup.ts";

export interface CheckCase {
  /** Stable from run to run, for `only`. The edits that it follows come after slashes. */
  readonly id: string;
  readonly property: Property;
  /** The lower, the likelier it is to find a bug. */
  readonly rank: number;
  /** What it does to the operator. If that has led to a finding already, the case is left out. */
  readonly causes?: readonly string[];
  /** It runs the operator on another spec, and other cases build on it. */
  readonly explores?: boolean;
  readonly run: (attempt: Attempt) => Promise<Outcome>;
}

export interface Outcome {
  /** It is asked again after another run of the baselines. */
  readonly problem: () => Problem | undefined;
  readonly baselines?: readonly Baseline[];
  /** Called if there is no problem. Gives the cases that build on this one. */
  readonly conclude?: () => CheckCase[];
}

/** From this rank on, only a thorough check runs a case. */
export const unlikely = 10;

export interface CaseSetting {
  readonly samples: readonly Sample[];
  /** Of the samples as the user gave them. */
  readonly reference: Baseline;
  readonly baselines: Baselines;
  readonly notes: Notes;
  readonly seed: number;
  /** The situations that a case has been planned for. */
  readonly planned: Set<string>;
}

/** Whether no case has been planned for the situation yet. From now on, one has. */
export function isFirst({ planned }: CaseSetting, situation: string): boolean {
  if (planned.has(situation)) return false;
  planned.add(situation);
  return true;
}
