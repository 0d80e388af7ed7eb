import {
  checkNumbers,
  deepFreeze,
  ignore,
  isRecord,
  onDemand,
  type Logger,
} from "../../base/index.ts";
import { ownedSubset, settleCreates, type ChildrenOptions } from "../../children/index.ts";
import type { ApiClient, ObservedWrite, WriteOutcome } from "../../client/index.ts";
import { isResource, validate } from "../../crd/index.ts";
import { isExternal, type AnyExternal } from "../../external/index.ts";
import { ownsIn } from "../../fleet/index.ts";
import { Reads, type Read, type RunObserver, type KindSource } from "../../reads/index.ts";
import type { Kind, KubeObject } from "../../resource/index.ts";
import { Flow } from "../../transport/index.ts";
import type { Context } from "../context.ts";
import { InvalidSpecError } from "../errors.ts";
import type { Finalizing } from "../finalizing/finalizing.ts";
import { rewriteDigest } from "../keys/fights.ts";
import type { Dependency } from "../keys/tracker.ts";
import { addRead, addRequest, addWrite, subjectIn } from "../notes.ts";
import { Primary } from "./primary.ts";
import { RunBeyond } from "./run-beyond.ts";
import { RunChildren } from "./run-children.ts";
import { withWaits, type RunHost, type RunInput } from "./run-input.ts";
import { minRequeueMs, RunStatus } from "./run-status.ts";
import { isReady } from "./status.ts";

/** One pass over one object: the finalizer step, validation, the user's code, one status write. */
export class Run {
  readonly #host: RunHost;
  readonly #input: RunInput;
  readonly #primary: Primary;
  readonly #status: RunStatus;
  readonly #client: ApiClient;
  readonly #reads: Reads;
  readonly #children: RunChildren;
  readonly #finalizing: Finalizing;
  readonly #tracked = new Set<Dependency>();
  #usedBeyond: RunBeyond | undefined;
  #log: Logger | undefined;
  #events: Context["events"] | undefined;

  constructor(host: RunHost, input: RunInput) {
    const { object: owner, record, aborting: signal, trace } = input;
    const observer: RunObserver = {
      onRead: (read) => this.#onRead(read),
      onWrite: (write) => this.#onWrite(write),
      onRequest: (action) => {
        addRequest(input.note, action);
        return ignore;
      },
    };
    const guarded = withWaits(host, record.key).with({
      guard: () => host.ownership.assertMayWrite(record.key),
      onWrite: observer.onWrite,
      trace,
      flow: new Flow(host.flow),
    });
    this.#host = host;
    this.#input = input;
    // The run's signal does not apply here: a run that timed out still gets its status written.
    this.#primary = new Primary(owner, {
      kind: host.declaration.kind,
      client: guarded.with({ dropsManagedFields: true, origin: { type: "primary" } }),
      record,
      isPartial: host.declaration.options.metadataOnly ?? false,
    });
    this.#status = new RunStatus(this.#primary, { host, input, events: () => this.events });
    const client = guarded.with({ signal });
    this.#client = client;
    const report: ChildrenOptions["report"] = ({ reason, message }) => {
      this.log.warn(message);
      this.events.record({ type: "Warning", reason, message });
    };
    this.#children = new RunChildren(this.#primary, { host, input, client, observer, report });
    this.#finalizing = this.#children.finalizing;
    const { options } = this.#children;
    this.#reads = new Reads(options, {
      home: { kind: owner.kind, namespace: owner.metadata.namespace },
      aborting: signal,
      observer,
      owned: (owned) => ownedSubset(owned, options),
    });
  }

  get needsStatusRetry(): boolean {
    return this.#status.needsRetry;
  }

  /** When its external children are to be looked at, which holds after a `TerminalError` too. */
  get pollAfterMs(): number | undefined {
    return this.#usedBeyond?.externals?.againAfterMs;
  }

  /** An error of a run that has had external values, in a form that may be logged. */
  forLog(error: unknown): unknown {
    const externals = this.#usedBeyond?.externals;
    return externals ? externals.hidden.forLog(error) : error;
  }

  get log(): Logger {
    return (this.#log ??= this.#host.logger.child(this.#input.logFields));
  }

  get signal(): AbortSignal {
    return this.#input.aborting.signal;
  }

  get events(): Context["events"] {
    const { recorder, history } = this.#host;
    const { object } = this.#primary;
    this.#events ??= recorder.about(subjectIn(this.#input.note, { object, history }));
    return this.#events;
  }

  /** Resolves to the delay that the user's code asked for, if it did. */
  async execute(): Promise<number | undefined> {
    const { record } = this.#input;
    const againAfterMs = await this.#takeStep().catch((error: unknown) => {
      this.#usedBeyond?.fleets?.finish({ hasFailed: true });
      this.#children.finish({ hasFailed: true });
      throw error;
    });
    const ofClusters = this.#usedBeyond?.fleets?.finish({ hasFailed: false });
    if (this.#usedBeyond?.fleets === undefined) this.#host.sites.release(record.key);
    this.#children.finish({ hasFailed: false });
    if (record.hasReleasedFinalizer) return againAfterMs;
    return [
      this.#children.againAfterMs,
      this.#usedBeyond?.externals?.againAfterMs,
      ofClusters,
    ].reduce(earliest, againAfterMs);
  }

  async #takeStep(): Promise<number | undefined> {
    const { record } = this.#input;
    if (this.#input.failed) return this.#status.failWith(this.#input.failed.error);
    record.hasBeenReady ||= isReady(this.#primary.object);
    if (await this.#holdIfPaused()) return undefined;
    if (record.unsureCreates?.length) await settleCreates(this.#children.options);
    const preparing = this.#finalizing.prepare();
    if (!(await preparing.catch((error: unknown) => this.#status.failWith(error))))
      return undefined;

    let againAfterMs: number | undefined;
    if (this.#finalizing.step() === "reconcile") {
      againAfterMs = await this.#callUser((object) => this.#reconcile(object));
      // A read went to the server as its cache was still loading. If that object is deleted before
      // the cache has listed it, no event will run this key, so it runs again shortly.
      if (this.#reads.hasMetLoadingCache) againAfterMs = earliest(againAfterMs, 1_000);
    } else if (this.#finalizing.step() === "clean-up") {
      againAfterMs = await this.#callUser((object) => this.#cleanUp(object));
      if (againAfterMs === undefined)
        await this.#finalizing.finish().catch((error: unknown) => this.#status.failWith(error));
      record.hasReleasedFinalizer = againAfterMs === undefined;
    }
    this.#host.tracker.forgetReads(record, this.#tracked);
    return againAfterMs;
  }

  /** An object that has left the scope is released all the same, as its deletion would go unseen. */
  async #holdIfPaused(): Promise<boolean> {
    const { options } = this.#host.declaration;
    const { record } = this.#input;
    const step = options.paused && this.#finalizing.step();
    if (step === undefined || step === "skip" || step === "release") return false;
    const wasPaused = record.isPaused;
    try {
      record.isPaused = Boolean(options.paused?.(this.#primary.object));
    } catch (error) {
      return this.#status.failWith(error);
    }
    if (record.isPaused) await this.#status.writePaused();
    else this.#status.noteResumed({ wasPaused });
    return record.isPaused;
  }

  #onRead(read: Read): void {
    const { record, note } = this.#input;
    if (this.#status.isOver) return;
    this.#tracked.add(this.#host.tracker.track(record, read));
    addRead(note, read);
  }

  #onWrite(observed: ObservedWrite): (outcome: WriteOutcome) => void {
    const { request, origin } = observed;
    const { record, note } = this.#input;
    const { declaration, history } = this.#host;
    const [before] = history.runsOf(record.key);
    const primary = `${declaration.kind.kind} ${record.key}`;
    const noteEnd = addWrite(note, {
      observed,
      bodyDigest: rewriteDigest(request, { note, before, primary }),
      primary: declaration.options.metadataOnly ? undefined : this.#primary.object,
      keepsValues: history.keepsDetails,
    });
    return (outcome) => {
      noteEnd(outcome);
      if (!outcome.isAccepted || outcome.object === undefined) return;
      if (origin?.type === "reconciler" && !request.action.cluster)
        this.#primary.noteWrite(request, outcome.object);
    };
  }

  #callUser(act: (object: KubeObject) => Promise<number | undefined>): Promise<number | undefined> {
    if (this.#children.options.inventory === undefined) return this.#status.around(act);
    return this.#status.around((object) =>
      act(object).finally(() => this.#usedBeyond?.finishExternals()),
    );
  }

  /** Made on first use, as most runs have no use for it. */
  get #beyond(): RunBeyond {
    this.#usedBeyond ??= new RunBeyond(this.#host, {
      input: this.#input,
      children: this.#children.options,
      client: this.#client,
      context: () => this.#context(),
      run: this,
    });
    return this.#usedBeyond;
  }

  get #hasRemoteChildren(): boolean {
    return Boolean(this.#children.options.inventory?.data.clusters?.size);
  }

  async #prune(kind: Kind | AnyExternal): Promise<void> {
    if (isExternal(kind)) return (await this.#beyond.loadExternals()).prune(kind);
    const { remote, sources, anyKinds } = this.#host.declaration;
    if (!ownsIn(remote, kind)) return this.#children.children.prune(kind);
    if (ownsIn([...sources, ...anyKinds], kind)) await this.#children.children.prune(kind);
    await (await this.#beyond.loadFleets()).prune(kind);
  }

  async #reconcile(object: KubeObject): Promise<number | undefined> {
    const { options } = this.#host.declaration;
    await this.#children.gather();
    const result = await options.reconcile(await this.#validated(object), this.#context());
    if (this.#hasRemoteChildren) await (await this.#beyond.loadFleets()).tidy();
    await this.#finalizing.tidy();
    return this.#delayOf(result);
  }

  async #cleanUp(object: KubeObject): Promise<number | undefined> {
    const { record } = this.#input;
    const { declaration, clock } = this.#host;
    const { finalizer } = declaration.options;
    const isDue = !record.hasCleanedUp && this.#finalizing.isHeldBy(finalizer?.name);
    const askedMs = isDue
      ? this.#delayOf(await finalizer?.cleanUp(object, this.#context()))
      : undefined;
    if (askedMs !== undefined) return askedMs;
    this.#input.aborting.throwIfAborted();
    record.hasCleanedUp = true;
    // Those come first, as their credentials may be a child in the cluster.
    const hasExternals = this.#children.options.inventory?.data.externals?.length;
    this.#status.waitingFor =
      (hasExternals ? await (await this.#beyond.loadExternals()).release() : undefined) ??
      (this.#hasRemoteChildren ? await this.#releaseClusters() : undefined) ??
      (await this.#finalizing.releaseChildren());
    if (this.#status.waitingFor === undefined) return undefined;
    this.#input.note.waitsFor = `It waits for ${this.#status.waitingFor}`;
    // No cache need hold the children that are left, and one that is stuck should not cost much.
    const heldMs = clock.wallTime() - Date.parse(object.metadata.deletionTimestamp ?? "");
    return Math.min(30_000, Math.max(1_000, heldMs / 10 || 0));
  }

  async #releaseClusters(): Promise<string | undefined> {
    const waitingFor = await (await this.#beyond.loadFleets()).release();
    this.#status.noteHeldByCluster(waitingFor);
    return waitingFor;
  }

  #delayOf(result: unknown): number | undefined {
    const { requeueAfterMs } = (result ?? {}) as { requeueAfterMs?: number };
    checkNumbers({ requeueAfterMs }, { min: 0 });
    if (requeueAfterMs !== undefined) return Math.max(minRequeueMs, requeueAfterMs);
    const misspelt =
      isRecord(result) &&
      Object.keys(result).find((name) => /^requeue/i.test(name) && result[name]);
    if (misspelt || typeof result === "number") {
      this.#host.warn(
        `A run returned ${misspelt ? `{ ${misspelt} }` : "a number"}, which is ignored. To run again, return { requeueAfterMs }`,
      );
    }
    return undefined;
  }

  async #validated(object: KubeObject & { spec?: unknown }): Promise<KubeObject> {
    const { kind, options } = this.#host.declaration;
    if (!isResource(kind) || options.metadataOnly) return object;
    const result = await validate(kind.definition.spec, { value: object.spec ?? {}, path: "spec" });
    if ("problem" in result) {
      this.#status.update.rejectSpec(result.problem);
      throw new InvalidSpecError(result.problem);
    }
    this.#status.update.acceptSpec(object);
    return deepFreeze({ ...object, spec: result.value });
  }

  #context(): Context<KubeObject, KindSource | AnyExternal, KindSource> {
    const { report, declaration, clock, member } = this.#host;
    const { record, triggers } = this.#input;
    const { key } = record;
    const { children } = this.#children;
    const context: Omit<
      Context<KubeObject, KindSource | AnyExternal, KindSource>,
      "log" | "signal" | "events"
    > = {
      get: (kind, objectKey) => this.#reads.get(kind, objectKey) as never,
      list: (kind, options) => this.#reads.list(kind, options) as never,
      apply: (kind, object, options) => children.apply(kind, object as object, options) as never,
      ensure: (kind, object, options) => children.ensure(kind, object as object, options) as never,
      create: (kind, draft) => children.create(kind, draft as object) as never,
      delete: (kind, objectKey) => children.delete(kind, objectKey),
      now: () => new Date(clock.wallTime()),
      applyAll: (manifests, options) => this.#children.applyAll(manifests, options) as never,
      manage: (type, desired, options) =>
        this.#beyond.loadExternals().then((each) => each.manage(type, desired, options)) as never,
      prune: (kind) => this.#prune(kind),
      clusters: (fleet, options) => this.#beyond.clusters(fleet, options),
      cluster: member ? { name: member.name, labels: member.labels } : ownCluster,
      setStatus: this.#status.whileRunning("setStatus", this.#status.update.setStatus),
      setCondition: this.#status.whileRunning("setCondition", this.#status.update.setCondition),
      saveStatus: this.#status.save,
      settings(settings) {
        record.settings ??= new Set();
        record.settings.add(settings);
        return settings.current;
      },
      stats: {
        count(name, amount = 1) {
          checkNumbers({ amount }, { min: 0 });
          report({ type: "count", controller: declaration.name, key, name, amount });
        },
      },
      client: this.#client.with({
        origin: { type: "reconciler" },
        trace: this.#children.options.observer.onRequest,
      }),
      triggers,
    };
    return withCostlyMembers(context, this);
  }
}

const ownCluster = deepFreeze({ name: "", labels: {} });

function earliest(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? (a ?? b) : Math.min(a, b);
}

const withCostlyMembers = onDemand<Run, "log" | "signal" | "events">(["log", "signal", "events"]);
