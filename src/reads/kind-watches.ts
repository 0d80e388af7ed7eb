import { backoffDelay, settlesWithin, type Timer } from "../base/index.ts";
import type { Cluster } from "../cluster/index.ts";
import type { Kind, KindName } from "../resource/index.ts";
import { KindWatch } from "./kind-watch.ts";
import { SourceSet, type LiveSource, type SourceSetOptions } from "./source-set.ts";
import type { DeclaredSource } from "./source.ts";

interface Options extends Omit<SourceSetOptions, "onState"> {
  /** These keys have failed or waited for a kind that can now be used. */
  readonly onUsable: (keys: readonly string[]) => void;
}

const searchBackoff = { initialMs: 500, maxMs: 10_000, factor: 1.5 };
const maxCatchUpMs = 5_000;

/**
 * The caches of a controller for `anyKind`, or in another cluster. Each starts when a key first needs it, and ends when no
 * key does. They are apart from the declared caches, so that trouble with one holds up no other key.
 */
export class KindWatches {
  readonly #cluster: Cluster;
  readonly #options: Options;
  readonly #sources: SourceSet;
  readonly #watches = new Map<string, KindWatch>();
  /** By key, the IDs of the watches that it holds. */
  readonly #held = new Map<string, Set<string>>();
  #searchTimer: Timer | undefined;
  #searches = 0;

  constructor(cluster: Cluster, options: Options) {
    this.#cluster = cluster;
    this.#options = options;
    this.#sources = new SourceSet(cluster, {
      ...options,
      caches: { add: (cache) => options.caches.add({ ...cache, isOnDemand: true }) },
      onState: () => {
        for (const watch of this.#watches.values()) watch.update();
      },
    });
    this.#sources.start();
  }

  get size(): number {
    return this.#watches.size + this.#held.size;
  }

  get isLoading(): boolean {
    return [...this.#watches.values()].some(({ isLoading }) => isLoading);
  }

  /** Without a plural, the kind is looked for through discovery. `index` tells several items for one kind apart. */
  hold(
    key: string,
    { kind, declared, index }: { kind: KindName | Kind; declared: DeclaredSource; index: number },
  ): KindWatch {
    const id = `${declared.role} ${kind.apiVersion} ${kind.kind} ${index}`;
    const known = this.#watches.get(id);
    const watch = known ?? this.#create(kind, declared);
    this.#watches.set(id, watch);
    watch.holders.add(key);
    this.#held.set(key, (this.#held.get(key) ?? new Set<string>()).add(id));
    if ("plural" in kind) watch.open(kind);
    else if (known === undefined) void watch.resolve();
    return watch;
  }

  sourcesOf(key: string): LiveSource[] {
    return [...(this.#held.get(key) ?? [])].flatMap((id) => this.#watches.get(id)!.source ?? []);
  }

  /** Lets go of the key's watches, except those that pass the test. */
  release(key: string, isKept: (watch: KindWatch) => boolean = () => false): void {
    const ids = this.#held.get(key) ?? new Set();
    for (const id of ids) {
      const watch = this.#watches.get(id)!;
      if (isKept(watch)) continue;
      ids.delete(id);
      watch.forget(key);
      if (watch.holders.size > 0) continue;
      this.#watches.delete(id);
      watch.close();
    }
    if (ids.size === 0) this.#held.delete(key);
  }

  /** For keys that this replica has just won. A kind that is slow must not hold them all back. */
  async catchUp(signal: AbortSignal): Promise<void> {
    const usable = [...this.#watches.values()].filter(({ isUsable }) => isUsable);
    const catchingUp = Promise.all(usable.map(({ source }) => source!.view.catchUp(signal)));
    await settlesWithin(catchingUp, {
      timeoutMs: maxCatchUpMs,
      clock: this.#cluster.clock,
      signal,
    });
  }

  stop(): void {
    for (const key of this.#held.keys()) this.release(key);
    this.#searchTimer?.cancel();
    this.#sources.stop();
  }

  #create(name: KindName, declared: DeclaredSource): KindWatch {
    this.#searches = 0;
    return new KindWatch(name, {
      declared,
      sources: this.#sources,
      cluster: this.#cluster,
      onUsable: this.#options.onUsable,
      onUnresolved: () => this.#scheduleSearch(),
    });
  }

  /** No watch tells of a new kind without the right to watch CRDs. One read of discovery serves all that are missing. */
  #scheduleSearch(): void {
    this.#searchTimer ??= this.#cluster.clock.after(
      backoffDelay(++this.#searches, searchBackoff),
      () => {
        this.#searchTimer = undefined;
        for (const watch of this.#watches.values()) if (watch.isUnresolved) void watch.resolve();
      },
    );
  }
}
