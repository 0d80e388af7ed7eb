import type { Clock, Logger } from "../../base/index.ts";
import type { View } from "../../cache/index.ts";
import type { ApiClient } from "../../client/index.ts";
import { parseKey, type KubeObject } from "../../resource/index.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { Finalizer, Finalizers } from "./finalizer.ts";
import { OutOfScopeObjects } from "./out-of-scope.ts";

/** The object of a run. One that is not in scope is only cleaned up, or released from our finalizer. */
export interface Subject {
  readonly object: KubeObject;
  /** `vanished`: it was deleted past our finalizer, and this is its last state. */
  readonly presence: "in-scope" | "out-of-scope" | "vanished";
  /** `when` has thrown for it, which fails the run. */
  readonly failed?: { readonly error: unknown } | undefined;
}

interface Options {
  readonly finalizers: Finalizers;
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

/** Finds the object of a key: in the cache, or elsewhere if our finalizer still concerns it. */
export class Subjects {
  /** Only under selectors, which an object can leave. */
  readonly outOfScope: OutOfScopeObjects | undefined;
  /** For an object that was seen with a finalizer that the controller no longer adds. */
  readonly #leftOver: OutOfScopeObjects | undefined;
  readonly #view: View;
  readonly #options: Options;

  constructor(view: View, options: Options) {
    const { wanted, withChildren } = options.finalizers;
    const heldBy = (finalizer: Finalizer | undefined): OutOfScopeObjects | undefined =>
      finalizer?.scopeAnnotation && new OutOfScopeObjects(view, { ...options, finalizer });
    this.#view = view;
    this.#options = options;
    this.outOfScope = heldBy(wanted);
    this.#leftOver = heldBy(withChildren);
  }

  /** An earlier object of the name that is yet to be cleaned up comes first. */
  cached({ key, vanished }: KeyRecord): Subject | undefined {
    const object = vanished ? undefined : this.#view.get(parseKey(key))?.read();
    return object && { object, presence: "in-scope" };
  }

  /** Asks the server. `returning` means that the object is in scope again, and the cache does not have it yet. */
  async lookUp(record: KeyRecord): Promise<Subject | "returning" | undefined> {
    const { client, signal } = this.#options;
    const { key, vanished } = record;
    if (vanished !== undefined) {
      // It may only have left the selectors, or its kind may not be served for a moment.
      const live = await client.get(vanished.kind, vanished, { signal, metadataOnly: true });
      if (live?.metadata.uid !== vanished.uid)
        return { object: vanished.read(), presence: "vanished" };
      record.vanished = undefined;
    }
    const cached = this.cached(record);
    const isWorthAsking =
      (record.mayBeOutOfScope || record.uid !== undefined) && !record.hasReleasedFinalizer;
    if (cached !== undefined || !isWorthAsking) return cached;
    const object = await (record.inventory ? this.#leftOver : this.outOfScope)?.at(key, record.uid);
    return typeof object === "object" ? { object, presence: "out-of-scope" } : object;
  }
}
