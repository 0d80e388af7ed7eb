import { ignore, SetMap, type Logger } from "../base/index.ts";
import type { Change, UsedView } from "../cache/index.ts";
import type { Cluster } from "../cluster/index.ts";
import { KindWatches, type DeclaredSource, type Fleet } from "../reads/index.ts";
import type { LiveFleet } from "./live-fleet.ts";
import type { Member } from "./member.ts";

interface Options {
  readonly fleets: readonly LiveFleet[];
  /** The controller's name. */
  readonly user: string;
  readonly logger: Logger;
  readonly caches: { add(cache: UsedView): () => void };
  readonly onChange: (source: DeclaredSource, change: Change, cluster: string) => void;
  /** What these keys have seen of a cluster no longer holds. */
  readonly onOutdated: (keys: readonly string[], cluster: string) => void;
}

/** One controller's presence in one cluster: the keys that use it, and their caches. */
export class Site {
  /** It is there while the cluster is connected. */
  watches: KindWatches | undefined;
  /** After this replica has won keys, until the caches show what the last holder did. */
  catchingUp: Promise<void> | undefined;
  /** By key, the connection or else the state that its last run has seen. */
  readonly holders = new Map<string, Cluster | string | undefined>();
  readonly #member: Member;
  readonly #options: Options;
  readonly #release: () => void;
  #cluster: Cluster | undefined;

  constructor(member: Member, options: Options) {
    this.#member = member;
    this.#options = options;
    this.#release = member.hold(() => this.#follow());
    this.#follow();
  }

  /** The key runs again when the cluster is no longer as it was at its run's first call of this. */
  see(key: string): void {
    if (this.holders.has(key)) this.holders.set(key, this.holders.get(key) ?? this.#situation);
  }

  close(): void {
    this.watches?.stop();
    this.watches = undefined;
    this.#release();
  }

  get #situation(): Cluster | string {
    return this.#member.connected ?? this.#member.state;
  }

  #follow(): void {
    const { name, connected } = this.#member;
    const { user, logger, caches, onChange, onOutdated } = this.#options;
    if (connected !== this.#cluster) {
      this.watches?.stop();
      this.#cluster = connected;
      this.watches =
        connected &&
        new KindWatches(connected, {
          user,
          namespaces: undefined,
          logger: logger.child({ cluster: name }),
          caches: { add: (cache) => caches.add({ ...cache, cluster: name }) },
          onChange: (source, change) => onChange(source, change, name),
          onUsable: (keys) => onOutdated(keys, name),
        });
    }
    const outdated = [...this.holders].filter(
      ([, seen]) => seen !== undefined && seen !== this.#situation,
    );
    onOutdated(
      outdated.map(([key]) => key),
      name,
    );
  }
}

/** The other clusters that one controller's keys use. Each is held until no key does. */
export class Sites {
  readonly #options: Options;
  readonly #sites = new Map<Member, Site>();
  readonly #held = new SetMap<string, Member>();

  constructor(options: Options) {
    this.#options = options;
  }

  get fleets(): readonly LiveFleet[] {
    return this.#options.fleets;
  }

  get size(): number {
    return this.#sites.size;
  }

  get isLoading(): boolean {
    return [...this.#sites.values()].some(({ watches }) => watches?.isLoading);
  }

  liveOf(fleet: Fleet): LiveFleet {
    const live = this.fleets.find((each) => each.fleet === fleet);
    if (live === undefined)
      throw new TypeError(
        "These clusters were declared on another operator, or this controller has in, and so works within one cluster",
      );
    return live;
  }

  /** Once in each run that uses the cluster. */
  hold(key: string, member: Member): Site {
    const site = this.#sites.get(member) ?? new Site(member, this.#options);
    this.#sites.set(member, site);
    this.#held.add(key, member);
    site.holders.set(key, undefined);
    return site;
  }

  heldBy(key: string): { member: Member; site: Site }[] {
    return [...(this.#held.get(key) ?? [])].map((member) => ({
      member,
      site: this.#sites.get(member)!,
    }));
  }

  /** Those of the key's clusters that are not connected. */
  cutOffFrom(key: string): Member[] {
    return this.heldBy(key).flatMap(({ member, site }) => (site.watches ? [] : member));
  }

  /** Lets go of the key's clusters, except those that pass the test. */
  release(key: string, isKept: (member: Member) => boolean = () => false): void {
    if (this.#sites.size === 0) return;
    for (const { member, site } of this.heldBy(key)) {
      if (isKept(member)) continue;
      this.#held.delete(key, member);
      site.holders.delete(key);
      site.watches?.release(key);
      if (site.holders.size > 0) continue;
      this.#sites.delete(member);
      site.close();
    }
  }

  /** Only the work on each cluster waits for it. */
  catchUp(signal: AbortSignal): void {
    for (const site of this.#sites.values()) {
      const done = site.watches
        ?.catchUp(signal)
        .catch(ignore)
        .finally(() => {
          if (site.catchingUp === done) site.catchingUp = undefined;
        });
      site.catchingUp = done;
    }
  }

  stop(): void {
    for (const site of this.#sites.values())
      for (const key of site.holders.keys()) this.release(key);
  }
}
