import { checkNumbers, deepFreeze, timestamp, type Clock, type Logger } from "../base/index.ts";
import { isApiError, isTransient, type ApiClient, type ClientHooks } from "../client/index.ts";
import { isResource, validate } from "../crd/index.ts";
import type { EventRecorder } from "../events/index.ts";
import type { KubeObject } from "../resource/index.ts";
import { Children } from "./children.ts";
import type { Context, Source, Trigger } from "./context.ts";
import type { Declaration } from "./declaration.ts";
import { TerminalError } from "./errors.ts";
import { finalizerPatch, nextStep, type Finalizer, type Step } from "./finalizer.ts";
import type { KeyState } from "./key-state.ts";
import type { ReconcileResult } from "./options.ts";
import { Primary } from "./primary.ts";
import { Reads, type LiveSource } from "./reads.ts";
import type { Stat } from "./stats.ts";
import { isReady, StatusUpdate } from "./status.ts";
import type { Read, Tracker } from "./tracker.ts";

/** What all the runs of one controller share. */
export interface RunHost {
  readonly declaration: Declaration;
  readonly sources: readonly LiveSource[];
  readonly finalizer: Finalizer | undefined;
  readonly isElected: boolean;
  readonly tracker: Tracker;
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly recorder: EventRecorder;
  readonly report: (stat: Stat) => void;
  /** The status of a run that had failed already could not be written. */
  readonly onStatusError: (error: unknown) => void;
  readonly useSettings: (settings: object, key: string) => void;
}

export interface RunInput {
  readonly id: string;
  readonly key: string;
  readonly object: KubeObject;
  readonly isInScope: boolean;
  readonly state: KeyState;
  readonly triggers: readonly Trigger[];
  readonly signal: AbortSignal;
  readonly trace: ClientHooks["trace"];
}

/** The stored spec does not fit the schema. */
export class InvalidSpecError extends TerminalError {}

/** One pass over one object: the finalizer step, validation, the user's code, one status write. */
export class Run {
  /** The run failed, and its status was not written but might be next time. */
  isStatusOwed = false;
  readonly #host: RunHost;
  readonly #input: RunInput;
  readonly #primary: Primary;
  readonly #status = new StatusUpdate();
  readonly #client: ApiClient;
  readonly #reads: Reads;
  readonly #children: Children;
  readonly #tracked = new Set<string>();
  #isOver = false;

  constructor(host: RunHost, input: RunInput) {
    const { object: owner, state, signal, trace, key } = input;
    this.#host = host;
    this.#input = input;
    // The run's signal does not apply here: a run that timed out still gets its status written.
    this.#primary = new Primary(owner, {
      kind: host.declaration.kind,
      client: host.client.with({ trace, dropsManagedFields: true }),
      state,
    });
    const client = (this.#client = host.client.with({ signal, trace }));
    const track = (read: Read): void => {
      if (!this.#isOver) this.#tracked.add(host.tracker.track(key, read));
    };
    this.#reads = new Reads({ sources: host.sources, owner, client, track });
    this.#children = new Children({
      owner,
      client: client.with({ dropsManagedFields: true }),
      reads: this.#reads,
      state,
      track,
    });
  }

  /** Resolves to the delay that the user's code asked for, if it did. */
  async execute(): Promise<number | undefined> {
    const { state, key } = this.#input;
    const { declaration, tracker, logger, recorder } = this.#host;
    const { options } = declaration;
    state.hasBeenReady ||= isReady(this.#primary.object);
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
      // A cache that was still loading will not announce what has vanished since the read.
      if (this.#reads.hasMetLoadingCache) againAfterMs = Math.min(againAfterMs ?? Infinity, 1_000);
    } else if (this.#step() === "clean-up") {
      againAfterMs = await this.#withStatus((object) =>
        options.finalizer?.cleanUp(object, this.#context()),
      );
      if (againAfterMs === undefined) await this.#takeFinalizerStep("clean-up");
      state.hasReleasedFinalizer = againAfterMs === undefined;
    }
    tracker.keepOnly(key, this.#tracked);
    state.keepChildren(this.#children.wanted);
    return againAfterMs;
  }

  /**
   * A standby's cache may lag when it takes over, and show an object that the last leader has
   * cleaned up. Reconciling that would make things that nobody will ever remove. So the server is
   * asked once for each object. Returns whether it is still there.
   */
  async #confirmNotCleanedUp(): Promise<boolean> {
    const { state, object } = this.#input;
    const { isElected, finalizer } = this.#host;
    if (!isElected || !finalizer || state.isConfirmed || this.#step() !== "reconcile") return true;
    const hasJustBeenWritten = this.#primary.object !== object;
    if (!hasJustBeenWritten && !(await this.#primary.refresh())) return false;
    state.isConfirmed = this.#step() === "reconcile";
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
        this.isStatusOwed = isTransient(statusError) || isApiError(statusError, "Conflict");
      });
      throw error;
    }
    await this.#writeStatus(object);
    return requeueAfterMs;
  }

  async #writeStatus({ metadata }: KubeObject): Promise<void> {
    const { clock, report, declaration } = this.#host;
    const { state, key } = this.#input;
    this.#isOver = true;
    const now = timestamp(clock.wallTime());
    await this.#status.write(this.#primary, { state, generation: metadata.generation, now });
    if (state.hasBeenReady || !isReady(this.#primary.object)) return;
    state.hasBeenReady = true;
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
    const { logger, recorder, report, declaration, useSettings } = this.#host;
    const { key, id, signal, triggers } = this.#input;
    let log: Logger | undefined;
    return {
      get: (kind, objectKey) => this.#reads.get(kind, objectKey) as never,
      list: (kind, options) => this.#reads.list(kind, options) as never,
      apply: (kind, object, options) =>
        this.#children.apply(kind, object as object, options) as never,
      prune: (kind) => this.#children.prune(kind),
      setStatus: this.#status.setStatus,
      setCondition: this.#status.setCondition,
      settings: (settings) => (useSettings(settings, key), settings.current),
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
