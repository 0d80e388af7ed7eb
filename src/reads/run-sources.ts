import type { Signal } from "../base/index.ts";
import { checkKind, kindId, type Kind, type KindName, type ObjectKey } from "../resource/index.ts";
import type { KindWatch } from "./kind-watch.ts";
import type { KindWatches } from "./kind-watches.ts";
import type { LiveSource } from "./source-set.ts";
import type { DeclaredSource } from "./source.ts";
import type { OnDemand, Sources } from "./target.ts";

interface Options {
  readonly watches: KindWatches;
  /** The items `anyKind` of the controller's `owns` and `reads`. */
  readonly anyKinds: readonly DeclaredSource[];
  readonly key: string;
  readonly signal: Signal;
}

/** The declared kind of child that has this name. */
export function declaredChildKind({ all }: Sources, name: KindName): Kind | undefined {
  return all.find(
    ({ role, kind }) =>
      role === "owns" && kind.kind === name.kind && kind.apiVersion === name.apiVersion,
  )?.kind;
}

/** The caches of one run of a controller with `anyKind`: the declared ones, and those that it has asked for. */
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
    return this.#anyKindIn("owns") !== undefined;
  }

  ofKind(kind: Kind): LiveSource[] {
    return this.#declared.ofKind(kind).concat(this.#added.get(kindId(kind)) ?? []);
  }

  async own(name: KindName | Kind): Promise<Kind | undefined> {
    const declared = this.#anyKindIn("owns");
    const known = declaredChildKind(this.#declared, name);
    return known ?? (declared && (await this.#add(name, declared)).kind);
  }

  /** The children's cache cannot say that some other object is absent, so such a read needs a cache of all. */
  async read(kind: Kind, key?: ObjectKey): Promise<void> {
    checkKind(kind);
    if (this.#declared.ofKind(kind).length > 0) return;
    if (key !== undefined && this.ofKind(kind).some(({ view }) => view.get(key))) return;
    await this.#add(kind, this.#anyKindIn("reads") ?? this.#readsLikeOwns());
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

  async #add(kind: KindName | Kind, declared: DeclaredSource): Promise<LiveSource> {
    const { watches, key, signal } = this.#options;
    signal.throwIfAborted();
    const watch = watches.hold(key, { kind, declared });
    this.#used.add(watch);
    const source = await watch.ready(key, signal);
    const others = this.#added.get(kindId(source.kind)) ?? [];
    if (!others.includes(source)) this.#added.set(kindId(source.kind), [...others, source]);
    return source;
  }

  #anyKindIn(role: DeclaredSource["role"]): DeclaredSource | undefined {
    return this.#options.anyKinds.find((each) => each.role === role);
  }

  #readsLikeOwns(): DeclaredSource {
    const owns = this.#anyKindIn("owns")!;
    return {
      ...owns,
      role: "reads",
      isOwnedByLabel: false,
      filter: { ...owns.filter, labels: [] },
    };
  }
}
