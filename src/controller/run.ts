import { checkNumbers, deepFreeze, timestamp, type Clock, type Logger } from "../base/index.ts";
import type { ApiClient, ClientHooks } from "../client/index.ts";
import type { EventRecorder } from "../events/index.ts";
import { isResource, validate, type KubeObject } from "../resource/index.ts";
import { Children } from "./children.ts";
import type { Context, Source, Trigger } from "./context.ts";
import type { Declaration } from "./declaration.ts";
import { TerminalError } from "./errors.ts";
import type { KeyState } from "./key-state.ts";
import type { ReconcileResult } from "./options.ts";
import { nextStep, Primary } from "./primary.ts";
import { Reads, type LiveSource } from "./reads.ts";
import type { Stat } from "./stats.ts";
import { isReady, StatusUpdate } from "./status.ts";
import type { Read, Tracker } from "./tracker.ts";

/** What all the runs of one controller share. */
export interface RunHost {
  readonly declaration: Declaration;
  readonly sources: readonly LiveSource[];
  readonly tracker: Tracker;
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly recorder: EventRecorder;
  readonly report: (stat: Stat) => void;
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
      client: host.client.with({ trace }),
      state,
    });
    const client = (this.#client = host.client.with({ signal, trace }));
    const track = (read: Read): void => {
      if (!this.#isOver) this.#tracked.add(host.tracker.track(key, read));
    };
    this.#reads = new Reads({ sources: host.sources, owner, client, track });
    this.#children = new Children({ owner, client, reads: this.#reads, state });
  }

  /** Resolves to the delay that the user's code asked for, if it did. */
  async execute(): Promise<number | undefined> {
    const { state, isInScope, key } = this.#input;
    const { finalizer } = this.#host.declaration.options;
    const stepNow = () => nextStep(this.#primary.object, { finalizer: finalizer?.name, isInScope });
    state.hasBeenReady ||= isReady(this.#primary.object);
    if (
      finalizer &&
      stepNow() === "add-finalizer" &&
      !(await this.#primary.setFinalizer(finalizer.name, true))
    ) {
      return undefined;
    }
    const step = stepNow();
    let againAfterMs: number | undefined;
    if (step === "reconcile") {
      againAfterMs = await this.#withStatus(async (object) =>
        this.#host.declaration.options.reconcile(await this.#validated(object), this.#context()),
      );
    } else if (finalizer && step === "clean-up") {
      againAfterMs = await this.#withStatus((object) => finalizer.cleanUp(object, this.#context()));
      if (againAfterMs === undefined) await this.#release(finalizer.name);
    } else if (finalizer && step === "release") {
      await this.#release(finalizer.name);
      const message = `Removed ${finalizer.name} without a clean-up: the object has left the controller's scope`;
      this.#host.logger.warn({ key }, message);
      this.#host.recorder
        .about(this.#primary.object)
        .record({ type: "Warning", reason: "FinalizerReleased", message });
    }
    this.#host.tracker.keepOnly(key, this.#tracked);
    state.keepChildren(this.#children.wanted);
    return againAfterMs;
  }

  async #release(finalizer: string): Promise<void> {
    await this.#primary.setFinalizer(finalizer, false);
    this.#input.state.hasReleasedFinalizer =
      this.#primary.object.metadata.deletionTimestamp !== undefined;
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
        // After a terminal error nothing would try the write again.
        if (error instanceof TerminalError) throw statusError;
        this.#host.logger.debug(
          { key: this.#input.key, err: statusError },
          "The status was not written",
        );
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
    return deepFreeze({ ...object, spec: result.value });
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
