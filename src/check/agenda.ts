import { quote } from "../base/index.ts";
import { unlikely, type CheckCase } from "./cases/case.ts";
import { properties } from "./options.ts";
import type { Problem } from "./report/problem.ts";
import type { CheckSetup } from "./trial/setup.ts";

/** The work of a default check. It is counted and not timed, so that a slow machine runs the same cases. */
const budgetMs = 85_000;
/** About what each takes on two cores. */
const lifeMs = 150;
const changeMs = 7;
/** The edits of an operator with many fields and writes get up to this many times the budget. */
const maxScale = 2;
/** Up to this rank, which has the first edits of each field, a case is run however slow the operator is. */
const basicRank = 1.2;

/** Which cases `only` asks for: those of a property, or those whose id begins with it. */
export class Selection {
  readonly #only: string | undefined;
  readonly #head: string;
  readonly #edits: string;

  constructor(only: string | undefined) {
    const [head = "", ...edits] = only?.split("/") ?? [];
    if (only !== undefined && !properties.some((each) => each === head.split(":")[0]))
      throw new TypeError(`only must be a finding's replay, or one of: ${properties.join(", ")}`);
    this.#only = only;
    this.#head = head;
    this.#edits = edits.map((name) => `/${name}`).join("");
  }

  get isAll(): boolean {
    return this.#only === undefined;
  }

  get isProperty(): boolean {
    return this.#only !== undefined && !/[:/]/.test(this.#only);
  }

  includes(id: string): boolean {
    if (this.#only === undefined || this.#only === "always") return true;
    const [head = ""] = id.split("/");
    return (
      `${head}:`.startsWith(`${this.#head}:`) &&
      (this.isProperty || id.slice(head.length) === this.#edits)
    );
  }

  /** Whether a case that is asked for may build on this one. */
  needs({ id, explores }: CheckCase): boolean {
    if (id.startsWith("history:edit:"))
      return this.#head.startsWith("history:at-work") && !this.#edits;
    if (!explores) return false;
    if (this.isProperty) return !["restart", "drift", "conversion"].includes(this.#head);
    return `${this.#edits}/`.startsWith(`${id.replace(/^[^/]*/, "")}/`);
  }

  /** A case that runs only for the sake of others may find what was not asked for. */
  reports({ id, explores }: CheckCase, { property }: Problem): boolean {
    if (!this.isProperty) return this.includes(id);
    return property === this.#only || (!explores && this.#only !== "always");
  }

  missing(): Error {
    return new TypeError(
      `There is no case ${quote(this.#only)}. The operator or the samples have changed, so run the whole check`,
    );
  }
}

/** The cases that are still to be run, the likeliest first. */
export class Agenda {
  done = 0;
  /** A case that `only` asks for has been met. */
  hasMatched: boolean;
  readonly #cases: CheckCase[] = [];
  readonly #selection: Selection;
  readonly #used: CheckSetup["used"];
  readonly #limitMs: number;

  /** `size` is the number of the samples' fields and of the operator's writes. */
  constructor(
    selection: Selection,
    { used, size, isThorough }: { used: CheckSetup["used"]; size: number; isThorough: boolean },
  ) {
    this.#selection = selection;
    this.#used = used;
    // The samples have run without faults by now.
    this.hasMatched = properties.some((property) => selection.includes(`${property}:samples`));
    const hasLimit = !isThorough && (selection.isAll || selection.isProperty);
    this.#limitMs = hasLimit ? budgetMs * Math.min(maxScale, Math.max(1, size / 30)) : Infinity;
  }

  get left(): number {
    return this.#cases.length;
  }

  /** How many of those are likely to be run. */
  get due(): number {
    return this.#limitMs === Infinity
      ? this.left
      : this.#cases.filter(({ rank }) => rank < unlikely).length;
  }

  /** From 0 to 1. The cases lead to others, so their number does not tell. */
  get progress(): number {
    return Math.min(1, Math.max(this.#spent, this.done / (this.done + this.due)));
  }

  get #spent(): number {
    const { lives, changes, waitedMs } = this.#used;
    return (lives * lifeMs + changes * changeMs + waitedMs) / this.#limitMs;
  }

  add(cases: readonly CheckCase[]): void {
    const selection = this.#selection;
    this.hasMatched ||= cases.some(({ id }) => selection.includes(id));
    this.#cases.push(
      ...cases.filter((each) => selection.includes(each.id) || selection.needs(each)),
    );
    this.#cases.sort((a, b) => a.rank - b.rank);
  }

  next(): CheckCase | undefined {
    const isSpent = this.#spent > 1;
    if (this.due === 0 || (isSpent && this.#cases[0]!.rank > basicRank)) return undefined;
    this.done += 1;
    return this.#cases.shift();
  }
}
