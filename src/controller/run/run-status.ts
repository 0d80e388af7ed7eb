import { ignore, isInstance, retryAfterOf, TimeoutError, timestamp } from "../../base/index.ts";
import { isResource } from "../../crd/index.ts";
import { OwnerDeletedError } from "../../children/index.ts";
import { isApiError, isTransient } from "../../client/index.ts";
import {
  PostponedError,
  resourceName,
  RetryableError,
  statusOf,
  type Kind,
  type KubeObject,
} from "../../resource/index.ts";
import type { Context } from "../context.ts";
import type { Primary } from "./primary.ts";
import type { RunHost, RunInput } from "./run-input.ts";
import { isReady, StatusUpdate } from "./status.ts";
import { cleaningUp, failed, reconciled, type Verdict } from "./verdict.ts";

/** Without a least delay, `requeueAfterMs: 0` would spin and starve other keys. */
export const minRequeueMs = 20;

interface Options {
  readonly host: RunHost;
  readonly input: RunInput;
  readonly events: () => Context["events"];
}

/** The one status write of a run: what the user's code has set, and what `manageReady` says of its end. */
export class RunStatus {
  update = new StatusUpdate();
  /** The status was not written, and another run may succeed with it. */
  needsRetry = false;
  /** The user's code has ended. */
  isOver = false;
  /** What holds up the object's deletion, if that is its children. */
  waitingFor: string | undefined;
  /** The object that the user's code was given. */
  #seen: KubeObject | undefined;
  #lastSave: Promise<void> = Promise.resolve();
  readonly #primary: Primary;
  readonly #host: RunHost;
  readonly #input: RunInput;
  readonly #events: Options["events"];

  constructor(primary: Primary, { host, input, events }: Options) {
    this.#primary = primary;
    this.#host = host;
    this.#input = input;
    this.#events = events;
  }

  /** Calls the user's code, and writes the status however that ends. Resolves to the delay until the next run. */
  async around(
    act: (object: KubeObject) => Promise<number | undefined>,
  ): Promise<number | undefined> {
    const { object } = this.#primary;
    this.#seen = object;
    let requeueAfterMs: number | undefined;
    try {
      requeueAfterMs = await act(object);
      // Code that swallowed the abort may have skipped any of its work.
      this.#input.aborting.throwIfAborted();
      if (object.metadata.deletionTimestamp === undefined) this.#judge(reconciled, object);
      else if (requeueAfterMs !== undefined) this.#judge(cleaningUp(this.waitingFor), object);
    } catch (error) {
      this.#judgeFailure(error, object);
      await this.#write(object).catch((statusError: unknown) => {
        this.#host.warn("The status of a failed run was not written", statusError);
        if (isAboutContent(statusError)) return this.failWith(error);
        this.#input.record.notBefore = this.#host.clock.now() + retryAfterOf(statusError);
        this.needsRetry ||= isTransient(statusError) || isApiError(statusError, "Conflict");
        return undefined;
      });
      throw error;
    }
    await this.#write(object).catch((error: unknown) => {
      if (!isAboutContent(error)) throw error;
      return this.failWith(error);
    });
    return this.needsRetry ? minRequeueMs : requeueAfterMs;
  }

  /** Sets the condition Paused, and nothing else. A kind need not have a status to be paused. */
  async writePaused(): Promise<void> {
    this.update.setCondition({
      type: "Paused",
      status: "True",
      reason: "Paused",
      message: "The object is neither reconciled nor cleaned up",
    });
    await this.#write(this.#primary.object).catch((error: unknown) => {
      if (!(error instanceof TypeError) && !isApiError(error, "Forbidden")) throw error;
      this.#host.warnOnce(`The condition Paused cannot be set. ${error.message}`);
    });
  }

  /** The condition is written with the rest of the run's status. */
  noteResumed({ wasPaused }: { wasPaused: boolean }): void {
    const conditions = statusOf(this.#primary.object)?.conditions;
    const isShown =
      Array.isArray(conditions) &&
      conditions.some(({ type, status }) => type === "Paused" && status === "True");
    // A cache of metadata does not show the condition.
    if (
      isShown ||
      (wasPaused &&
        this.#host.declaration.options.metadataOnly &&
        isResource(this.#host.declaration.kind))
    )
      this.update.setCondition({ type: "Paused", status: "False", reason: "Resumed" });
  }

  /** Another cluster can hold a deletion for days, so the status says which even if Ready is not Keelson's to write. */
  noteHeldByCluster(waitingFor: string | undefined): void {
    const { kind, options } = this.#host.declaration;
    if (waitingFor === undefined || options.manageReady || !isResource(kind)) return;
    const { message } = cleaningUp(waitingFor);
    this.update.setCondition({
      type: "Deleting",
      status: "True",
      reason: "WaitingForCluster",
      message,
    });
  }

  /** The run has failed outside the user's code, or its own status cannot be written. Ready must still say so. */
  async failWith(error: unknown): Promise<never> {
    const { object } = this.#primary;
    if (this.#input.presence === "in-scope" || object.metadata.deletionTimestamp) {
      this.update = new StatusUpdate();
      this.#judgeFailure(error, object);
      await this.#write(object).catch((statusError: unknown) =>
        this.#host.warn("The status of a failed run was not written", statusError),
      );
    }
    throw error;
  }

  /** The status is written when `reconcile` returns, so a later call would be lost unnoticed. */
  whileRunning<T>(name: string, set: (value: T) => void): (value: T) => void {
    return (value) => {
      if (this.isOver)
        this.#host.warn(
          `ctx.${name} was called after its run had ended, and is ignored. Await everything that uses ctx`,
        );
      else set(value);
    };
  }

  /** Stores what has been set so far. Calls take turns. */
  readonly save = (): Promise<void> => {
    const saving = this.#lastSave.then(() => this.#save());
    this.#lastSave = saving.catch(ignore);
    return saving;
  };

  async #save(): Promise<void> {
    const { aborting, presence, object } = this.#input;
    const { kind } = this.#host.declaration;
    aborting.throwIfAborted();
    if (this.isOver)
      throw new Error(
        "ctx.saveStatus was called after its run had ended. Await everything that uses ctx",
      );
    if (this.update.isEmpty) return;
    const outcome = presence === "vanished" ? undefined : await this.#store(this.#seen ?? object);
    if (outcome === undefined || outcome.isGone)
      throw new OwnerDeletedError(
        `The status was not stored, as this ${kind.kind} has been deleted`,
      );
    if (outcome.isOutdated)
      throw new PostponedError(
        "The status was not stored, as another writer has changed it since this run began",
        { retryAfterMs: minRequeueMs },
      );
    const dropped = this.update.droppedFrom(this.#primary.object);
    if (dropped.length > 0)
      throw new RetryableError(droppedMessage(dropped, kind), { reason: "StatusPruned" });
    this.update.markSaved(this.#primary);
  }

  /** Resolves to `undefined` if the object has gone. */
  async #store(given: KubeObject): Promise<Awaited<ReturnType<StatusUpdate["write"]>> | undefined> {
    const { clock, declaration } = this.#host;
    let seen = given;
    // A cache of metadata does not show the status, which the patch must be made against.
    if (declaration.options.metadataOnly) {
      if (!(await this.#primary.refresh())) return undefined;
      seen = { ...this.#primary.object, metadata: given.metadata };
    }
    const now = timestamp(clock.wallTime());
    return this.update.write(this.#primary, { record: this.#input.record, seen, now });
  }

  async #write(seen: KubeObject): Promise<void> {
    const { clock, report, declaration } = this.#host;
    const { record } = this.#input;
    const { key } = record;
    this.isOver = true;
    if (this.#input.presence === "vanished") return;
    if (!this.update.isEmpty) {
      await this.#lastSave;
      const outcome = await this.#store(seen);
      if (outcome === undefined) return;
      this.needsRetry = outcome.isOutdated;
      if (outcome.dropped.length > 0) this.#reportDropped(outcome.dropped);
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
    const message = droppedMessage(dropped, kind);
    this.#host.warn(message);
    this.#events().record({ type: "Warning", reason: "StatusPruned", message });
  }

  #judge(verdict: Verdict, { metadata }: KubeObject): void {
    const { options, observesGeneration } = this.#host.declaration;
    const observedGeneration = observesGeneration ? metadata.generation : undefined;
    if (options.manageReady) this.update.judge(verdict, { observedGeneration });
  }

  /** Of all the reasons to abort a run, only its timeout says something about the object. */
  #judgeFailure(thrown: unknown, object: KubeObject): void {
    const { aborting } = this.#input;
    if (aborting.aborted && !isInstance(aborting.reason, TimeoutError)) return;
    if (!aborting.aborted && isInstance(thrown, PostponedError)) return;
    const isDeleting = object.metadata.deletionTimestamp !== undefined;
    this.#judge(failed(aborting.aborted ? aborting.reason : thrown, { isDeleting }), object);
  }
}

/** Whether a status write has failed for what the run put into it, so that Ready alone may succeed. */
function isAboutContent(error: unknown): boolean {
  return !isApiError(error) || error.reason === "Invalid";
}

function droppedMessage(dropped: readonly string[], kind: Kind): string {
  return `The API server dropped ${dropped.join(", ")}, which the installed CRD ${resourceName(kind)} lacks. Add it to the status schema if it is not there, and apply the CRD of this release`;
}
