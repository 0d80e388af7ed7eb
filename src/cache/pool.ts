import { callAll, ignore, onAbort, SetMap } from "../base/index.ts";
import type { ApiClient, WriteFollower } from "../client/index.ts";
import { Namespace } from "../kinds/index.ts";
import { formatFieldSelector, formatLabelSelector, kindId } from "../resource/index.ts";
import { Informer, type Change, type Listener, type InformerTarget } from "./informer.ts";
import type { Project } from "./projection-buffer.ts";

/** One user's reference to a shared informer. */
export interface InformerHandle {
  readonly informer: Informer;
  release(): void;
}

/** Owns the informers. Each runs for as long as anybody holds it. */
export class InformerPool implements WriteFollower {
  readonly #client: ApiClient;
  readonly #shared = new Map<string, Informer>();
  readonly #byKind = new SetMap<string, Informer>();
  /** Each with its hold on the namespaces that it follows, if it does. */
  readonly #all = new Map<Informer, InformerHandle | undefined>();

  constructor(client: ApiClient) {
    this.#client = client;
    const { closed } = client.connection;
    onAbort(closed, () => {
      for (const informer of this.#all.keys()) {
        informer.stop();
        informer.setProblem(closed.reason);
      }
    });
  }

  all(): Informer[] {
    return [...this.#all.keys()];
  }

  /** An informer with a projection keeps no objects, so it cannot be shared. */
  acquire(
    target: InformerTarget,
    user: { listener: Listener; project?: Project | undefined },
  ): InformerHandle {
    const { listener, project } = user;
    const id = idOf(target);
    const informer = (project ? undefined : this.#shared.get(id)) ?? this.#start(target, project);
    if (project === undefined) {
      this.#shared.set(id, informer);
      this.#byKind.add(kindId(target.kind), informer);
    }
    informer.listeners.add(listener);
    const release = (): void => {
      if (!informer.listeners.delete(listener) || informer.listeners.size > 0) return;
      informer.stop();
      this.#all.get(informer)?.release();
      this.#all.delete(informer);
      this.#byKind.delete(kindId(target.kind), informer);
      if (project === undefined) this.#shared.delete(id);
    };
    return { informer, release };
  }

  acquireNamespaces(labels: InformerTarget["labels"], listener: Listener): InformerHandle {
    return this.acquire(
      { kind: Namespace, namespace: undefined, labels, fields: [], metadataOnly: true },
      { listener },
    );
  }

  isCached(kind: InformerTarget["kind"]): boolean {
    return this.#byKind.get(kindId(kind)) !== undefined;
  }

  begin(kind: InformerTarget["kind"]): ReturnType<WriteFollower["begin"]> {
    const informers = [...(this.#byKind.get(kindId(kind)) ?? [])];
    return callAll(informers.map((informer) => informer.beginWrite()));
  }

  #start(target: InformerTarget, project: Project | undefined): Informer {
    const { clock, random, logger, watchIdleMs, rounded, closed } = this.#client.connection;
    const query = {
      ...target,
      labelSelector: formatLabelSelector(target.labels),
      fieldSelector: formatFieldSelector(target.fields),
    };
    const informer = new Informer(target, {
      clock,
      random,
      logger,
      watchIdleMs,
      rounded,
      collection: this.#client.collection(query),
      metadata: this.#client.collection({ ...query, metadataOnly: true }),
      project,
      maxCacheBytes: this.#client.connection.maxCacheBytes,
    });
    const listener = {
      onChange: (change: Change) => informer.followNamespace(change),
      onState: ignore,
    };
    const namespaces =
      target.namespaceLabels && this.acquireNamespaces(target.namespaceLabels, listener);
    for (const { name } of namespaces?.informer.store.values() ?? []) informer.filter?.select(name);
    this.#all.set(informer, namespaces);
    if (closed.aborted) informer.setProblem(closed.reason);
    else informer.start();
    return informer;
  }
}

function idOf({
  kind,
  namespace,
  namespaceLabels,
  labels,
  fields,
  metadataOnly,
  keepsManagedFields = false,
}: InformerTarget): string {
  const selectors = [
    formatLabelSelector(labels),
    formatFieldSelector(fields),
    namespaceLabels && `in ${formatLabelSelector(namespaceLabels)}`,
  ];
  return JSON.stringify([kindId(kind), namespace, ...selectors, metadataOnly, keepsManagedFields]);
}
