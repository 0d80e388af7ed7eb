import {
  diffTrees,
  fitBytes,
  isRecord,
  isSameData,
  type TreeNode,
  type TreePath,
} from "../../base/index.ts";
import { isIgnored } from "../options.ts";
import { timeMark } from "./snapshot.ts";

/** Compares a value with those of the reference runs. Where those differ among themselves, anything goes. */
export class Comparison {
  readonly found: { path: TreePath; text: string }[] = [];
  /** The leaves in which the references differ. */
  readonly masked: TreePath[] = [];
  readonly #isSecret: boolean;
  readonly #ignore: readonly string[];

  constructor({ isSecret, ignore }: { isSecret: boolean; ignore: readonly string[] }) {
    this.#isSecret = isSecret;
    this.#ignore = ignore;
  }

  compare(references: readonly unknown[], value: unknown): this {
    for (const { path, values } of diffTrees([value, ...references], this.#membersOf)) {
      const [actual, ...expected] = values;
      const [first] = expected;
      if (expected.every((each) => isSameData(each, first) || hasSameShape(each, first)))
        this.#report(
          path,
          `expected ${this.#show(first, path)}, found ${this.#show(actual, path)}`,
        );
      else if (actual === undefined && !expected.includes(undefined))
        this.#report(path, "expected a value, found nothing");
      else this.masked.push(path);
    }
    return this;
  }

  /** The leaves that hold a time. Like masked ones, they may differ between runs and not within one. */
  times(value: unknown, path: TreePath = []): TreePath[] {
    if (isIgnored(path, this.#ignore)) return [];
    if (typeof value === "string") return value.includes(timeMark) ? [path] : [];
    return Object.entries(typeof value === "object" ? (value ?? {}) : {}).flatMap(
      ([name, member]) => this.times(member, [...path, Array.isArray(value) ? Number(name) : name]),
    );
  }

  readonly #membersOf = ({ path, values }: TreeNode): TreePath | undefined => {
    if (isIgnored(path, this.#ignore)) return [];
    const isAlike = values.every((each) => hasSameShape(each, values[0]));
    // An ignored field may be all that an object has.
    const areMaps = path.length > 0 && values.every((each) => each === undefined || isRecord(each));
    if (!isAlike && !areMaps) return undefined;

    if (Array.isArray(values[0])) return [...values[0].keys()];

    const [actual = [], ...expected] = values.map((each) => Object.keys(each ?? {}));
    const stable = expected[0]!.filter((name) => expected.every((keys) => keys.includes(name)));
    const extra = actual.filter((name) => !stable.includes(name));
    const [generated = 0, ...others] = expected.map(({ length }) => length - stable.length);
    if (others.some((count) => count !== generated)) return stable;
    if (generated === 0) return [...stable, ...extra];
    // Keys that differ from run to run, such as IDs, can still be counted.
    if (extra.length !== generated)
      this.#report(
        path,
        `expected ${generated} entries with generated keys, found ${extra.length}`,
      );
    return stable;
  };

  #show(value: unknown, [top]: TreePath): string {
    if (value === undefined) return "nothing";
    return this.#isSecret && top !== "metadata"
      ? "a value (hidden)"
      : fitBytes(JSON.stringify(value), 120);
  }

  #report(path: TreePath, text: string): void {
    this.found.push({ path, text });
  }
}

function hasSameShape(a: unknown, b: unknown): boolean {
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length;
  return isRecord(a) && isRecord(b);
}
