import { isTurnSpent, laterTurn } from "./turns.ts";

/**
 * Works on at most `limit` items at a time, and gives the results in their order. After a failure no
 * further item is begun, and it rejects once those in progress have ended.
 */
export async function mapInParallel<T, R>(
  items: readonly T[],
  { limit, work }: { limit: number; work: (item: T) => Promise<R> },
): Promise<R[]> {
  const results: R[] = [];
  const errors: unknown[] = [];
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < items.length && errors.length === 0) {
      const index = next++;
      try {
        results[index] = await work(items[index]!);
      } catch (error) {
        errors.push(error);
      }
      // Work that finds all that it needs in a cache never waits for I/O.
      if (isTurnSpent()) await laterTurn();
    }
  };
  await Promise.all(Array.from({ length: Math.min(limit, items.length) }, worker));
  if (errors.length > 0) throw errors[0];
  return results;
}
