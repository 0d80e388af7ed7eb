import { deferred, settlesWithin, type Clock } from "../base/index.ts";
import type { Collection } from "../client/index.ts";
import { compareResourceVersions, formatKey } from "../resource/index.ts";
import type { Store } from "./storage/store.ts";

interface Options {
  /** The informer's objects, as metadata. */
  readonly collection: Collection;
  readonly store: Store;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** How far the watch has got. */
  readonly position: () => string;
  /** Each is called after a watch event has been stored. */
  readonly observers: Set<(key: string) => void>;
  /** The store is as the server was at this resourceVersion, which the watch has not reached. */
  readonly skipTo: (resourceVersion: string) => void;
}

/** A watch that works delivers what the server has within this time. */
const watchDelayMs = 1_000;

/**
 * Waits until a store is at least as new as the server is now, and resolves to false if the watch
 * is too slow for that. A quiet watch does not tell how far it has got, so the store is compared
 * with a consistent list of metadata, which costs far less than the objects do.
 */
export async function awaitServerState(options: Options): Promise<boolean> {
  const { collection, store, clock, signal, position, observers, skipTo } = options;
  const listed = new Map<string, string>();
  const resourceVersion = await collection.list({
    signal,
    pageSize: 2_000,
    onItem: (raw) => listed.set(formatKey(raw), raw.resourceVersion),
  });
  const differing = new Set<string>();
  const compare = (key: string): void => {
    if (store.get(key)?.resourceVersion === listed.get(key)) differing.delete(key);
    else differing.add(key);
  };
  const reached = deferred();
  const check = (): void => {
    const order = compareResourceVersions(position(), resourceVersion);
    if (order === undefined || (order < 0 && differing.size > 0)) return;
    if (order < 0) skipTo(resourceVersion);
    reached.resolve();
  };
  const observer = (key: string): void => {
    compare(key);
    check();
  };

  for (const key of listed.keys()) compare(key);
  for (const { key } of store.values()) compare(key);
  observers.add(observer);
  check();
  const hasReached = await settlesWithin(reached.promise, {
    timeoutMs: watchDelayMs,
    clock,
    signal,
  });
  observers.delete(observer);
  return hasReached;
}
