import { messageOf } from "../base/index.ts";
import type { Entry } from "../cache/index.ts";
import type { FilterResult } from "../jq/index.ts";

/** Gives objects their values. */
export interface ValueFilter {
  /** One result for each entry, in order. It rejects only when the filter is of no use at all. */
  evaluate(entries: readonly Entry[]): Promise<FilterResult[]>;
  close(): Promise<void>;
}

export function selectFilter(select: (object: never) => unknown): ValueFilter {
  const resultOf = (entry: Entry): FilterResult => {
    try {
      const value = select(entry.read() as never);
      if (!(value instanceof Promise)) return { value };
      value.catch(() => {});
      return { problem: "select must return its value, not a promise" };
    } catch (error) {
      return { problem: messageOf(error) };
    }
  };
  return { evaluate: async (entries) => entries.map(resultOf), close: async () => {} };
}
