import { hash } from "node:crypto";

/** Numbers from 0 up to 1, the same ones for the same seed. */
export function seeded(seed: number | string): () => number {
  let count = 0;
  return () => parseInt(hash("sha1", `${seed} ${count++}`).slice(0, 8), 16) / 2 ** 32;
}

export function shuffled<T>(items: readonly T[], random: () => number): T[] {
  return items
    .map((item) => ({ item, rank: random() }))
    .toSorted((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}
