import {
  backoffDelay,
  checkOptionNames,
  ignore,
  isInstance,
  settlesWithin,
} from "../../base/index.ts";
import { isOrphaning, tidyPlaces } from "../../children/index.ts";
import { publicTextOf } from "../../client/index.ts";
import { Secret } from "../../kinds/index.ts";
import { checkFleet, type Fleet } from "../../reads/index.ts";
import {
  checkDnsLabel,
  isAnyKind,
  isSameType,
  parseLabelSelector,
  RetryableError,
  TerminalError,
  type Kind,
  type LabelSelector,
} from "../../resource/index.ts";
import { ownsIn } from "../owns-in.ts";
import { sameClusters } from "./aliases.ts";
import type { LiveFleet } from "../live-fleet.ts";
import type { Member } from "../member.ts";
import { noteRemovals, releaseClusters } from "./release.ts";
import type { RunSetting } from "./run-setting.ts";
import { Visit } from "./visit.ts";

/** The options of `ctx.clusters`. */
export interface ClustersOptions {
  /** Of the clusters' Secrets. Default: the object's own. */
  readonly namespace?: string | undefined;
  readonly allNamespaces?: boolean | undefined;
  readonly labels?: LabelSelector | undefined;
}

/** After a restart, a status should not say for a moment that the owner's clusters are connecting. */
const reconnectMs = 1_000;
const retrying = { initialMs: 250, maxMs: 60_000, jitter: 0.2 };

/** One run's work in other clusters. */
export class FleetRun {
  readonly #run: RunSetting;
  readonly #visits = new Map<Member, Visit>();

  constructor(run: RunSetting) {
    this.#run = run;
  }

  async select(fleet: Fleet, options: ClustersOptions = {}): Promise<Visit[]> {
    const { sites, home, aborting } = this.#run;
    const live = sites.liveOf(checkFleet(fleet, "The first argument of ctx.clusters"));
    const labels = [...live.view.selection.labels, ...parseLabelSelector(options.labels)];
    const query = { namespace: this.#namespaceFor(options), labels };
    home.observer.onRead({ kind: Secret, query });
    const visits = live.select(query).map((member) => this.#visit(member, live));
    for (const visit of visits) visit.isWanted = true;

    const inUse = visits.filter(({ member }) => home.inventory?.data.clusters?.has(member.name));
    for (const visit of inUse) visit.hold();
    const connecting = inUse
      .map(({ member }) => member)
      .filter(({ state }) => state === "connecting");
    const { clock } = home.cluster;
    const timeoutMs =
      Math.max(...connecting.map(({ connectingSince }) => connectingSince)) +
      reconnectMs -
      clock.now();
    if (timeoutMs > 0)
      await settlesWithin(Promise.all(connecting.map(({ decided }) => decided)), {
        timeoutMs,
        clock,
        signal: aborting.signal,
      });
    return visits;
  }

  /** In each cluster of the inventory. One that fails or cannot be reached is tried again later, and fails no run. */
  async prune(kind: Kind): Promise<void> {
    const { home } = this.#run;
    const entries = [...(home.inventory?.data.clusters ?? [])];
    const visits = entries
      .filter(
        ([, { places }]) => isAnyKind(kind) || places.some((place) => isSameType(place, kind)),
      )
      .flatMap(([name]) => this.#visitsTo(name))
      .filter(({ items }) => ownsIn(items, kind));
    await Promise.all(this.#pruneIn(visits, kind).map((pruning) => pruning.catch(ignore)));
  }

  async pruneOne(visit: Visit, kind: Kind): Promise<void> {
    await Promise.all(this.#pruneIn([visit], kind));
  }

  /** After a reconcile that has succeeded. */
  async tidy(): Promise<void> {
    const visits = [...this.#visits.values()];
    const unused = this.#withUnusedLists(visits);
    const work = async (visit: Visit): Promise<void> => {
      if (unused.has(visit)) await visit.applyAll([], { anywhere: true });
      if (visit.opened?.options.inventory && !visit.isInDoubt)
        await visit.upkeep(({ options }) => tidyPlaces(options, { isThorough: false }));
    };
    await Promise.allSettled(visits.map(work));
    await noteRemovals(this.#run);
  }

  /** For a deleted owner. Resolves to what it still waits for, if anything. */
  release(): Promise<string | undefined> {
    return releaseClusters(this.#run, (name) => this.#visitsTo(name)[0]);
  }

  /** Gives the delay after which calls that have failed are to be tried again, as the reconciler may have caught their errors. */
  finish({ hasFailed }: { hasFailed: boolean }): number | undefined {
    const { sites, key, home, memory } = this.#run;
    const recorded = home.inventory?.data.clusters;
    for (const visit of this.#visits.values()) {
      const { opened, member } = visit;
      if (hasFailed || visit.isInDoubt || visit.errors.length > 0) opened?.sources.finishFailed();
      else if (opened) {
        opened.sources.finish([]);
        const { children } = memory.clusters.get(member.name) ?? {};
        for (const id of children?.keys() ?? [])
          if (!opened.children.wanted.has(id)) children!.delete(id);
      }
    }
    if (hasFailed) return undefined;
    for (const name of memory.clusters.keys())
      if (!recorded?.has(name)) memory.clusters.delete(name);
    sites.release(key, (member) => {
      const visit = this.#visits.get(member);
      return (
        visit !== undefined &&
        visit.isHeld &&
        (visit.isWanted || recorded?.has(member.name) === true)
      );
    });
    return this.#noteErrors();
  }

  #withUnusedLists(visits: readonly Visit[]): Set<Visit> {
    const dropping = visits.filter(({ dropsUnusedList }) => dropsUnusedList);
    if (dropping.length === 0) return new Set();
    const groupOf = sameClusters(visits, this.#run.home.inventory?.data.clusters);
    return new Set(
      dropping.filter((visit) => {
        const { isInDoubt, hasListed } = groupOf(visit);
        return !isInDoubt && !hasListed;
      }),
    );
  }

  #noteErrors(): number | undefined {
    const { memory, warn, home } = this.#run;
    const failed = [...this.#visits.values()].filter(({ errors }) => errors.length > 0);
    memory.failures = failed.length > 0 ? memory.failures + 1 : 0;
    if (failed.length === 0) return undefined;
    const [error] = failed[0]!.errors;
    const { name: cluster } = failed[0]!.member;
    const where = `A call to the cluster ${cluster}${failed.length > 1 ? ` and ${failed.length - 1} more` : ""} has failed`;
    const isPublic = isInstance(error, RetryableError) || isInstance(error, TerminalError);
    warn(where, error);
    this.#run.record({
      reason: "ClusterCallFailed",
      message: `${where}: ${isPublic ? error.message : publicTextOf(error)}`,
    });
    const isFinal = failed.every(({ errors }) =>
      errors.every((each) => isInstance(each, TerminalError)),
    );
    return isFinal
      ? undefined
      : backoffDelay(memory.failures, { ...retrying, random: home.cluster.random });
  }

  /** Two Secrets may lead to one cluster, so what the run wants through either is spared. */
  #pruneIn(visits: readonly Visit[], kind: Kind): Promise<void>[] {
    const { home } = this.#run;
    if (isOrphaning(home.owner, home.memory)) return [];
    const groupOf = sameClusters([...this.#visits.values()], home.inventory?.data.clusters);
    return visits.map(async (visit) => {
      const { isInDoubt, wanted } = groupOf(visit);
      if (isInDoubt) return;
      // The run may yet call applyAll, so its list is dropped only at the run's end.
      visit.dropsUnusedList ||= isAnyKind(kind);
      await visit.prune(kind, wanted);
    });
  }

  #namespaceFor(options: ClustersOptions): string | undefined {
    checkOptionNames(options, {
      of: "ctx.clusters",
      known: ["namespace", "allNamespaces", "labels"],
    });
    const { kind, metadata } = this.#run.home.owner;
    if (options.allNamespaces && options.namespace !== undefined)
      throw new TypeError("ctx.clusters takes namespace or allNamespaces, not both");
    if (options.allNamespaces) return undefined;
    const namespace = options.namespace ?? metadata.namespace;
    if (namespace !== undefined) return checkDnsLabel(namespace, "The namespace in ctx.clusters");
    throw new TypeError(
      `${kind} is cluster-scoped, so ctx.clusters needs namespace or allNamespaces`,
    );
  }

  #visitsTo(name: string): Visit[] {
    return this.#run.sites.fleets.flatMap((live) => {
      const member = live.members.get(name);
      return member ? this.#visit(member, live) : [];
    });
  }

  #visit(member: Member, live: LiveFleet): Visit {
    const visit = this.#visits.get(member) ?? new Visit(member, { live, run: this.#run });
    this.#visits.set(member, visit);
    return visit;
  }
}
