import {
  checkNumbers,
  deepFreeze,
  isInstance,
  isRecord,
  onDemand,
  retryAfterOf,
  timestamp,
  type Cancellation,
  type Clock,
  type Logger,
} from "../../base/index.ts";
import {
  isApiError,
  isTransient,
  type ApiClient,
  type ApiRequest,
  type Trace,
} from "../../client/index.ts";
import { isResource, validate } from "../../crd/index.ts";
import type { EventRecorder } from "../../events/index.ts";
import type { KeyOwnership } from "../../queue/index.ts";
import { resourceName, type KubeObject } from "../../resource/index.ts";
import { Flow } from "../../transport/index.ts";
import { Children } from "../children/children.ts";
import { createChild, settleCreates } from "../children/create.ts";
import type { ChildrenOptions } from "../children/options.ts";
import { prune } from "../children/prune.ts";
import { takeBackChildren } from "../children/take-back.ts";
import type { Context, Source, Trigger } from "../context.ts";
import type { Declaration } from "../declaration.ts";
import { InvalidSpecError, TimeoutError } from "../errors.ts";
import type { Finalizer } from "../finalizer.ts";
import { rewriteDigest } from "../history/fights.ts";
import { maxNotesPerRun, noteWrite, type RunNote } from "../history/run-log.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { Dependency, Read, Tracker } from "../keys/tracker.ts";
import type { Stat } from "../stats.ts";
import { Finalizing } from "./finalizing.ts";
import { Primary } from "./primary.ts";
import { Reads, type LiveSource } from "./reads.ts";
import { isReady, StatusUpdate } from "./status.ts";
import { cleaningUp, failed, reconciled, type Verdict } from "./verdict.ts";

/** What all the runs of one controller share. */
export interface RunHost {
  readonly declaration: Declaration;
  readonly sources: readonly LiveSource[];
  readonly finalizer: Finalizer | undefined;
  readonly ownership: KeyOwnership;
  readonly tracker: Tracker;
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly recorder: EventRecorder;
  readonly report: (stat: Stat) => void;
  readonly fieldManager: string;
  readonly annotation: string;
  readonly labels: ChildrenOptions["labels"];
  readonly fieldSets: ChildrenOptions["fieldSets"];
  /** The controller's share of the client's requests, which its runs divide among them. */
  readonly flow: Flow;
  /** Logs each message at most once a minute. */
  readonly warn: (message: string, error?: unknown) => void;
  readonly warnOnce: (message: string) => void;
}

/** The object of a run. One that is not in scope is only cleaned up, or released from our finalizer. */
export interface Subject {
  readonly object: KubeObject;
  /** `vanished`: it was deleted past our finalizer, and this is its last state. */
  readonly presence: "in-scope" | "out-of-scope" | "vanished";
  /** `when` has thrown for it, which fails the run. */
  readonly failed?: { readonly error: unknown } | undefined;
}

export interface RunInput extends Subject {
  readonly id: string;
  readonly record: KeyRecord;
  readonly triggers: readonly Trigger[];
  readonly aborting: Cancellation;
  readonly trace: Trace | undefined;
  readonly note: RunNote;
}

/** Without a least delay, `requeueAfterMs: 0` would spin and starve other keys. */
const minRequeueMs = 20;
const lateChildPollMs = 2_000;

/** One pass over one object: the finalizer step, validation, the user's code, one status write. */
export class Run {
  /** Part of the status was not written, and another run may succeed with it. */
  needsStatusRetry = false;
  readonly #host: RunHost;
  readonly #input: RunInput;
  readonly #primary: Primary;
  #status = new StatusUpdate();
  readonly #client: ApiClient;
  readonly #reads: Reads;
  readonly #childrenOptions: ChildrenOptions;
  readonly #children: Children;
  readonly #finalizing: Finalizing;
  readonly #tracked = new Set<Dependency>();
  #log: Logger | undefined;
  #events: Context["events"] | undefined;
  #isOver = false;

  constructor(host: RunHost, input: RunInput) {
    const { object: owner, record, aborting: signal, trace, note } = input;
    const guard = (request: ApiRequest): void => {
      host.ownership.assertMayWrite(record.key);
      const primary = `${host.declaration.kind.kind} ${record.key}`;
      const bodyDigest = rewriteDigest(request, { note, before: record.history?.[0], primary });
      noteWrite(note, { request, isOfPrimary: this.#primary.isWriting, bodyDigest });
    };
    const guarded = host.client.with({ guard, trace, flow: new Flow(host.flow) });
    this.#host = host;
    this.#input = input;
    // The run's signal does not apply here: a run that timed out still gets its status written.
    this.#primary = new Primary(owner, {
      kind: host.declaration.kind,
      client: guarded.with({ dropsManagedFields: true }),
      record,
    });
    const client = (this.#client = guarded.with({ signal }));
    const track = (read: Read): void => {
      if (this.#isOver) return;
      this.#tracked.add(host.tracker.track(record, read));
      if ((note.reads ??= []).length < maxNotesPerRun) note.reads.push(read);
    };
    this.#reads = new Reads({ sources: host.sources, owner, client, track, aborting: signal });
    const {
      fieldManager,
      annotation,
      declaration: { kind },
    } = host;
    this.#childrenOptions = {
      kind,
      owner,
      fieldManager,
      annotation,
      labels: host.labels,
      fieldSets: host.fieldSets,
      client,
      reads: this.#reads,
      record,
      track,
      note,
      report: ({ reason, message }) => {
        this.log.warn(message);
        this.events.record({ type: "Warning", reason, message });
      },
    };
    this.#children = new Children(this.#childrenOptions);
    this.#finalizing = new Finalizing(this.#primary, {
      host,
      presence: input.presence,
      children: this.#childrenOptions,
    });
  }

  get log(): Logger {
    const { record, id } = this.#input;
    return (this.#log ??= this.#host.logger.child({ key: record.key, run: id }));
  }

  get signal(): AbortSignal {
    return this.#input.aborting.signal;
  }

  get events(): Context["events"] {
    return (this.#events ??= this.#host.recorder.about(this.#primary.object));
  }

  /** Resolves to the delay that the user's code asked for, if it did. */
  async execute(): Promise<number | undefined> {
    const { record } = this.#input;
    const { tracker } = this.#host;
    if (this.#input.failed) return this.#failWith(this.#input.failed.error);
    record.hasBeenReady ||= isReady(this.#primary.object);
    if (record.unsureCreates?.length) await settleCreates(this.#childrenOptions);
    const isResync = this.#input.triggers.some(({ type }) => type === "resync");
    const preparing = this.#finalizing.prepare({ isResync });
    if (!(await preparing.catch((error: unknown) => this.#failWith(error)))) return undefined;

    let againAfterMs: number | undefined;
    if (this.#finalizing.step() === "reconcile") {
      againAfterMs = await this.#withStatus((object) => this.#reconcile(object));
      // A read went to the server as its cache was still loading. If that object is deleted before
      // the cache has listed it, no event will run this key, so it runs again shortly.
      if (this.#reads.hasMetLoadingCache) againAfterMs = Math.min(againAfterMs ?? Infinity, 1_000);
    } else if (this.#finalizing.step() === "clean-up") {
      againAfterMs = await this.#withStatus((object) => this.#cleanUp(object));
      if (againAfterMs === undefined)
        await this.#finalizing.finish().catch((error: unknown) => this.#failWith(error));
      record.hasReleasedFinalizer = againAfterMs === undefined;
    }
    tracker.forgetReads(record, this.#tracked);
    record.keepChildren(this.#children.wanted);
    return againAfterMs;
  }

  async #reconcile(object: KubeObject): Promise<number | undefined> {
    const { options } = this.#host.declaration;
    await takeBackChildren(this.#host.sources, this.#childrenOptions);
    const result = await options.reconcile(await this.#validated(object), this.#context());
    return this.#delayOf(result);
  }

  async #cleanUp(object: KubeObject): Promise<number | undefined> {
    const { finalizer } = this.#host.declaration.options;
    const own = this.#finalizing.isHeldBy(finalizer?.name) ? finalizer : undefined;
    const askedMs = this.#delayOf(await own?.cleanUp(object, this.#context()));
    return askedMs ?? (this.#finalizing.mayGetLateChild ? lateChildPollMs : undefined);
  }

  #judge(verdict: Verdict, { metadata }: KubeObject): void {
    const { options, observesGeneration } = this.#host.declaration;
    const observedGeneration = observesGeneration ? metadata.generation : undefined;
    if (options.manageReady) this.#status.judge(verdict, { observedGeneration });
  }

  /** Of all the reasons to abort a run, only its timeout says something about the object. */
  #judgeFailure(thrown: unknown, object: KubeObject): void {
    const { aborting } = this.#input;
    if (aborting.aborted && !isInstance(aborting.reason, TimeoutError)) return;
    const isDeleting = object.metadata.deletionTimestamp !== undefined;
    this.#judge(failed(aborting.aborted ? aborting.reason : thrown, { isDeleting }), object);
  }

  async #withStatus(
    act: (object: KubeObject) => Promise<number | undefined>,
  ): Promise<number | undefined> {
    const { object } = this.#primary;
    let requeueAfterMs: number | undefined;
    try {
      requeueAfterMs = await act(object);
      // Code that swallowed the abort may have skipped any of its work.
      this.#input.aborting.throwIfAborted();
      if (object.metadata.deletionTimestamp === undefined) this.#judge(reconciled, object);
      else if (requeueAfterMs !== undefined) this.#judge(cleaningUp, object);
    } catch (error) {
      this.#judgeFailure(error, object);
      await this.#writeStatus(object).catch((statusError: unknown) => {
        this.#host.warn("The status of a failed run was not written", statusError);
        this.#input.record.notBefore = this.#host.clock.now() + retryAfterOf(statusError);
        this.needsStatusRetry ||= isTransient(statusError) || isApiError(statusError, "Conflict");
      });
      throw error;
    }
    await this.#writeStatus(object).catch((error: unknown) => {
      if (isApiError(error) && error.reason !== "Invalid") throw error;
      return this.#failWith(error);
    });
    return this.needsStatusRetry ? minRequeueMs : requeueAfterMs;
  }

  /** The run has failed outside the user's code, or its own status cannot be written. Ready must still say so. */
  async #failWith(error: unknown): Promise<never> {
    const { object } = this.#primary;
    if (this.#input.presence === "in-scope" || object.metadata.deletionTimestamp) {
      this.#status = new StatusUpdate();
      this.#judgeFailure(error, object);
      await this.#writeStatus(object).catch((statusError: unknown) =>
        this.#host.warn("The status of a failed run was not written", statusError),
      );
    }
    throw error;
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

  /** The status is written when `reconcile` returns, so a later call would be lost unnoticed. */
  #whileRunning<T>(name: string, set: (value: T) => void): (value: T) => void {
    return (value) => {
      if (this.#isOver)
        this.#host.warn(
          `ctx.${name} was called after its run had ended, and is ignored. Await everything that uses ctx`,
        );
      else set(value);
    };
  }

  async #writeStatus(seen: KubeObject): Promise<void> {
    const { clock, report, declaration } = this.#host;
    const { record } = this.#input;
    const { key } = record;
    this.#isOver = true;
    if (this.#input.presence === "vanished") return;
    if (!this.#status.isEmpty) {
      // A cache of metadata does not show the status, which the patch must be made against.
      if (declaration.options.metadataOnly) {
        if (!(await this.#primary.refresh())) return;
        seen = { ...this.#primary.object, metadata: seen.metadata };
      }
      const now = timestamp(clock.wallTime());
      const { isOutdated, dropped } = await this.#status.write(this.#primary, {
        record,
        seen,
        now,
      });
      this.needsStatusRetry = isOutdated;
      if (dropped.length > 0) this.#reportDropped(dropped);
    }
    if (record.hasBeenReady || !isReady(this.#primary.object)) return;
    record.hasBeenReady = true;
    const latencyMs = Math.max(0, clock.wallTime() - Date.parse(seen.metadata.creationTimestamp));
    report({ type: "ready", controller: declaration.name, key, latencyMs });
  }

  /** A reconciler that keeps an ID in such a field would create its external resource again in each run. */
  #reportDropped(paths: readonly string[]): void {
    const { kind, observesGeneration } = this.#host.declaration;
    const dropped = paths.filter(
      (path) => !observesGeneration || path !== "status.observedGeneration",
    );
    if (dropped.length < paths.length)
      this.#host.warnOnce(
        `The installed CRD ${resourceName(kind)} lacks status.observedGeneration, so Helm and Flux cannot wait for a new spec. Apply the CRD of this release`,
      );
    if (dropped.length === 0) return;
    const message = `The API server dropped ${dropped.join(", ")}, which the installed CRD ${resourceName(kind)} lacks. Add it to the status schema if it is not there, and apply the CRD of this release`;
    this.#host.warn(message);
    this.events.record({ type: "Warning", reason: "StatusPruned", message });
  }

  async #validated(object: KubeObject & { spec?: unknown }): Promise<KubeObject> {
    const { kind, options } = this.#host.declaration;
    if (!isResource(kind) || options.metadataOnly) return object;
    const result = await validate(kind.definition.spec, { value: object.spec ?? {}, path: "spec" });
    if ("problem" in result) {
      this.#status.rejectSpec(result.problem);
      throw new InvalidSpecError(result.problem);
    }
    this.#status.acceptSpec(object);
    return deepFreeze(Object.assign({}, object, { spec: result.value }));
  }

  #context(): Context<KubeObject, Source, Source> {
    const { report, declaration, clock } = this.#host;
    const { record, triggers } = this.#input;
    const { key } = record;
    const context: Omit<Context<KubeObject, Source, Source>, "log" | "signal" | "events"> = {
      get: (kind, objectKey) => this.#reads.get(kind, objectKey) as never,
      list: (kind, options) => this.#reads.list(kind, options) as never,
      apply: (kind, object, options) =>
        this.#children.apply(kind, object as object, options) as never,
      ensure: (kind, object, options) =>
        this.#children.ensure(kind, object as object, options) as never,
      create: (kind, draft) =>
        createChild(kind, { ...this.#childrenOptions, draft: draft as object }) as never,
      delete: (kind, objectKey) => this.#children.delete(kind, objectKey),
      now: () => new Date(clock.wallTime()),
      prune: (kind) => prune(kind, { ...this.#childrenOptions, wanted: this.#children.wanted }),
      setStatus: this.#whileRunning("setStatus", this.#status.setStatus),
      setCondition: this.#whileRunning("setCondition", this.#status.setCondition),
      settings: (settings) => ((record.settings ??= new Set()).add(settings), settings.current),
      stats: {
        count(name, amount = 1) {
          checkNumbers({ amount }, { min: 0 });
          report({ type: "count", controller: declaration.name, key, name, amount });
        },
      },
      client: this.#client.with({ onStored: (write) => this.#primary.noteWrite(write) }),
      triggers,
    };
    return withCostlyMembers(context, this);
  }
}

const withCostlyMembers = onDemand<Run, "log" | "signal" | "events">(["log", "signal", "events"]);
