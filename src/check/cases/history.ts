import type { Difference } from "../compare/compare.ts";
import { advice, adviceOnHistory } from "../report/advice.ts";
import { failureProblem, isEffect, problemOf, type Problem } from "../report/problem.ts";
import type { Baseline } from "../runs/baselines.ts";
import type { Stage } from "../runs/play.ts";
import type { CaseSetting } from "./case.ts";
import { withoutDefaults } from "./verdicts.ts";

interface Arrival {
  /** Of the last spec by itself. */
  readonly baseline: Baseline;
  readonly property: "history" | "recovery";
  readonly words: string;
  /** The last spec by itself stops halfway, so only the children that both have are compared. */
  readonly isPartial?: boolean;
}

/** How a stage that was reached by an edit differs from what its spec gives in a new object. */
export function arrivalProblem(
  { baselines }: CaseSetting,
  { snapshot, failing }: Stage,
  { baseline, property, words, isPartial }: Arrival,
): Problem | undefined {
  const compared = baselines.compare(snapshot, {
    baseline,
    step: 0,
    property,
    isSameHistory: false,
  });
  const found = withoutDefaults(compared, words)
    .filter((each) => !isPartial || (each.type === "value" && each.kind !== "" && !isEffect(each)))
    .map((each) =>
      each.text === "should not exist"
        ? { ...each, text: "is left over from an earlier spec" }
        : each,
    );
  const heading = `${words}. The outcome differs from what that spec gives by itself`;
  const failure = failureProblem(isPartial ? [] : failing, { property, heading: words });
  if (failure !== undefined || found.length === 0) return failure;
  const own = property === "history" ? adviceOnHistory(found) : adviceOnRecovery(found);
  return problemOf(found, { property, heading, advice: own });
}

function adviceOnRecovery(found: readonly Difference[]): string {
  const hasUnreadyPod = found.some(({ kind, path }) => kind === "Pod" && path.at(-1) === "ready");
  const isInStatefulSet = found.some(({ kind }) => kind === "StatefulSet");
  if (found.every(isEffect))
    return hasUnreadyPod && isInStatefulSet ? advice.stuckPod : advice.staysRefused;
  const isOfPods = found.some(({ kind }) => kind === "Pod");
  return isOfPods ? advice.waitsForHealth : adviceOnHistory(found);
}
