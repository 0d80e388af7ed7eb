import {
  canonicalJson,
  diffTrees,
  fitBytes,
  isRecord,
  isSameData,
  valueIn,
  type TreeNode,
  type TreePath,
} from "../base/index.ts";
import { changedPaths, parseFieldPath } from "../resource/index.ts";
import { timeMark, type ObjectSnapshot, type Snapshot } from "./snapshot.ts";

export interface Comparing {
  /** Paths such as `status.lastSync`. */
  readonly ignore: readonly string[];
  /** The runs had the same history, so what is made once, and how often each thing was made, must agree too. */
  readonly isSameHistory: boolean;
}

/** Compares a value with those of the reference runs. Where those differ among themselves, anything goes. */
class Comparison {
  readonly lines: string[] = [];
  /** The leaves in which the references differ. */
  readonly masked: TreePath[] = [];
  readonly #name: string;
  readonly #ignored: readonly (readonly string[])[];

  constructor(name: string, ignore: readonly string[]) {
    this.#name = name;
    this.#ignored = ignore.map(parseFieldPath);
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
    if (this.#isIgnored(path)) return [];
    if (typeof value === "string") return value.includes(timeMark) ? [path] : [];
    return Object.entries(typeof value === "object" ? (value ?? {}) : {}).flatMap(
      ([name, member]) => this.times(member, [...path, name]),
    );
  }

  #isIgnored(path: TreePath): boolean {
    const steps = path.map(String);
    const named = steps.filter((step) => !/^\d+$/.test(step));
    return this.#ignored.some((each) => isSameData(each, named) || isSameData(each, steps));
  }

  readonly #membersOf = ({ path, values }: TreeNode): TreePath | undefined => {
    if (this.#isIgnored(path)) return [];
    const isAlike = values.every((each) => hasSameShape(each, values[0]));
    // An ignored field may be all that an object has.
    const areMaps = path.length > 0 && values.every((each) => each === undefined || isRecord(each));
    if (!isAlike && !areMaps) return undefined;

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
    return this.#name.startsWith("Secret ") && top !== "metadata"
      ? "a value (hidden)"
      : fitBytes(JSON.stringify(value), 120);
  }

  #report(path: TreePath, text: string): void {
    this.lines.push(`${this.#name}${path.length > 0 ? ` ${path.join(".")}` : ""}: ${text}`);
  }
}

function hasSameShape(a: unknown, b: unknown): boolean {
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length;
  return isRecord(a) && isRecord(b);
}

function distinctValues({ states }: ObjectSnapshot, path: TreePath): number {
  return new Set(
    states
      .map((state) => valueIn(state, path))
      .filter((value) => value !== undefined)
      .map(canonicalJson),
  ).size;
}

/** How a run's outcome differs from that of the references, in words. */
export function differences(
  references: readonly Snapshot[],
  actual: Snapshot,
  { ignore, isSameHistory }: Comparing,
): string[] {
  const runs = [actual, ...references].map(({ objects }) =>
    objects.filter(
      (object) => isSameHistory || (!object.isMadeOnce && object.content !== undefined),
    ),
  );
  const isStable = (name: string): boolean =>
    runs.slice(1).every((objects) => objects.some((object) => object.name === name));
  const unstableGroups = new Set(
    runs
      .slice(1)
      .flat()
      .filter(({ name }) => !isStable(name))
      .map(({ group }) => group),
  );
  const keyOf = ({ name, group }: ObjectSnapshot): string =>
    !isStable(name) && unstableGroups.has(group) ? group : name;
  const lines = new Comparison("The external state", ignore).compare(
    references.map(({ external }) => external),
    actual.external,
  ).lines;
  /** By the values that a field has in the references, the fields that have those. */
  const twins = new Map<string, { where: string; value: string }>();

  for (const key of new Set(runs.flat().map(keyOf))) {
    const all = runs.map((objects) => objects.filter((object) => keyOf(object) === key));
    const [found = [], ...expected] = all.map((objects) =>
      objects.filter(({ content }) => content !== undefined),
    );
    const [made, ...usually] = all.map((objects) =>
      objects.reduce((sum, { creates }) => sum + creates, 0),
    );
    const count = expected[0]!.length;
    if (expected.some(({ length }) => length !== count)) continue;
    if (found.length !== count) {
      lines.push(
        `${key}: ${found.length === 0 ? "is missing" : count === 0 ? "should not exist" : `expected ${count}, found ${found.length}`}`,
      );
      continue;
    }
    if (isSameHistory && usually.every((each) => each === usually[0] && each !== made))
      lines.push(
        `${key}: was created ${made} times, and deleted ${made! - count}. Without the fault, ${usually[0]} and ${usually[0]! - count}`,
      );

    // Of several with generated names, each is held against the one that is most like it.
    const unmatched = expected.map((objects) => new Set(objects));
    for (const object of found) {
      const distanceTo = (other: ObjectSnapshot): number =>
        changedPaths(other.content, object.content).length;
      const peers = unmatched.map(
        (objects) => [...objects].toSorted((a, b) => distanceTo(a) - distanceTo(b))[0]!,
      );
      peers.forEach((peer, index) => unmatched[index]!.delete(peer));
      const comparison = new Comparison(key, ignore);
      const { lines: own, masked } = comparison.compare(
        peers.map(({ content }) => content),
        object.content,
      );
      lines.push(...own);
      for (const path of isSameHistory ? [...masked, ...comparison.times(object.content)] : []) {
        const where = `${key} ${path.join(".")}`;
        const value = canonicalJson(valueIn(object.content, path));
        if (
          distinctValues(object, path) > 1 &&
          peers.every((peer) => distinctValues(peer, path) === 1)
        )
          lines.push(`${where}: was set to a new value, where it should stay put`);
        const values = peers.map(({ content }) => valueIn(content, path));
        // Two times can be equal by chance.
        const twin =
          values.every(
            (each) => typeof each === "string" && /[a-z]/i.test(each) && !each.includes(timeMark),
          ) &&
          (twins.get(values.join()) ??
            twins.set(values.join(), { where, value }).get(values.join()));
        if (twin && twin.value !== value) lines.push(`${where}: should equal ${twin.where}`);
      }
    }
  }
  return lines;
}
