import { isApiError } from "../../client/index.ts";
import {
  addCachedPlaces,
  deleteAnchor,
  deleteMarkers,
  ensureDependent,
  Inventory,
  inventoryAnnotation,
  isEmpty,
  releaseChildren,
  tidyPlaces,
  withMissingRights,
  type ChildrenOptions,
} from "../../children/index.ts";
import type { KindName } from "../../resource/index.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { Primary } from "../run/primary.ts";
import type { RunHost } from "../run/run-input.ts";
import {
  annotationsPatch,
  finalizerOn,
  finalizerPatch,
  nextStep,
  type Finalizer,
  type Step,
} from "./finalizer.ts";
import type { Subject } from "./subjects.ts";

interface Options {
  readonly host: RunHost;
  readonly record: KeyRecord;
  readonly presence: Subject["presence"];
  readonly isResync: boolean;
  readonly children: Omit<ChildrenOptions, "inventory">;
}

/** What one run does to the controller's finalizers, and to the inventory that one of them guards. `nextStep` decides, and this acts. */
export class Finalizing {
  /** For the run's work on children. */
  readonly children: ChildrenOptions;
  readonly #primary: Primary;
  readonly #options: Options;
  readonly #finalizer: Finalizer | undefined;
  /** There is one also if only an earlier release of the operator had such children. */
  readonly #inventory: Inventory | undefined;
  /** It is the key's first run in this process, or a resync. */
  readonly #isThorough: boolean;
  #placesAtStart: readonly KindName[] = [];

  constructor(primary: Primary, options: Options) {
    const { host, record, presence, isResync } = options;
    const { object } = primary;
    this.#primary = primary;
    this.#options = options;
    this.#finalizer = finalizerOn(object, host.finalizers);
    this.#isThorough = isResync || !record.isSurveyed;
    this.#inventory =
      this.#finalizer === host.finalizers.withChildren
        ? new Inventory({
            ...options.children,
            unlisted: host.unlisted,
            sealer: host.declaration.externals.size > 0 ? host.externalHost : undefined,
            isEnding: presence === "vanished" || object.metadata.deletionTimestamp !== undefined,
            latest: () => primary.object,
            annotate: (key, value) =>
              primary.patch(({ metadata }) =>
                annotationsPatch(metadata.annotations, { [key]: value }),
              ),
          })
        : undefined;
    this.children = Object.assign(options.children, { inventory: undefined });
  }

  step(object = this.#primary.object): Step {
    const { presence } = this.#options;
    if (presence === "vanished") return "clean-up";
    return nextStep(object, { finalizer: this.#finalizer, isInScope: presence === "in-scope" });
  }

  /** The kinds that have left the inventory during the run, or have moved to another API version there. */
  get emptiedPlaces(): KindName[] {
    const { places = [] } = this.children.inventory?.data ?? {};
    return this.#placesAtStart.filter(
      ({ apiVersion, kind }) =>
        !places.some((place) => place.kind === kind && place.apiVersion === apiVersion),
    );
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
    const { host, record } = this.#options;
    const step = this.step();
    const isNew = step === "add-finalizer";
    if (this.#inventory && step !== "skip" && step !== "release")
      await this.#openInventory({ isNew });
    if (isNew) {
      record.finalizerAddedAt = host.clock.now();
      if (!(await this.#patch("add-finalizer"))) return false;
    }
    if (this.children.inventory && this.step() === "reconcile")
      await this.#unlessLeftOver(this.children.inventory.update((data) => data));
    return this.step() === "release" ? this.#release() : true;
  }

  /** After a reconcile that has succeeded. */
  async tidy(): Promise<void> {
    const { host, record } = this.#options;
    const { inventory } = this.children;
    if (inventory !== undefined)
      await this.#unlessLeftOver(tidyPlaces(this.children, { isThorough: this.#isThorough }));
    record.isSurveyed = true;
    if (inventory && isEmpty(inventory.data) && !host.declaration.hasInventory)
      await this.#unlessLeftOver(this.#dropInventory());
  }

  /** Deletes the children that nobody else would. Resolves to what it still waits for, if anything. */
  async releaseChildren(): Promise<string | undefined> {
    const { children } = this;
    if (this.#inventory === undefined) return undefined;
    if (children.memory.unsureCreates?.some(({ isByLabel }) => isByLabel))
      return "a request that may yet create a child";
    try {
      await addCachedPlaces(children);
      const waitingFor = await releaseChildren(children);
      if (waitingFor === undefined) await deleteMarkers(children);
      return waitingFor;
    } catch (error) {
      throw withMissingRights(error, children);
    }
  }

  /** Lets go of a deleted object. */
  async finish(): Promise<void> {
    await this.#patch("clean-up").catch((error: unknown) => {
      throw this.#inventory ? withMissingRights(error, this.children) : error;
    });
  }

  async #openInventory({ isNew }: { isNew: boolean }): Promise<void> {
    const inventory = this.#inventory!;
    const isEnding = this.step() === "clean-up";
    const open = async (): Promise<void> => {
      const isFresh = isNew || this.#isThorough;
      if (isFresh && !isEnding) await ensureDependent(this.children);
      await inventory.load({ isFresh });
      Object.assign(this.children, { inventory });
      this.#placesAtStart = inventory.data.places;
    };
    if (!isEnding) return this.#unlessLeftOver(open());
    await open().catch((error: unknown) => {
      throw withMissingRights(error, this.children);
    });
  }

  /** A controller that no longer declares such children may have lost the rights for them. That holds up only the object's deletion. */
  async #unlessLeftOver(work: Promise<void>): Promise<void> {
    const { host } = this.#options;
    await work.catch((error: unknown) => {
      if (host.declaration.hasInventory || !isApiError(error, "Forbidden")) throw error;
      host.warn(
        "Some objects have children of a kind that is no longer in owns, and cannot be deleted",
        withMissingRights(error, this.children),
      );
    });
  }

  /** The controller declares no such children any more, and the last of them have gone. */
  async #dropInventory(): Promise<void> {
    const { host, record } = this.#options;
    const { wanted, withChildren } = host.finalizers;
    const dropped = {
      names: withChildren.names.slice(-1),
      scopeAnnotation: wanted ? undefined : withChildren.scopeAnnotation,
    };
    await deleteMarkers(this.children);
    record.inventory = undefined;
    const added = { [inventoryAnnotation(this.children)]: undefined };
    await this.#primary.patch((object) =>
      finalizerPatch(object, { ...dropped, isWanted: false, added }),
    );
  }

  /** Lets go of an object that has left the scope. It is not being deleted, so neither are its children. */
  async #release(): Promise<boolean> {
    const { host, record } = this.#options;
    if (this.#inventory) await deleteAnchor(this.children);
    record.inventory = undefined;
    if (!(await this.#patch("release"))) return false;
    if (this.step() !== "skip") return true;

    const name = host.declaration.options.finalizer?.name;
    const sentences = [
      "The object has left the controller's scope",
      name && `${name} was removed without a clean-up`,
      this.#inventory &&
        "Its children are kept. Those that are owned by label are deleted with it only if a controller serves it then",
    ];
    this.children.report({
      reason: "FinalizerReleased",
      message: sentences.filter(Boolean).join(". "),
    });
    return true;
  }

  /** After a conflict the step is decided anew. Returns whether the object is still there. */
  async #patch(step: Step): Promise<boolean> {
    const finalizer = this.#finalizer;
    if (this.#options.presence === "vanished") return true;

    const isWanted = step === "add-finalizer";
    // An owner that had the finalizer and no inventory would be taken for one of release 0.2.
    const added = isWanted && this.children.inventory ? this.#inventory?.annotations : undefined;
    return this.#primary.patch((object) =>
      finalizer && this.step(object) === step
        ? finalizerPatch(object, { ...finalizer, isWanted, added })
        : [],
    );
  }
}
