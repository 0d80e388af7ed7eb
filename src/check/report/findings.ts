import type { Problem } from "./problem.ts";

/** One bug that the checker has found. */
export interface Finding {
  /** Such as `settles`, `crash` or `history`. More may come in any release. */
  readonly property: string;
  readonly message: string;
  /** Pass it as `only` to run just this case. */
  readonly replay: string;
}

const maxLines = 8;

/** The findings so far. One cause shows in many cases, and only the first of them is kept. */
export class Findings {
  readonly all: Finding[] = [];
  readonly #causes = new Set<string>();
  readonly #effects = new Set<string>();
  readonly #options: { isForeign: boolean; onFinding: ((finding: Finding) => void) | undefined };

  constructor(options: {
    isForeign: boolean;
    onFinding: ((finding: Finding) => void) | undefined;
  }) {
    this.#options = options;
  }

  hasCause(causes: readonly string[]): boolean {
    return causes.some((cause) => this.#causes.has(cause));
  }

  isNew({ causes, effects }: Problem): boolean {
    if (causes.length > 0) return !this.hasCause(causes);
    return effects.some((effect) => !this.#effects.has(effect));
  }

  /** `also` names what was done to the operator, so that cases which would do it again are left out. */
  add(
    problem: Problem,
    { replay, also = [] }: { replay: string; also?: readonly string[] | undefined },
  ): void {
    const { property, heading, lines, advice, causes, effects } = problem;
    for (const cause of [...causes, ...also]) this.#causes.add(cause);
    for (const effect of effects) this.#effects.add(effect);
    const more = lines.length > maxLines ? [`and ${lines.length - maxLines} more`] : [];
    const shown = [...lines.slice(0, maxLines), ...more].map((line) => `\n  ${line}`).join("");
    const message = `${heading}${shown && ":"}${shown}${advice && `\n${this.#fitted(advice)}.`}${this.#acceptance(problem)}`;
    this.all.push({ property, message, replay });
    this.#options.onFinding?.(this.all.at(-1)!);
  }

  #fitted(advice: string): string {
    return advice.replace(/\{(.*?)\}/g, this.#options.isForeign ? "" : "$1");
  }

  #acceptance({ property, accept }: Problem): string {
    const paths = [...new Set(accept)];
    if (paths.length === 0 || paths.includes("") || paths.length > maxLines) return "";
    const how = this.#options.isForeign
      ? `--ignore ${paths.map((path) => JSON.stringify(`${property}:${path}`)).join(" ")}`
      : `ignore: { ${property.includes("-") ? `"${property}"` : property}: ${JSON.stringify(paths).replaceAll('","', '", "')} }`;
    return `\nIf that is on purpose, accept it with ${how}`;
  }
}
