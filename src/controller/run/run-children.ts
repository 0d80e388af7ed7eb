import {
  addCachedPlaces,
  Children,
  takeBackChildren,
  watchPlaces,
  type ChildrenOptions,
} from "../../children/index.ts";
import type { ApiClient } from "../../client/index.ts";
import { applyAll, type ApplyAllOptions } from "../../manifests/index.ts";
import { RunSources, type RunObserver } from "../../reads/index.ts";
import type { Readiness } from "../../resource/index.ts";
import { Finalizing } from "../finalizing/finalizing.ts";
import type { Primary } from "./primary.ts";
import type { RunHost, RunInput } from "./run-input.ts";

interface Options {
  readonly host: RunHost;
  readonly input: RunInput;
  readonly client: ApiClient;
  readonly observer: RunObserver;
  readonly report: ChildrenOptions["report"];
}

const otherOwnersPollMs = 100;
/** A run that takes longer than this holds back no other owner's pruning. */
const maxOtherOwnersMs = 60_000;

/** All that one run does with its object's children in the cluster. */
export class RunChildren {
  readonly finalizing: Finalizing;
  readonly options: ChildrenOptions;
  readonly children: Children;
  readonly #host: RunHost;
  readonly #input: RunInput;
  readonly #anyKinds: RunSources | undefined;
  #awaitsOtherOwners = false;
  #isApplyingAll = false;

  constructor(primary: Primary, { host, input, client, observer, report }: Options) {
    const { object: owner, record, aborting: signal } = input;
    const { cluster, kindWatches: watches, fieldManager, annotation, labels, fieldSets } = host;
    const { kind, anyKinds } = host.declaration;
    this.#host = host;
    this.#input = input;
    this.#anyKinds =
      watches &&
      new RunSources(host.sources, { watches, items: anyKinds, key: record.key, signal });
    this.finalizing = new Finalizing(primary, {
      host,
      record,
      presence: input.presence,
      isResync: input.triggers.some(({ type }) => type === "resync"),
      children: {
        kind,
        owner,
        fieldManager,
        annotation,
        labels,
        fieldSets,
        client,
        ownerClient: client,
        operatorClient: client,
        cluster,
        sources: this.#anyKinds ?? host.sources,
        memory: record,
        observer,
        report,
        mustAwaitOtherOwners: () => this.#mustAwaitOtherOwners(),
      },
    });
    this.options = this.finalizing.children;
    this.children = new Children(this.options);
  }

  /** When the key must run again for its children's sake. */
  get againAfterMs(): number | undefined {
    return this.#awaitsOtherOwners ? otherOwnersPollMs : undefined;
  }

  /** Comes before the reconciler, so that it finds all the owner's children. */
  async gather(): Promise<void> {
    const { options } = this;
    if (options.inventory) await watchPlaces(options);
    await takeBackChildren(options);
    if (options.inventory) await addCachedPlaces(options);
  }

  /** Two calls at once would each prune what the other applies. */
  async applyAll(
    manifests: readonly unknown[],
    options: ApplyAllOptions | undefined,
  ): Promise<Readiness> {
    if (this.#isApplyingAll)
      throw new TypeError("An owner has one list. Await ctx.applyAll before you call it again");
    this.#isApplyingAll = true;
    try {
      return await applyAll(manifests, {
        options,
        children: this.options,
        wanted: this.children.wanted,
      });
    } finally {
      this.#isApplyingAll = false;
    }
  }

  finish({ hasFailed }: { hasFailed: boolean }): void {
    const { record } = this.#input;
    if (!this.#awaitsOtherOwners) record.droppingSince = undefined;
    if (hasFailed) return this.#anyKinds?.finishFailed();
    this.#anyKinds?.finish(this.finalizing.emptiedPlaces);
    record.keepChildren(this.children.wanted);
  }

  #mustAwaitOtherOwners(): boolean {
    const { record } = this.#input;
    const now = this.#host.clock.now();
    record.droppingSince ??= now;
    const until = record.droppingSince;
    const mustWait =
      now - until < maxOtherOwnersMs && this.#host.hasUnseenChange({ key: record.key, until });
    this.#awaitsOtherOwners ||= mustWait;
    return mustWait;
  }
}
