// The children that an earlier call applied, and that the list no longer has.
import type { Entry } from "../cache/index.ts";
import {
  handOver,
  isOrphaning,
  labelSources,
  letGoAll,
  listPlace,
  removeInOrder,
  stageOf,
  successorOf,
  toBeDeleted,
  watchPlaces,
  withdrawRequest,
  type ChildrenOptions,
  type Found,
} from "../children/index.ts";
import {
  controllerOf,
  formatKey,
  identityOf,
  isListed,
  ownerLabel,
  successorLabel,
  type KindName,
} from "../resource/index.ts";
import type { Item } from "./plan.ts";

function idOf(kind: KindName, key: string): string {
  return `${identityOf(kind, { name: "" }).type}/${key}`;
}

function found(entry: Entry): Found {
  return { kind: entry.kind, object: entry.read() };
}

export class Dropped {
  readonly #items: readonly Item[];
  readonly #ids: ReadonlySet<string>;
  readonly #options: ChildrenOptions;

  constructor(items: readonly Item[], options: ChildrenOptions) {
    this.#items = items;
    this.#ids = new Set(items.map(({ id }) => id));
    this.#options = options;
  }

  /**
   * Hands children to the owners that wait for them, and stops waiting for those that are no longer
   * listed. It deletes nothing, and comes before any apply, so that two owners can swap children.
   */
  async handOver(): Promise<void> {
    const options = this.#options;
    // An owner by reference has no finalizer, so when it is deleted it hands nothing over.
    for (const entry of this.#labelled(successorLabel)) {
      const isLeft =
        !controllerOf(entry.owners) && !entry.labels?.[ownerLabel] && successorOf(entry.read());
      if (isLeft) await handOver(found(entry), options);
    }
    for (const entry of this.#unlisted(this.#labelled(successorLabel)))
      await withdrawRequest(found(entry), options);
    const members = this.#members();
    const awaited = this.#unlisted(members)
      .map(found)
      .filter(({ object }) => isListed(object.metadata) && successorOf(object));
    if (awaited.length > 0)
      await letGoAll(awaited, { ...options, containers: this.#containers(members) });
  }

  /** Resolves to what it still waits for, if anything. */
  async prune(): Promise<string | undefined> {
    const options = this.#options;
    if (isOrphaning(options.owner, options.memory)) return undefined;
    const [failure] = await watchPlaces(options);
    const cached = this.#cached();
    const unwatched = await this.#unwatched();
    if (cached.length + unwatched.length === 0 && failure === undefined) return undefined;
    // Without a kind's cache it is not known what a Namespace holds, or what must go first.
    if (failure !== undefined) throw failure as Error;
    const removing = {
      ...options,
      staying: this.#staying(),
      containers: this.#containers(this.#members()),
    };
    return (
      (await removeInOrder(unwatched, { ...removing, tiesByLabel: true })) ??
      removeInOrder(cached, removing)
    );
  }

  async preview(): Promise<Found[]> {
    const dropped = [...this.#cached(), ...(await this.#unwatched())];
    return toBeDeleted(dropped, this.#staying()).filter(
      ({ object }) => !object.metadata.deletionTimestamp,
    );
  }

  #staying(): Parameters<typeof toBeDeleted>[1] {
    const listed = this.#items.flatMap(({ listed, definedAs, key }) => {
      const kind = listed?.child.kind ?? definedAs;
      return kind ? { kind, namespace: key.namespace } : [];
    });
    // The reconciler may have other children, which it applies one by one.
    const others = this.#members().filter((entry) => !isListed(entry.read().metadata));
    return [...listed, ...others];
  }

  #cached(): Found[] {
    return this.#unlisted(this.#members())
      .map(found)
      .filter(({ object }) => isListed(object.metadata));
  }

  /** In the places of kinds that the controller no longer declares. */
  async #unwatched(): Promise<Found[]> {
    const options = this.#options;
    const { inventory, sources, owner } = options;
    const places = sources.onDemand?.ownsAny ? [] : (inventory?.data.places ?? []);
    const lists: Found[][] = [];
    for (const place of places.filter(
      (each) => each.listedAs !== undefined && labelSources(each, sources).length === 0,
    ))
      lists.push(
        await listPlace(place, { ...options, selector: `${ownerLabel}=${owner.metadata.uid}` }),
      );
    return lists
      .flat()
      .filter(
        ({ kind, object: { metadata } }) =>
          isListed(metadata) && !this.#ids.has(idOf(kind, formatKey(metadata))),
      );
  }

  #containers(members: readonly Entry[]): Found[] {
    return members.filter(({ kind }) => stageOf(kind) === "foundations").map(found);
  }

  /** One object can be in several caches, under other API versions and even in other groups. */
  #unlisted(entries: readonly Entry[]): Entry[] {
    const isWanted = ({ kind, key }: Entry): boolean => this.#ids.has(idOf(kind, key));
    const others = entries.filter((entry) => !isWanted(entry));
    if (others.length === 0) return others;
    const wanted = new Set(entries.filter(isWanted).map(({ uid }) => uid));
    return [
      ...new Map(
        others.filter(({ uid }) => !wanted.has(uid)).map((entry) => [entry.uid, entry]),
      ).values(),
    ];
  }

  #members(): Entry[] {
    const { sources, owner } = this.#options;
    const { namespace, uid: ownerUid } = owner.metadata;
    const referenced = sources.all
      .filter(({ role, isOwnedByLabel }) => role === "owns" && !isOwnedByLabel)
      .flatMap(({ view }) => view.find({ namespace, ownerUid }));
    return [...referenced, ...this.#labelled(ownerLabel)];
  }

  #labelled(key: string): Entry[] {
    const { sources, owner } = this.#options;
    const labels = [{ key, operator: "In", values: [owner.metadata.uid] }] as const;
    return sources.all
      .filter(({ role }) => role === "owns")
      .flatMap(({ view }) => view.find({ labels }));
  }
}
