// Which item of a list is which, after a client has edited the list. Signatures are stored in clusters.
import { digest, isRecord, SetMap } from "../../base/index.ts";

export interface ItemSignature {
  /** The digest of the whole item. */
  readonly was: string;
  /** The digest of its list's map keys, or else of its `name`. */
  readonly name?: string | undefined;
  /** For an item without a name, four characters of the digest of each field. */
  readonly parts?: string | undefined;
}

const maxParts = 16;
/** Beyond this many pairs of edited items, comparing each with each would stall the webhook. */
const maxComparisons = 100_000;

export function mark(value: unknown): string {
  return value === undefined ? "" : digest(value).slice(0, 11);
}

export function memberOf(object: Record<string, unknown>, name: string): unknown {
  return Object.hasOwn(object, name) ? object[name] : undefined;
}

export function signatureOf(item: unknown, keys: readonly string[] | undefined): ItemSignature {
  const was = mark(item);
  if (!isRecord(item)) return { was };
  if (keys !== undefined)
    return { was, name: mark(keys.map((key) => memberOf(item, key) ?? null)) };
  if (typeof item.name === "string") return { was, name: mark(item.name) };
  const names = Object.keys(item).toSorted().slice(0, maxParts);
  return { was, parts: names.map((name) => mark([name, item[name]]).slice(0, 4)).join("") };
}

/**
 * For each item, its index before. It is the same item if it is unchanged, or has the same name. One
 * without a name is next told by the fields that it still has, and last by its place among those that
 * are known. `unclear` has the earlier items that may have been edited just as well as removed,
 * unless `guesses` settles that by place too.
 */
export function matchItems(
  items: readonly unknown[],
  {
    before,
    keys,
    guesses = false,
  }: { before: readonly ItemSignature[]; keys: readonly string[] | undefined; guesses?: boolean },
): { matches: (number | undefined)[]; unclear: number[] } {
  const matching = new Matching(
    before,
    items.map((item) => signatureOf(item, keys)),
  );
  matching.pairUnchanged();
  matching.pairBy("was");
  matching.pairBy("name");
  matching.pairMostAlike();
  const unclear = matching.pairByPlace(guesses);
  return { matches: matching.matches, unclear };
}

class Matching {
  readonly matches: (number | undefined)[];
  readonly #before: readonly ItemSignature[];
  readonly #now: readonly ItemSignature[];
  readonly #free: Set<number>;

  constructor(before: readonly ItemSignature[], now: readonly ItemSignature[]) {
    this.#before = before;
    this.#now = now;
    this.#free = new Set(before.keys());
    this.matches = now.map(() => undefined);
  }

  pairUnchanged(): void {
    for (const [index, { was }] of this.#now.entries())
      if (this.#before[index]?.was === was) this.#pair(index, index);
  }

  pairBy(field: "was" | "name"): void {
    const byKey = new SetMap<string | undefined, number>();
    for (const old of this.#free) byKey.add(this.#before[old]![field], old);
    for (const [index, { [field]: key }] of this.#now.entries()) {
      const [old] =
        (key !== undefined && this.matches[index] === undefined && byKey.get(key)) || [];
      if (old === undefined) continue;
      this.#pair(index, old);
      byKey.delete(key, old);
    }
  }

  /** Two are paired if each has more fields in common with the other than with any third. */
  pairMostAlike(): void {
    const olds = this.#unnamedBefore();
    const news = this.#unnamedNow();
    if (olds.length * news.length > maxComparisons) return;
    const partsOf = ({ parts = "" }: ItemSignature): string[] => parts.match(/.{4}/g) ?? [];
    const oldParts = olds.map((old) => new Set(partsOf(this.#before[old]!)));
    const scores = news.map((index) => {
      const parts = partsOf(this.#now[index]!);
      return oldParts.map((each) => parts.filter((part) => each.has(part)).length);
    });
    for (const [row, ofRow] of scores.entries()) {
      const column = soleBest(ofRow);
      if (column !== undefined && soleBest(scores.map((each) => each[column]!)) === row)
        this.#pair(news[row]!, olds[column]!);
    }
  }

  /** Goes through each run of unknown items, with the run that followed the same known item before. */
  pairByPlace(guesses: boolean): number[] {
    const olds = new Set(this.#unnamedBefore());
    const news = new Set(this.#unnamedNow());
    const runFrom = (start: number, among: ReadonlySet<number>): number[] => {
      const run: number[] = [];
      while (among.has(start + run.length)) run.push(start + run.length);
      return run;
    };
    for (const start of news) {
      if (news.has(start - 1)) continue;
      const known = start === 0 ? -1 : this.matches[start - 1];
      const run = runFrom(start, news);
      const earlier = known === undefined ? [] : runFrom(known + 1, olds);
      if (earlier.length > run.length && !guesses) continue;
      for (const [offset, old] of earlier.slice(0, run.length).entries())
        this.#pair(run[offset]!, old);
    }
    if (this.#now.length === this.#before.length)
      for (const index of this.#unnamedNow())
        if (olds.has(index) && this.#free.has(index)) this.#pair(index, index);
    return this.#unnamedNow().length > 0 ? this.#unnamedBefore() : [];
  }

  #unnamedBefore(): number[] {
    return [...this.#free].filter((old) => this.#before[old]!.name === undefined);
  }

  #unnamedNow(): number[] {
    return [...this.#now.keys()].filter(
      (index) => this.matches[index] === undefined && this.#now[index]!.name === undefined,
    );
  }

  #pair(index: number, old: number): void {
    this.matches[index] = old;
    this.#free.delete(old);
  }
}

function soleBest(scores: readonly number[]): number | undefined {
  const best = scores.reduce((a, b) => Math.max(a, b), 0);
  const index = scores.indexOf(best);
  return best > 0 && index === scores.lastIndexOf(best) ? index : undefined;
}
