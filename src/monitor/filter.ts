import { messageOf } from "../base/index.ts";
import type { Entry } from "../cache/index.ts";

export type Outcome = { readonly value: unknown } | { readonly problem: string };

/** Gives objects their values. */
export interface ValueFilter {
  /** One outcome for each entry, in order. It rejects only when the filter is of no use at all. */
  evaluate(entries: readonly Entry[]): Promise<Outcome[]>;
  close(): Promise<void>;
}

export function selectFilter(select: (object: never) => unknown): ValueFilter {
  const outcomeOf = (entry: Entry): Outcome => {
    try {
      const value = select(entry.read() as never);
      if (!(value instanceof Promise)) return { value };
      value.catch(() => {});
      return { problem: "select must return its value, not a promise" };
    } catch (error) {
      return { problem: messageOf(error) };
    }
  };
  return { evaluate: async (entries) => entries.map(outcomeOf), close: async () => {} };
}
