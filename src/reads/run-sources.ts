import type { Signal } from "../base/index.ts";
import {
  checkKind,
  isAnyKind,
  kindId,
  ownerLabel,
  type Kind,
  type KindName,
  type ObjectKey,
} from "../resource/index.ts";
import type { KindWatch } from "./kind-watch.ts";
import type { KindWatches } from "./kind-watches.ts";
import type { LiveSource } from "./source-set.ts";
import type { DeclaredSource } from "./source.ts";
import type { OnDemand, Sources } from "./target.ts";

interface Options {
  readonly watches: KindWatches;
  /** The items of `owns` and `reads` that are cached only while a key uses them: `anyKind`, and all in another cluster. */
  readonly items: readonly DeclaredSource[];
  readonly key: string;
  readonly signal: Signal;
  /** Stands around each wait for a cache. */
  readonly waitFor?: <T>(loading: Promise<T>) => Promise<T>;
}

/** The declared kind of child that has this name. */
export function declaredChildKind({ all }: Sources, name: KindName): Kind | undefined {
  return all.find(
    ({ role, kind }) =>
      role === "owns" && kind.kind === name.kind && kind.apiVersion === name.apiVersion,
  )?.kind;
}

/** The caches of one run in one cluster: the declared ones, and those that it has asked for. */
export class RunSources implements Sources, OnDemand {
  readonly onDemand: OnDemand = this;
  readonly #declared: Sources;
  readonly #options: Options;
  readonly #used = new Set<KindWatch>();
  /** By `kindId`. */
  readonly #added = new Map<string, LiveSource[]>();

  constructor(declared: Sources, options: Options) {
    this.#declared = declared;
    this.#options = options;
  }

  get all(): readonly LiveSource[] {
    return [...this.#declared.all, ...[...this.#added.values()].flat()];
  }

  get ownsAny(): boolean {
    return this.#options.items.some(({ role, kind }) => role === "owns" && isAnyKind(kind));
  }

  ofKind(kind: Kind): LiveSource[] {
    return this.#declared.ofKind(kind).concat(this.#added.get(kindId(kind)) ?? []);
  }

  mayOwn(name: KindName): boolean {
    return (
      declaredChildKind(this.#declared, name) !== undefined ||
      this.#itemsFor(name, "owns").length > 0
    );
  }

  async own(name: KindName | Kind): Promise<Kind | undefined> {
    const known = declaredChildKind(this.#declared, name);
    return known ?? (await this.#addAll(name, this.#itemsFor(name, "owns")))[0]?.kind;
  }

  /** The children's cache cannot say that some other object is absent, so such a read needs a cache of all. */
  async read(kind: Kind, key?: ObjectKey): Promise<void> {
    checkKind(kind);
    if (this.#declared.ofKind(kind).length > 0) return;
    const owns = this.#itemsFor(kind, "owns");
    const named = owns.filter((item) => !isAnyKind(item.kind));
    if (named.length > 0) await this.#addAll(kind, named);
    if (key !== undefined && this.ofKind(kind).some(({ view }) => view.get(key))) return;
    const reads = this.#itemsFor(kind, "reads");
    await this.#addAll(kind, reads.length > 0 ? reads : owns.map(withAllObjects));
  }

  /** After a run that has succeeded, the key holds only what it has used, and not for the `emptied` kinds of children. */
  finish(emptied: readonly KindName[]): void {
    const { watches, key } = this.#options;
    const isEmptied = ({ name, isOfChildren }: KindWatch): boolean =>
      isOfChildren &&
      emptied.some(({ apiVersion, kind }) => apiVersion === name.apiVersion && kind === name.kind);
    watches.release(key, (watch) => this.#used.has(watch) && !isEmptied(watch));
  }

  /** A run that has failed may not have got to all that it needs. */
  finishFailed(): void {
    const { watches, key } = this.#options;
    watches.release(key, (watch) => this.#used.has(watch) || watch.isUsable);
  }

  #addAll(kind: KindName | Kind, items: readonly DeclaredSource[]): Promise<LiveSource[]> {
    return Promise.all(
      items.map((item, index) =>
        this.#add(isAnyKind(item.kind) ? kind : item.kind, { declared: item, index }),
      ),
    );
  }

  async #add(
    kind: KindName | Kind,
    item: { declared: DeclaredSource; index: number },
  ): Promise<LiveSource> {
    const { watches, key, signal, waitFor } = this.#options;
    signal.throwIfAborted();
    const watch = watches.hold(key, { kind, ...item });
    this.#used.add(watch);
    const loading = watch.ready(key, signal);
    const source = await (waitFor && watch.isLoading ? waitFor(loading) : loading);
    const others = this.#added.get(kindId(source.kind)) ?? [];
    if (!others.includes(source)) this.#added.set(kindId(source.kind), [...others, source]);
    return source;
  }

  /** Those that name the kind, or else `anyKind`. */
  #itemsFor(name: KindName, role: DeclaredSource["role"]): DeclaredSource[] {
    const items = this.#options.items.filter((item) => item.role === role);
    const named = items.filter(
      ({ kind }) => kind.kind === name.kind && kind.apiVersion === name.apiVersion,
    );
    return named.length > 0 ? named : items.filter(({ kind }) => isAnyKind(kind)).slice(0, 1);
  }
}

function withAllObjects(owns: DeclaredSource): DeclaredSource {
  const labels = owns.filter.labels.filter(({ key }) => key !== ownerLabel);
  return { ...owns, role: "reads", isOwnedByLabel: false, filter: { ...owns.filter, labels } };
}
