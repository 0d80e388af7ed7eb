import { externalName, lineOf, type Difference } from "../compare/compare.ts";
import type { Failure } from "../operators/operator-under-test.ts";
import type { Property } from "../options.ts";
import type { Leftover } from "../runs/leftovers.ts";
import type { Stuck } from "../trial/setup.ts";
import { advice, adviceOnFailure } from "./advice.ts";

/** What a case has found, before it is known whether an earlier one has found it too. */
export interface Problem {
  readonly property: Property;
  readonly heading: string;
  readonly lines: readonly string[];
  readonly advice: string;
  /** What to ignore for the property if it is all on purpose. */
  readonly accept: readonly string[];
  /** Two problems that share one of these have one cause. */
  readonly causes: readonly string[];
  /** What follows from many causes, such as a status that is not ready. They count only where there is nothing else. */
  readonly effects: readonly string[];
}

type Frame = Pick<Problem, "property" | "heading" | "advice">;

export function isEffect({ madeBy, kind, path }: Difference): boolean {
  return madeBy === "checker" || path[0] === "status" || (madeBy === "cluster" && kind === "Pod");
}

/** As `ignore` takes it. It ends before a key that the checker has made up. */
export function ignorePathOf({ name, path }: Pick<Difference, "name" | "path">): string {
  const named = path.filter((step) => typeof step === "string");
  const steps = named.includes("edited") ? named.slice(0, named.indexOf("edited")) : named;
  const text = steps.map((step) => (/^[\w-]+$/.test(step) ? `.${step}` : `['${step}']`)).join("");
  return text.replace(/^\./, "") || (name === externalName ? "" : name);
}

export function problemOf(found: readonly Difference[], frame: Frame): Problem | undefined {
  if (found.length === 0) return undefined;
  const direct = found.filter((each) => !isEffect(each));
  const indirect = found.filter(isEffect);
  const shortened = (each: Difference): Difference =>
    each.madeBy === "checker" && each.path[0] === "status"
      ? { ...each, path: each.path.slice(0, each.path[1] === "conditions" ? 3 : 2) }
      : each;
  return {
    ...frame,
    lines: [...new Set([...direct, ...indirect].map(lineOf))],
    // The keys of another system are often IDs, which nobody could list.
    accept: found.map((each) =>
      // What an earlier spec has made is often named after that spec.
      frame.property === "history" && each.type === "extra"
        ? each.kind
        : ignorePathOf(
            each.name === externalName ? { ...each, path: each.path.slice(0, 1) } : shortened(each),
          ),
    ),
    causes: direct.flatMap(({ name, kind, type }) =>
      type === "extra" || type === "missing" ? [name, `${kind} ${type}`] : name,
    ),
    effects: indirect.map((each) => `${each.kind} ${ignorePathOf(shortened(each))}`),
  };
}

export function failureProblem(
  failing: readonly Failure[],
  { property, heading }: Omit<Frame, "advice">,
): Problem | undefined {
  if (failing.length === 0) return undefined;
  return {
    property,
    heading: `${heading}. A key keeps failing`,
    lines: failing.slice(0, 3).map(({ text }) => text),
    advice: adviceOnFailure(failing[0]!, property),
    accept: [],
    causes: failing.map(({ cause }) => cause),
    effects: [],
  };
}

export function leftoverProblem(
  leftovers: readonly Leftover[],
  {
    outside,
    ...frame
  }: Pick<Frame, "heading"> & { outside: readonly Difference[]; advice?: string },
): Problem | undefined {
  const isHeld = leftovers.some(({ finalizers }) => finalizers.length > 0);
  const found = leftovers.map(({ name, kind, finalizers }): Difference => {
    const text =
      finalizers.length > 0
        ? `is held by the finalizer ${finalizers.join(", ")}`
        : "is left behind";
    return { name, kind, madeBy: "operator", type: "extra", path: [], text };
  });
  const inCluster = isHeld
    ? advice.held
    : found.length > 0
      ? advice.leftBehind
      : advice.leftOutside;
  const usual = leftovers.some(({ isExternal }) => isExternal) ? advice.undeleted : inCluster;
  const problem = problemOf([...found, ...outside], {
    property: "clean-up",
    advice: usual,
    ...frame,
  });
  const lines = [...found.map(({ name, text }) => `${name} ${text}`), ...outside.map(lineOf)];
  return problem && { ...problem, lines, accept: isHeld ? [] : problem.accept };
}

export function stuckProblem(
  { type, key, message }: Stuck,
  { property, heading }: Omit<Frame, "advice">,
): Problem {
  const own: Partial<Record<Stuck["type"], Property>> = {
    forbidden: "permissions",
    invariant: "always",
    "lost-data": "always",
  };
  return {
    property: own[type] ?? property,
    heading: `${heading}. ${message}`,
    lines: [],
    advice: advice[type],
    accept: type === "lost-data" ? [key] : [],
    causes: [`${type} ${key}`],
    effects: [],
  };
}
