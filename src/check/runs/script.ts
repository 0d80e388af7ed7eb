import type { Sample } from "../trial/setup.ts";

export type Step =
  | {
      readonly type: "apply";
      readonly samples: readonly Sample[];
      /** From this step on, Pods with one of these results of `containersOf` never become ready. */
      readonly failingPods?: readonly string[];
    }
  /** To the requeue that is furthest ahead. */
  | { readonly type: "time" }
  | { readonly type: "delete" };

/** What a user does, step by step. The operator comes to rest after each. */
export interface Script {
  readonly steps: readonly Step[];
  /** For each step, the start of a finding, such as `spec.size was set to 2`. */
  readonly words: readonly string[];
  /** The user's own forms of the samples that the checker has edited. */
  readonly originals?: readonly Sample[];
  /** It goes on after a step in which a key keeps failing. */
  readonly outlastsFailures?: boolean;
}

/** Samples in order. An edit begins a new stage, so that the operator sees the state before it. */
function stagesOf(samples: readonly Sample[]): Sample[][] {
  const stages: Sample[][] = [[]];
  for (const sample of samples) {
    if (stages.at(-1)!.some(({ id }) => id === sample.id)) stages.push([]);
    stages.at(-1)!.push(sample);
  }
  return stages;
}

/** The last form of each, in the order of their first. */
export function lastForms(samples: readonly Sample[]): Sample[] {
  return [...new Map(samples.map((sample) => [sample.id, sample])).values()];
}

/** Applies the samples stage by stage, and deletes them. */
export function scriptOf(samples: readonly Sample[]): Script {
  const stages = stagesOf(samples);
  return {
    steps: [...stages.map((each): Step => ({ type: "apply", samples: each })), { type: "delete" }],
    words: [
      ...stages.map((_, index) => `The samples were ${index === 0 ? "created" : "edited"}`),
      "The samples were deleted",
    ],
  };
}

export function samplesIn(steps: readonly Step[]): Sample[] {
  return steps.flatMap((step) => (step.type === "apply" ? step.samples : []));
}
