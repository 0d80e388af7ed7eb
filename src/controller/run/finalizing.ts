import { createWitness, releaseChildren } from "../children/by-label.ts";
import type { ChildrenOptions } from "../children/children.ts";
import { finalizerPatch, nextStep, type Step } from "../finalizer.ts";
import type { Primary } from "./primary.ts";
import type { RunHost, Subject } from "./run.ts";

interface Options {
  readonly host: RunHost;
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
  async prepare(): Promise<boolean> {
    const { host, children } = this.#options;
    if (this.step() === "add-finalizer") {
      if (this.#hasChildrenByLabel) await createWitness(children);
      children.record.finalizerAddedAt = host.clock.now();
      if (!(await this.#patch("add-finalizer"))) return false;
    }
    if (this.step() !== "release") return true;
    if (!(await this.finish("release"))) return false;
    if (this.step() !== "skip") return true;

    const name = host.declaration.options.finalizer?.name;
    const done = [
      name && `Removed ${name} without a clean-up`,
      this.#hasChildrenByLabel && "Deleted the children that were owned by label",
    ];
    const message = `${done.filter(Boolean).join(". ")}: the object has left the controller's scope`;
    host.logger.warn({ key: children.record.key }, message);
    host.recorder
      .about(this.#primary.object)
      .record({ type: "Warning", reason: "FinalizerReleased", message });
    return true;
  }

  /** Lets go of the object, and first of the children that nobody else would delete. */
  async finish(step: "clean-up" | "release"): Promise<boolean> {
    const { host, children } = this.#options;
    if (this.#hasChildrenByLabel) await releaseChildren(host.sources, children);
    return this.#patch(step);
  }

  get #hasChildrenByLabel(): boolean {
    return this.#options.host.sources.some((source) => source.isOwnedByLabel);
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
