import { checkNumbers, deepFreeze, timestamp, type Clock, type Logger } from "../../base/index.ts";
import { isApiError, isTransient, type ApiClient, type Trace } from "../../client/index.ts";
import { isResource, validate } from "../../crd/index.ts";
import type { EventRecorder } from "../../events/index.ts";
import type { KeyOwnership } from "../../queue/index.ts";
import type { KubeObject } from "../../resource/index.ts";
import type { Context, Source, Trigger } from "../context.ts";
import type { Declaration } from "../declaration.ts";
import { TerminalError } from "../errors.ts";
import { finalizerPatch, nextStep, type Finalizer, type Step } from "../finalizer.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { Dependency, Read, Tracker } from "../keys/tracker.ts";
import type { ReconcileResult } from "../options.ts";
import type { Stat } from "../stats.ts";
import { Children } from "./children.ts";
import { Primary } from "./primary.ts";
import { Reads, type LiveSource } from "./reads.ts";
import { isReady, StatusUpdate } from "./status.ts";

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
  /** The status of a run that had failed already could not be written. */
  readonly onStatusError: (error: unknown) => void;
}

export interface RunInput {
  readonly id: string;
  readonly object: KubeObject;
  readonly isInScope: boolean;
  readonly record: KeyRecord;
  readonly triggers: readonly Trigger[];
  readonly signal: AbortSignal;
  readonly trace: Trace | undefined;
}

/** The stored spec does not fit the schema. */
export class InvalidSpecError extends TerminalError {}

/** One pass over one object: the finalizer step, validation, the user's code, one status write. */
export class Run {
  /** The run failed, and writing its status failed too, in a way that a retry may mend. */
  needsStatusRetry = false;
  readonly #host: RunHost;
  readonly #input: RunInput;
  readonly #primary: Primary;
  readonly #status = new StatusUpdate();
  readonly #client: ApiClient;
  readonly #reads: Reads;
  readonly #children: Children;
  readonly #tracked = new Set<Dependency>();
  #isOver = false;

  constructor(host: RunHost, input: RunInput) {
    const { object: owner, record, signal, trace } = input;
    const guard = (): void => host.ownership.assertMayWrite(record.key);
    const guarded = host.client.with({ guard, trace });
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
      if (!this.#isOver) this.#tracked.add(host.tracker.track(record, read));
    };
    this.#reads = new Reads({ sources: host.sources, owner, client, track });
    this.#children = new Children({
      owner,
      client: client.with({ dropsManagedFields: true }),
      reads: this.#reads,
      record,
      track,
    });
  }

  /** Resolves to the delay that the user's code asked for, if it did. */
  async execute(): Promise<number | undefined> {
    const { record } = this.#input;
    const { key } = record;
    const { declaration, tracker, logger, recorder } = this.#host;
    const { options } = declaration;
    record.hasBeenReady ||= isReady(this.#primary.object);
    if (!(await this.#takeFinalizerStep("add-finalizer"))) return undefined;
    if (!(await this.#confirmNotCleanedUp())) return undefined;
    if (this.#step() === "release") {
      if (!(await this.#takeFinalizerStep("release"))) return undefined;
      if (this.#step() === "skip") {
        const message = `Removed ${options.finalizer?.name} without a clean-up: the object has left the controller's scope`;
        logger.warn({ key }, message);
        recorder
          .about(this.#primary.object)
          .record({ type: "Warning", reason: "FinalizerReleased", message });
      }
    }
    let againAfterMs: number | undefined;
    if (this.#step() === "reconcile") {
      againAfterMs = await this.#withStatus(async (object) =>
        options.reconcile(await this.#validated(object), this.#context()),
      );
      // A read went to the server as its cache was still loading. If that object is deleted before
      // the cache has listed it, no event will run this key, so it runs again shortly.
      if (this.#reads.hasMetLoadingCache) againAfterMs = Math.min(againAfterMs ?? Infinity, 1_000);
    } else if (this.#step() === "clean-up") {
      againAfterMs = await this.#withStatus((object) =>
        options.finalizer?.cleanUp(object, this.#context()),
      );
      if (againAfterMs === undefined) await this.#takeFinalizerStep("clean-up");
      record.hasReleasedFinalizer = againAfterMs === undefined;
    }
    tracker.forgetReads(record, this.#tracked);
    record.keepChildren(this.#children.wanted);
    return againAfterMs;
  }

  /**
   * A standby's cache may lag when it takes over, and show an object that the last leader has
   * cleaned up. Reconciling that would make things that nobody will ever remove. So the server is
   * asked once for each object. Returns whether it is still there.
   */
  async #confirmNotCleanedUp(): Promise<boolean> {
    const { record, object } = this.#input;
    const { ownership, finalizer } = this.#host;
    if (
      !ownership.isShared ||
      !finalizer ||
      record.isCheckedNotDeleting ||
      this.#step() !== "reconcile"
    )
      return true;
    const hasJustBeenWritten = this.#primary.object !== object;
    if (!hasJustBeenWritten && !(await this.#primary.refresh())) return false;
    record.isCheckedNotDeleting = this.#step() === "reconcile";
    return true;
  }

  #step(object = this.#primary.object): Step {
    return nextStep(object, { finalizer: this.#host.finalizer, isInScope: this.#input.isInScope });
  }

  /** After a conflict the step is decided anew. Returns whether the object is still there. */
  #takeFinalizerStep(step: Step): Promise<boolean> {
    const { finalizer } = this.#host;
    const isWanted = step === "add-finalizer";
    return this.#primary.patch((object) =>
      finalizer && this.#step(object) === step
        ? finalizerPatch(object, { ...finalizer, isWanted })
        : [],
    );
  }

  async #withStatus(
    act: (object: KubeObject) => ReconcileResult | Promise<ReconcileResult>,
  ): Promise<number | undefined> {
    const { object } = this.#primary;
    let requeueAfterMs: number | undefined;
    try {
      const result = await act(object);
      // Code that swallowed the abort may have skipped any of its work.
      this.#input.signal.throwIfAborted();
      requeueAfterMs = result?.requeueAfterMs;
      checkNumbers({ requeueAfterMs }, { min: 0 });
    } catch (error) {
      await this.#writeStatus(object).catch((statusError: unknown) => {
        this.#host.onStatusError(statusError);
        this.needsStatusRetry = isTransient(statusError) || isApiError(statusError, "Conflict");
      });
      throw error;
    }
    await this.#writeStatus(object);
    return requeueAfterMs;
  }

  async #writeStatus({ metadata }: KubeObject): Promise<void> {
    const { clock, report, declaration } = this.#host;
    const { record } = this.#input;
    const { key } = record;
    this.#isOver = true;
    const now = timestamp(clock.wallTime());
    await this.#status.write(this.#primary, { record, generation: metadata.generation, now });
    if (record.hasBeenReady || !isReady(this.#primary.object)) return;
    record.hasBeenReady = true;
    const latencyMs = Math.max(0, clock.wallTime() - Date.parse(metadata.creationTimestamp));
    report({ type: "ready", controller: declaration.name, key, latencyMs });
  }

  async #validated(object: KubeObject & { spec?: unknown }): Promise<KubeObject> {
    const { kind } = this.#host.declaration;
    if (!isResource(kind)) return object;
    const result = await validate(kind.definition.spec, { value: object.spec ?? {}, path: "spec" });
    if ("problem" in result) {
      this.#status.rejectSpec(result.problem);
      throw new InvalidSpecError(result.problem);
    }
    this.#status.acceptSpec(object);
    return deepFreeze(Object.assign({}, object, { spec: result.value }));
  }

  #context(): Context<KubeObject, Source, Source> {
    const { logger, recorder, report, declaration } = this.#host;
    const { record, id, signal, triggers } = this.#input;
    const { key } = record;
    let log: Logger | undefined;
    return {
      get: (kind, objectKey) => this.#reads.get(kind, objectKey) as never,
      list: (kind, options) => this.#reads.list(kind, options) as never,
      apply: (kind, object, options) =>
        this.#children.apply(kind, object as object, options) as never,
      prune: (kind) => this.#children.prune(kind),
      setStatus: this.#status.setStatus,
      setCondition: this.#status.setCondition,
      settings: (settings) => ((record.settings ??= new Set()).add(settings), settings.current),
      events: recorder.about(this.#primary.object),
      stats: {
        count(name, amount = 1) {
          checkNumbers({ amount }, { min: 0 });
          report({ type: "count", controller: declaration.name, key, name, amount });
        },
      },
      client: this.#client,
      get log() {
        return (log ??= logger.child({ key, run: id }));
      },
      signal,
      triggers,
    };
  }
}
