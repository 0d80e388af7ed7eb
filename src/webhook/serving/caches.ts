import { deferred, ignore, onAbort, type Cancellation, type Logger } from "../../base/index.ts";
import type { Cluster } from "../../cluster/index.ts";
import {
  isUsable,
  selectionFor,
  type DeclaredSource,
  type LiveSource,
} from "../../controller/index.ts";

/** The caches of one webhook. Only a call that reads them waits for them. */
export class WebhookCaches {
  readonly path: string;
  readonly sources: readonly LiveSource[];
  readonly #waiting = new Set<() => void>();

  constructor(
    declared: readonly DeclaredSource[],
    {
      path,
      cluster,
      logger,
      namespaces,
    }: {
      path: string;
      cluster: Cluster;
      logger: Logger;
      namespaces: readonly string[] | undefined;
    },
  ) {
    this.path = path;
    const onState = (): void => {
      if (this.#areSynced) for (const resume of this.#waiting) resume();
    };
    this.sources = declared.map((source) => ({
      ...source,
      view: cluster.view(selectionFor(source, namespaces), {
        logger,
        listener: { onChange: ignore, onState },
      }),
    }));
  }

  get #areSynced(): boolean {
    return this.sources.every(isUsable);
  }

  readonly synced = async (aborting: Cancellation): Promise<void> => {
    if (this.#areSynced) return;
    const { promise, resolve, reject } = deferred();
    this.#waiting.add(resolve);
    onAbort(aborting, () => reject(aborting.reason));
    await promise.finally(() => this.#waiting.delete(resolve));
  };
}
