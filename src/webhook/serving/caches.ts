import { deferred, onAbort, type Cancellation, type Logger } from "../../base/index.ts";
import type { UsedView } from "../../cache/index.ts";
import type { Cluster } from "../../cluster/index.ts";
import type { Registry } from "../../lifecycle/index.ts";
import { SourceSet, type DeclaredSource } from "../../reads/index.ts";

interface Options {
  readonly path: string;
  readonly cluster: Cluster;
  readonly logger: Logger;
  readonly namespaces: readonly string[] | undefined;
  readonly caches: Registry<UsedView>;
}

/** The caches of one webhook. Only a call that reads them waits for them. */
export class WebhookCaches {
  readonly sources: SourceSet;
  readonly #waiting = new Set<() => void>();

  constructor(declared: readonly DeclaredSource[], { path, cluster, ...options }: Options) {
    const onState = (): void => {
      if (this.sources.isUsable) for (const resume of this.#waiting) resume();
    };
    this.sources = new SourceSet(cluster, { ...options, user: path.slice(1), onState });
    for (const source of declared) this.sources.acquire(source);
  }

  readonly synced = async (aborting: Cancellation): Promise<void> => {
    if (this.sources.isUsable) return;
    const { promise, resolve, reject } = deferred();
    this.#waiting.add(resolve);
    onAbort(aborting, () => reject(aborting.reason));
    await promise.finally(() => this.#waiting.delete(resolve));
  };
}
