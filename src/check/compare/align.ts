import { diffTrees, isRecord, isSameData } from "../../base/index.ts";

/** To pair more items than this would take too long. */
const maxPaired = 50;

function distance(a: unknown, b: unknown): number {
  return [...diffTrees([a, b])].length;
}

/** For each of the wanted ones, the index of the candidate that is most like it. The closest pairs are made first. */
export function pairUp(wanted: readonly unknown[], candidates: readonly unknown[]): number[] {
  if (wanted.length === 1 || wanted.length > maxPaired) return wanted.map((_, index) => index);
  const pairs = wanted
    .flatMap((one, from) =>
      candidates.map((other, to) => ({ from, to, far: distance(one, other) })),
    )
    .toSorted((a, b) => a.far - b.far || Math.abs(a.from - a.to) - Math.abs(b.from - b.to));
  const chosen = new Map<number, number>();
  const taken = new Set<number>();
  for (const { from, to } of pairs) {
    if (chosen.has(from) || taken.has(to)) continue;
    chosen.set(from, to);
    taken.add(to);
  }
  return wanted.map((_, index) => chosen.get(index)!);
}

/**
 * The references, with their lists in the order of the actual value, and with its keys in the place of
 * those that differ from run to run, such as IDs. What lies under such a key can then be compared.
 */
export function alignedTo(actual: unknown, references: readonly unknown[]): unknown[] {
  if (references.every((each) => isSameData(each, actual))) return [...references];
  if (Array.isArray(actual)) {
    if (!references.every((each) => Array.isArray(each) && each.length === actual.length))
      return [...references];
    const lists = (references as unknown[][]).map((list) =>
      pairUp(actual, list).map((at) => list[at]),
    );
    const items = actual.map((item, index) =>
      alignedTo(
        item,
        lists.map((list) => list[index]),
      ),
    );
    return lists.map((_, run) => items.map((values) => values[run]));
  }
  if (!isRecord(actual) || !references.every(isRecord)) return [...references];

  const isStable = (key: string): boolean => references.every((each) => Object.hasOwn(each, key));
  const generatedIn = (map: object): string[] => Object.keys(map).filter((key) => !isStable(key));
  const own = generatedIn(actual);
  const canPair = references.every((each) => generatedIn(each).length === own.length);
  const maps = references.map((each) => {
    const keys = canPair ? generatedIn(each) : [];
    const values = keys.map((key) => each[key]);
    const paired = canPair
      ? pairUp(
          own.map((key) => actual[key]),
          values,
        )
      : [];
    return new Map([
      ...Object.entries(each).filter(([key]) => !keys.includes(key)),
      ...paired.map((at, index) => [own[index]!, values[at]] as const),
    ]);
  });
  for (const [key, member] of Object.entries(actual)) {
    if (!maps.every((map) => map.has(key))) continue;
    const members = alignedTo(
      member,
      maps.map((map) => map.get(key)),
    );
    maps.forEach((map, run) => map.set(key, members[run]));
  }
  return maps.map((map) => Object.fromEntries(map));
}
