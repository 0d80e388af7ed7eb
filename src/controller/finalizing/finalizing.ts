import {
  deleteAnchor,
  ensureAnchor,
  ensureDependent,
  linkTo,
  releaseChildren,
  type ChildrenOptions,
} from "../../children/index.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { Primary } from "../run/primary.ts";
import type { RunHost } from "../run/run-input.ts";
import { finalizerPatch, nextStep, type Step } from "./finalizer.ts";
import type { Subject } from "./subjects.ts";

interface Options {
  readonly host: RunHost;
  readonly record: KeyRecord;
  readonly presence: Subject["presence"];
  readonly children: ChildrenOptions;
}

/** What one run does to the controller's finalizers. `nextStep` decides, and this acts. */
export class Finalizing {
  readonly #primary: Primary;
  readonly #options: Options;

  constructor(primary: Primary, options: Options) {
    this.#primary = primary;
    this.#options = options;
  }

  step(object = this.#primary.object): Step {
    const { host, presence } = this.#options;
    if (presence === "vanished") return "clean-up";
    return nextStep(object, { finalizer: host.finalizer, isInScope: presence === "in-scope" });
  }

  isHeldBy(name: string | undefined): boolean {
    const { finalizers } = this.#primary.object.metadata;
    return (
      name !== undefined &&
      (this.#options.presence === "vanished" || (finalizers?.includes(name) ?? false))
    );
  }

  /** The steps that come before any of the user's code. Returns whether the object is still there. */
  async prepare({ isResync }: { isResync: boolean }): Promise<boolean> {
    const { host, record, children } = this.#options;
    const isNew = this.step() === "add-finalizer";
    const mayLackMarkers =
      isNew || (this.step() === "reconcile" && (isResync || !record.hasDeletionMarkers));
    const needsMarkers = this.#hasChildrenByLabel && mayLackMarkers;
    if (needsMarkers) await ensureDependent(children);
    if (isNew) {
      record.finalizerAddedAt = host.clock.now();
      if (!(await this.#patch("add-finalizer"))) return false;
    }
    if (needsMarkers && this.step() === "reconcile") {
      await ensureAnchor(children);
      record.hasDeletionMarkers = true;
    }
    return this.step() === "release" ? this.#release() : true;
  }

  /** Whether a request that failed may yet create a child by label, which nobody would delete after us. */
  get mayGetLateChild(): boolean {
    const { children } = this.#options;
    return (
      children.memory.unsureCreates?.some(({ kind }) => linkTo(kind, children).isByLabel) ?? false
    );
  }

  /** Lets go of a deleted object, and first of the children that nobody else would delete. */
  async finish(): Promise<void> {
    const { children } = this.#options;
    if (this.#hasChildrenByLabel) await releaseChildren(children);
    await this.#patch("clean-up");
  }

  /** Lets go of an object that has left the scope. It is not being deleted, so neither are its children. */
  async #release(): Promise<boolean> {
    const { host, children } = this.#options;
    if (this.#hasChildrenByLabel) await deleteAnchor(children);
    if (!(await this.#patch("release"))) return false;
    if (this.step() !== "skip") return true;

    const name = host.declaration.options.finalizer?.name;
    const sentences = [
      "The object has left the controller's scope",
      name && `${name} was removed without a clean-up`,
      this.#hasChildrenByLabel &&
        "Its children are kept. Those that are owned by label are deleted with it only if a controller serves it then",
    ];
    children.report({ reason: "FinalizerReleased", message: sentences.filter(Boolean).join(". ") });
    return true;
  }

  get #hasChildrenByLabel(): boolean {
    return this.#options.host.sources.all.some((source) => source.isOwnedByLabel);
  }

  /** After a conflict the step is decided anew. Returns whether the object is still there. */
  async #patch(step: Step): Promise<boolean> {
    const {
      host: { finalizer },
      presence,
    } = this.#options;
    if (presence === "vanished") return true;

    const isWanted = step === "add-finalizer";
    return this.#primary.patch((object) =>
      finalizer && this.step(object) === step
        ? finalizerPatch(object, { ...finalizer, isWanted })
        : [],
    );
  }
}
