import { canonicalJson, fitBytes, isRecord, isSameData } from "../../base/index.ts";
import { changedPaths } from "../../controller/index.ts";
import { parseFieldPath } from "../../resource/index.ts";
import { timeMark, type Shot, type Snapshot } from "./snapshot.ts";

export interface Comparing {
  /** Paths such as `status.lastSync`. */
  readonly ignore: readonly string[];
  /** The runs had the same history, so what is made once, and how often each thing was made, must agree too. */
  readonly isSameHistory: boolean;
}

type Path = readonly string[];

function at(value: unknown, path: Path): unknown {
  return path.reduce(
    (parent, step) =>
      typeof parent === "object" && parent !== null && Object.hasOwn(parent, step)
        ? Reflect.get(parent, step)
        : undefined,
    value,
  );
}

/** Compares a value with those of the reference runs. Where those differ among themselves, anything goes. */
class Comparison {
  readonly lines: string[] = [];
  /** The leaves in which the references differ. */
  readonly masked: Path[] = [];
  readonly #name: string;
  readonly #ignored: readonly Path[];

  constructor(name: string, ignore: readonly string[]) {
    this.#name = name;
    this.#ignored = ignore.map(parseFieldPath);
  }

  visit(expected: readonly unknown[], actual: unknown, path: Path = []): this {
    const [first] = expected;
    if (
      this.#isIgnored(path) ||
      expected.some(
        (each) => isSameData(each, actual) && expected.every((other) => isSameData(other, each)),
      )
    )
      return this;

    const isAlike = (each: unknown): boolean =>
      Array.isArray(first)
        ? Array.isArray(each) && each.length === first.length
        : isRecord(first) && isRecord(each);
    if (expected.every(isAlike) && isAlike(actual))
      return this.#visitMembers(expected as object[], actual as object, path);
    // An ignored field may be all that an object has.
    if (
      expected.every((each) => each === undefined || isRecord(each)) &&
      (actual === undefined || isRecord(actual)) &&
      path.length > 0
    )
      return this.#visitMembers(
        expected.map((each) => each ?? {}),
        actual ?? {},
        path,
      );
    if (expected.every((each) => isSameData(each, first) || isAlike(each)))
      this.#report(path, `expected ${this.#show(first, path)}, found ${this.#show(actual, path)}`);
    else if (actual === undefined && !expected.includes(undefined))
      this.#report(path, "expected a value, found nothing");
    else this.masked.push(path);
    return this;
  }

  /** The leaves that hold a time. Like masked ones, they may differ between runs and not within one. */
  times(value: unknown, path: Path = []): Path[] {
    if (this.#isIgnored(path)) return [];
    if (typeof value === "string") return value.includes(timeMark) ? [path] : [];
    return Object.entries(typeof value === "object" ? (value ?? {}) : {}).flatMap(
      ([name, member]) => this.times(member, [...path, name]),
    );
  }

  #isIgnored(path: Path): boolean {
    const named = path.filter((step) => !/^\d+$/.test(step));
    return this.#ignored.some((ignored) => isSameData(ignored, named) || isSameData(ignored, path));
  }

  #visitMembers(expected: readonly object[], actual: object, path: Path): this {
    const stable = Object.keys(expected[0]!).filter((name) =>
      expected.every((each) => Object.hasOwn(each, name)),
    );
    const [found, ...others] = [actual, ...expected].map((each) =>
      Object.keys(each).filter((name) => !stable.includes(name)),
    );
    const counts = others.map(({ length }) => length);
    for (const name of [...stable, ...(counts.every((count) => count === 0) ? found! : [])])
      this.visit(
        expected.map((each) => at(each, [name])),
        at(actual, [name]),
        [...path, name],
      );
    // Keys that differ from run to run, such as IDs, can still be counted.
    if (
      counts[0]! > 0 &&
      counts.every((count) => count === counts[0]) &&
      found!.length !== counts[0]
    )
      this.#report(
        path,
        `expected ${counts[0]} entries with generated keys, found ${found!.length}`,
      );
    return this;
  }

  #show(value: unknown, [top]: Path): string {
    if (value === undefined) return "nothing";
    return this.#name.startsWith("Secret ") && top !== "metadata"
      ? "a value (hidden)"
      : fitBytes(JSON.stringify(value), 120);
  }

  #report(path: Path, text: string): void {
    this.lines.push(`${this.#name}${path.length > 0 ? ` ${path.join(".")}` : ""}: ${text}`);
  }
}

function distinctValues({ states }: Shot, path: Path): number {
  return new Set(
    states
      .map((state) => at(state, path))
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
  const runs = [actual, ...references].map(({ shots }) =>
    shots.filter((shot) => isSameHistory || (!shot.isMadeOnce && shot.content !== undefined)),
  );
  const isStable = (name: string): boolean =>
    runs.slice(1).every((shots) => shots.some((shot) => shot.name === name));
  const unstableGroups = new Set(
    runs
      .slice(1)
      .flat()
      .filter(({ name }) => !isStable(name))
      .map(({ group }) => group),
  );
  const keyOf = ({ name, group }: Shot): string =>
    !isStable(name) && unstableGroups.has(group) ? group : name;
  const lines = new Comparison("The external state", ignore).visit(
    references.map(({ external }) => external),
    actual.external,
  ).lines;
  /** By the values that a field has in the references, the fields that have those. */
  const twins = new Map<string, { where: string; value: string }>();

  for (const key of new Set(runs.flat().map(keyOf))) {
    const all = runs.map((shots) => shots.filter((shot) => keyOf(shot) === key));
    const [found = [], ...expected] = all.map((shots) =>
      shots.filter(({ content }) => content !== undefined),
    );
    const [made, ...usually] = all.map((shots) =>
      shots.reduce((sum, { creates }) => sum + creates, 0),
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
    const unmatched = expected.map((shots) => new Set(shots));
    for (const shot of found) {
      const distanceTo = (other: Shot): number => changedPaths(other.content, shot.content).length;
      const peers = unmatched.map(
        (shots) => [...shots].toSorted((a, b) => distanceTo(a) - distanceTo(b))[0]!,
      );
      peers.forEach((peer, index) => unmatched[index]!.delete(peer));
      const comparison = new Comparison(key, ignore);
      const { lines: own, masked } = comparison.visit(
        peers.map(({ content }) => content),
        shot.content,
      );
      lines.push(...own);
      for (const path of isSameHistory ? [...masked, ...comparison.times(shot.content)] : []) {
        const [where, value] = [`${key} ${path.join(".")}`, canonicalJson(at(shot.content, path))];
        if (
          distinctValues(shot, path) > 1 &&
          peers.every((peer) => distinctValues(peer, path) === 1)
        )
          lines.push(`${where}: was set to a new value, where it should stay put`);
        const values = peers.map(({ content }) => at(content, path));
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
