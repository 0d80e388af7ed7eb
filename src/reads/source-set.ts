import { ignore, type Logger } from "../base/index.ts";
import type { Change, UsedView, View } from "../cache/index.ts";
import type { Cluster } from "../cluster/index.ts";
import { checkKind, kindId, type Kind } from "../resource/index.ts";
import { selectionFor, type DeclaredSource } from "./source.ts";

export interface LiveSource extends DeclaredSource {
  readonly view: View;
}

export interface SourceSetOptions {
  readonly user: string;
  /** They apply to each source that lists none of its own. */
  readonly namespaces: readonly string[] | undefined;
  readonly logger: Logger;
  /** Where each cache is announced for as long as it is in the set. */
  readonly caches: { add(cache: UsedView): () => void };
  readonly onChange?: (source: DeclaredSource, change: Change) => void;
  /** A cache has synced, failed or recovered, or the set has changed. */
  readonly onState?: () => void;
}

interface Held {
  readonly source: LiveSource;
  readonly withdraw: () => void;
  holders: number;
}

/** The caches of one user. They share the cluster's informers with all others that select the same. */
export class SourceSet {
  readonly #cluster: Cluster;
  readonly #options: SourceSetOptions;
  readonly #held = new Map<DeclaredSource, Held>();
  #all: readonly LiveSource[] = [];
  #isStarted = false;

  constructor(cluster: Cluster, options: SourceSetOptions) {
    this.#cluster = cluster;
    this.#options = options;
  }

  /** In the order in which they were acquired. */
  get all(): readonly LiveSource[] {
    return this.#all;
  }

  /** Whether a read of any of them gives a true result. */
  get isUsable(): boolean {
    return this.#all.every(
      ({ view, isOptional }) =>
        view.isSynced && !view.isHandingOver && (isOptional || view.isServed),
    );
  }

  /** The cache stays until all who have acquired it have released it. In a started set it starts at once. */
  acquire(declared: DeclaredSource): { source: LiveSource; release: () => void } {
    const held = this.#held.get(declared) ?? this.#open(declared);
    held.holders += 1;
    let isReleased = false;
    const release = (): void => {
      if (isReleased || this.#held.get(declared) !== held) return;
      isReleased = true;
      held.holders -= 1;
      if (held.holders > 0) return;
      this.#close(declared);
      this.#options.onState?.();
    };
    return { source: held.source, release };
  }

  ofKind(kind: Kind): LiveSource[] {
    checkKind(kind);
    const id = kindId(kind);
    return this.#all.filter((source) => kindId(source.kind) === id);
  }

  start(): void {
    this.#isStarted = true;
    for (const { view } of this.#all) view.start();
  }

  /** Releases them all. A read that is still under way finds a stopped cache, and not an undeclared kind. */
  stop(): void {
    const last = this.#all;
    this.#isStarted = false;
    for (const declared of this.#held.keys()) this.#close(declared);
    this.#all = last;
  }

  #open(declared: DeclaredSource): Held {
    const { user, namespaces, logger, caches, onChange, onState = ignore } = this.#options;
    const listener = { onChange: (change: Change) => onChange?.(declared, change), onState };
    const view = this.#cluster.view(selectionFor(declared, namespaces), { logger, listener });
    const source = { ...declared, view };
    const withdraw = caches.add({ user, view, isOptional: declared.isOptional });
    const held = { source, withdraw, holders: 0 };
    this.#held.set(declared, held);
    this.#all = [...this.#all, source];
    if (this.#isStarted) view.start();
    return held;
  }

  #close(declared: DeclaredSource): void {
    const { source, withdraw } = this.#held.get(declared)!;
    this.#held.delete(declared);
    this.#all = this.#all.filter((each) => each !== source);
    withdraw();
    source.view.stop();
  }
}
