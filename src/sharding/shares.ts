// Which member should hold which bucket. Replicas of different releases must agree on that, so the
// results must never change. Safety does not rest on them: the claims keep two members off one bucket.
//
// It is rendezvous hashing: each bucket ranks all members and goes to the first, so a join or a leave
// moves no other buckets. Ranking by a hash of their names would give the busiest of five about 60
// buckets, where 51 is even. So members take numbered slots, and the slots' ranks are dealt out evenly.
import { bucketCount, bucketsWhere, mix, type Buckets } from "./buckets.ts";

interface Member {
  readonly name: string;
  /** The slot that its Lease names, if any. */
  readonly slot: number | undefined;
}

/** By name. A member keeps its slot, unless one with an earlier name has it too. The others get the lowest that are free. */
export function slotsOf(members: readonly Member[]): Map<string, number> {
  const inOrder = members.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const slots = new Map<string, number>();
  const taken = new Set<number>();
  for (const { name, slot } of inOrder) {
    if (slot === undefined || taken.has(slot)) continue;
    slots.set(name, slot);
    taken.add(slot);
  }
  let free = 0;
  for (const { name } of inOrder.filter((each) => !slots.has(each.name))) {
    while (taken.has(free)) free++;
    slots.set(name, free++);
  }
  return slots;
}

/** For each bucket, the order in which it prefers the slots. It is worked out as far as it is needed. */
export class Rankings {
  readonly #byBucket: number[][] = Array.from({ length: bucketCount }, () => []);
  #slotCount = 0;

  /** The buckets of one of these slots. */
  shareOf(slot: number, slots: readonly number[]): Buckets {
    while (this.#slotCount <= Math.max(...slots)) this.#insert(this.#slotCount++);
    const isTaken = (each: number): boolean => slots.includes(each);
    return bucketsWhere((bucket) => this.#byBucket[bucket]!.find(isTaken) === slot);
  }

  /** Takes the buckets in groups that rank the earlier slots alike. In each, the new slot gets every rank once. */
  #insert(slot: number): void {
    const ranks = Array.from({ length: slot + 1 }, (_, rank) => rank);
    const sorted = this.#byBucket.toSorted(compareRankings);
    for (let first = 0; first < bucketCount; first += ranks.length) {
      const salt = (slot << 16) + first;
      const shuffled = ranks.toSorted((a, b) => mix(salt + a) - mix(salt + b));
      for (const [index, rank] of shuffled.entries()) sorted[first + index]?.splice(rank, 0, slot);
    }
  }
}

function compareRankings(a: readonly number[], b: readonly number[]): number {
  const rank = a.findIndex((slot, index) => slot !== b[index]);
  return rank < 0 ? 0 : a[rank]! - b[rank]!;
}
