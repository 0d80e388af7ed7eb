import {
  backoffDelay,
  messageOf,
  retry,
  unlessStopped,
  type Clock,
  type Logger,
} from "../../base/index.ts";
import type { View } from "../../cache/index.ts";
import { isApiError, type ApiClient } from "../../client/index.ts";
import type { RawObject } from "../../json/index.ts";
import { asCached } from "../../reads/index.ts";
import {
  formatKey,
  matchesFields,
  matchesLabels,
  parseKey,
  type KubeObject,
} from "../../resource/index.ts";
import { hasScopeAnnotation, isHeldByThisScope, type Finalizer } from "./finalizer.ts";

interface Options {
  readonly finalizer: Finalizer;
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

const searchBackoff = { initialMs: 1_000, maxMs: 300_000, jitter: 1 };

/** Objects that have left a controller's scope with its finalizer on them. No cache holds them. */
export class OutOfScopeObjects {
  readonly #view: View;
  readonly #options: Options;
  isSearching = false;
  #isDue = false;

  constructor(view: View, options: Options) {
    this.#view = view;
    this.#options = options;
  }

  /** Reads a key that is not cached from the server. `returning` means that it is in scope again. */
  async at(
    key: string,
    lastSeenUid: string | undefined,
  ): Promise<KubeObject | "returning" | undefined> {
    const { client, finalizer, signal } = this.#options;
    const { kind, namespaces } = this.#view.selection;
    const objectKey = parseKey(key);
    if (namespaces?.includes(objectKey.namespace ?? "") === false) return undefined;
    const object = await client.get(kind, objectKey, { signal }).catch((error: unknown) => {
      if (!isApiError(error, "KindNotServed")) throw error;
    });
    if (!object || !isHeldByThisScope(object, finalizer)) return undefined;
    // Without the annotation it may be another deployment's, unless we have had it in scope.
    if (!hasScopeAnnotation(object, finalizer) && object.metadata.uid !== lastSeenUid)
      return undefined;
    const { labels, fields } = this.#view.selection;
    const isSelected =
      matchesLabels(labels, object.metadata.labels) && matchesFields(fields, object);
    return isSelected && this.#view.covers(objectKey.namespace) ? "returning" : asCached(object);
  }

  /** Lists the kind to find objects that left the scope while no replica was watching. */
  search(onFound: (key: string) => void): void {
    // A search in progress may have passed keys that this replica has only just won.
    this.#isDue = true;
    if (this.isSearching) return;
    this.isSearching = true;
    const { clock, logger, signal } = this.#options;
    const delayAfter = (error: unknown, failures: number): number => {
      logger.warn(
        `The search for objects that have left the scope will be retried. ${messageOf(error)}`,
      );
      return backoffDelay(failures, searchBackoff);
    };
    const searchWhileDue = async (): Promise<void> => {
      do {
        this.#isDue = false;
        await this.#searchOnce(onFound);
      } while (this.#isDue);
    };
    void retry(searchWhileDue, { clock, signal, delayAfter })
      .catch(unlessStopped(signal))
      .finally(() => (this.isSearching = false));
  }

  async #searchOnce(onFound: (key: string) => void): Promise<void> {
    const { client, finalizer, logger, signal } = this.#options;
    const { kind, namespaces = [undefined] } = this.#view.selection;
    const foreign: string[] = [];
    const onItem = (raw: RawObject): void => {
      const key = formatKey(raw);
      const isHeld = finalizer.names.some((name) =>
        raw.finalizersJson?.includes(JSON.stringify(name)),
      );
      if (!isHeld || this.#view.get(parseKey(key)) !== undefined) return;
      if (hasScopeAnnotation(raw.parse() as KubeObject, finalizer)) onFound(key);
      else foreign.push(key);
    };
    for (const namespace of namespaces) {
      await client.collection({ kind, namespace, metadataOnly: true }).list({ signal, onItem });
    }
    if (foreign.length === 0) return;
    logger.warn(
      { count: foreign.length, keys: foreign.slice(0, 10) },
      `Objects outside this scope have ${finalizer.names.join(" or ")} from another scope, and are left alone. ` +
        "If no other deployment serves them, remove it by hand, or they can never be deleted",
    );
  }
}
