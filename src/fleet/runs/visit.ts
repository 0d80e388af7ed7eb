import { ignore, isInstance, onAbort, deferred } from "../../base/index.ts";
import {
  addCachedPlaces,
  Children,
  forgetIfGone,
  ownedSubset,
  settleCreates,
  takeBackChildren,
  watchPlaces,
  type ChildrenOptions,
} from "../../children/index.ts";
import type { ApiClient } from "../../client/index.ts";
import { applyAll, type ApplyAllOptions } from "../../manifests/index.ts";
import { Reads, RunSources, type DeclaredSource } from "../../reads/index.ts";
import {
  checkKind,
  isAnyKind,
  kindId,
  RetryableError,
  type Kind,
  type Readiness,
} from "../../resource/index.ts";
import type { LiveFleet } from "../live-fleet.ts";
import type { Member } from "../member.ts";
import type { RunSetting } from "./run-setting.ts";
import type { Site } from "../sites.ts";
import { crowded, noteIdentity, optionsFor, userClientFor } from "./target.ts";

interface Opened {
  readonly options: ChildrenOptions;
  readonly sources: RunSources;
  readonly children: Children;
  readonly reads: Reads;
}

const noSources = { all: [], ofKind: () => [] };

/** All that one run does in one other cluster. It holds the cluster from its first use. */
export class Visit {
  readonly member: Member;
  readonly items: readonly DeclaredSource[];
  opened: Opened | undefined;
  /** The reconciler has used the cluster, and not only `ctx.prune`. */
  isWanted = false;
  hasListed = false;
  /** `prune(anyKind)` has been called, so a list that the run does not apply again is to go. */
  dropsUnusedList = false;
  /** Of calls that have failed although the cluster was connected. */
  readonly errors: unknown[] = [];
  readonly #live: LiveFleet;
  readonly #run: RunSetting;
  /** By `kindId`, the search for the owner's children of that kind. */
  readonly #gathered = new Map<string, Promise<void>>();
  #site: Site | undefined;
  #opening: Promise<Opened> | undefined;
  #state: string | undefined;
  #pending = 0;
  #wasUnavailable = false;
  #hasFailedCall = false;
  #isListing = false;

  constructor(member: Member, { live, run }: { live: LiveFleet; run: RunSetting }) {
    this.member = member;
    this.items = run.items.filter(({ fleet }) => fleet === live.fleet);
    this.#live = live;
    this.#run = run;
  }

  get isHeld(): boolean {
    return this.#site !== undefined;
  }

  /** It stays the same throughout the run. */
  get state(): string {
    this.hold().see(this.#run.key);
    this.#state ??= this.member.state === "removed" ? "unreachable" : this.member.state;
    this.#wasUnavailable ||= this.#state !== "connected";
    return this.#state;
  }

  get client(): ApiClient {
    const site = this.hold();
    site.see(this.#run.key);
    this.#wasUnavailable ||=
      this.member.state !== "connected" && this.member.state !== "connecting";
    return userClientFor(this.member, this.#run);
  }

  hold(): Site {
    // A call that comes after its run would hold the cluster for a key that may have gone.
    if (this.#site === undefined) this.#run.aborting.throwIfAborted();
    return (this.#site ??= this.#run.sites.hold(this.#run.key, this.member));
  }

  /** Whether the run may want children here that it has not got to. */
  get isInDoubt(): boolean {
    return this.#wasUnavailable || this.#pending > 0 || this.#hasFailedCall;
  }

  /** For a call of the reconciler's. With a kind of child, its cache is loaded first, and what a restore has left of it is taken back. */
  async use<T>(act: (opened: Opened) => Promise<T>, ownedKind?: Kind): Promise<T> {
    this.#pending += 1;
    try {
      return await this.upkeep(act, ownedKind);
    } catch (error) {
      this.#hasFailedCall = true;
      throw error;
    } finally {
      this.#pending -= 1;
    }
  }

  /** The same for pruning and tidying, whose failure leaves no doubt about what the run wants. */
  async upkeep<T>(act: (opened: Opened) => Promise<T>, ownedKind?: Kind): Promise<T> {
    let opened: Opened | undefined;
    try {
      opened = this.opened ?? (await (this.#opening ??= this.#open()));
      this.#assertConnected(opened);
      if (ownedKind !== undefined) await this.#gather(ownedKind, opened);
      return await act(opened);
    } catch (error) {
      if (opened) this.#assertConnected(opened);
      if (opened || !this.#wasUnavailable) this.errors.push(error);
      throw error;
    }
  }

  /** Where the kind's CRD has been deleted, its objects have gone with it. */
  prune(kind: Kind, wanted: ReadonlySet<string>): Promise<void> {
    return this.upkeep(async (opened) => {
      try {
        await this.#gather(kind, opened);
      } catch (error) {
        const isUnserved = isInstance(error, RetryableError) && error.reason === "KindNotServed";
        if (isUnserved && (await forgetIfGone(kind, opened.options))) return;
        throw error;
      }
      await opened.children.prune(kind, wanted);
    });
  }

  /** Two calls at once would each prune what the other applies. */
  async applyAll(
    manifests: readonly unknown[],
    given: ApplyAllOptions | undefined,
  ): Promise<Readiness> {
    if (this.#isListing)
      throw new TypeError(
        "An owner has one list in each cluster. Await applyAll before you call it again",
      );
    this.#isListing = true;
    this.hasListed ||= !given?.dryRun;
    return this.use(async ({ options, children }) => {
      await this.gatherAll(options);
      return applyAll(manifests, { options: given, children: options, wanted: children.wanted });
    }).finally(() => (this.#isListing = false));
  }

  async gatherAll(options: ChildrenOptions): Promise<void> {
    await watchPlaces(options);
    await takeBackChildren(options);
  }

  #assertConnected({ options }: Opened): void {
    if (options.cluster === this.member.connected) return;
    this.#wasUnavailable = true;
    throw this.member.unavailability();
  }

  #gather(kind: Kind, { sources, options }: Opened): Promise<void> {
    if (isAnyKind(kind)) return this.gatherAll(options);
    checkKind(kind);
    const gather = async (): Promise<void> => {
      if ((await sources.own(kind)) === undefined)
        throw new TypeError(
          `${kind.kind} is not a declared child in these clusters. Add { kind: ${kind.kind}, in: fleet } to the controller's owns`,
        );
      await takeBackChildren(options);
      await addCachedPlaces(options);
    };
    const gathering = this.#gathered.get(kindId(kind)) ?? gather();
    this.#gathered.set(kindId(kind), gathering);
    return gathering;
  }

  async #open(): Promise<Opened> {
    const { member, items } = this;
    const run = this.#run;
    const { key, aborting, home } = run;
    const site = this.hold();
    const hub =
      items.some(({ role }) => role === "owns") || home.inventory?.data.clusters
        ? await this.#live.hubId()
        : "";
    try {
      if (member.state === "connecting") await this.#waitFor(member.decided);
      if (site.catchingUp) await this.#waitFor(site.catchingUp);
    } finally {
      site.see(key);
    }
    const { watches } = site;
    if (member.connected === undefined || watches === undefined) {
      this.#wasUnavailable = true;
      throw member.unavailability();
    }
    const sources = new RunSources(noSources, {
      watches,
      items,
      key,
      signal: aborting,
      waitFor: (loading) => this.#waitFor(loading),
    });
    const options = optionsFor(member, { run, sources, hub });
    await noteIdentity(member, run);
    await settleCreates(options);
    const reads = new Reads(options, {
      home: { kind: home.owner.kind, namespace: home.owner.metadata.namespace },
      aborting,
      observer: options.observer,
      owned: (kind) => ownedSubset(kind, options),
    });
    this.opened = { options, sources, reads, children: new Children(options) };
    return this.opened;
  }

  async #waitFor<T>(promise: Promise<T>): Promise<T> {
    const { waits, name } = this.member;
    const { aborting } = this.#run;
    promise.catch(ignore);
    if (waits.isCrowdedFor(this.#run))
      throw new RetryableError(`The cluster ${name} is slow, and ${crowded}`, {
        reason: "ClusterUnreachable",
      });
    const aborted = deferred<never>();
    const stopListening = onAbort(aborting, () => aborted.reject(aborting.reason));
    const endWait = waits.begin(this.#run);
    try {
      return await Promise.race([promise, aborted.promise]);
    } finally {
      stopListening();
      endWait();
    }
  }
}
