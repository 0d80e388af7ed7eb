import { callAll, onAbort, SetMap } from "../base/index.ts";
import type { ApiClient, Connection, WriteFollower } from "../client/index.ts";
import { formatFieldSelector, formatLabelSelector, kindId } from "../resource/index.ts";
import { Informer, type Listener, type Target } from "./informer.ts";
import type { Distill } from "./intake.ts";

/** One user's hold on an informer. */
export interface Hold {
  readonly informer: Informer;
  release(): void;
}

const pools = new WeakMap<Connection, InformerPool>();

/** The pool that all users of a client share. */
export function poolOf(client: ApiClient): InformerPool {
  let pool = pools.get(client.connection);
  if (pool === undefined) pools.set(client.connection, (pool = new InformerPool(client)));
  return pool;
}

/** Owns the informers. Each runs for as long as anybody holds it. */
export class InformerPool implements WriteFollower {
  readonly #client: ApiClient;
  readonly #shared = new Map<string, Informer>();
  readonly #byKind = new SetMap<string, Informer>();
  readonly #all = new Set<Informer>();

  constructor(client: ApiClient) {
    // An informer outlives its first user, and so must not inherit that user's signal.
    this.#client = client.unscoped();
    const { closed } = client.connection;
    onAbort(closed, () => {
      for (const informer of this.#all) {
        informer.stop();
        informer.setProblem(closed.reason);
      }
    });
  }

  informers(): Informer[] {
    return [...this.#all];
  }

  /** An informer that distils keeps no objects, so it cannot be shared. */
  acquire(target: Target, user: { listener: Listener; distill?: Distill | undefined }): Hold {
    const { listener, distill } = user;
    const id = idOf(target);
    const informer = (distill ? undefined : this.#shared.get(id)) ?? this.#start(target, distill);
    if (distill === undefined) {
      this.#shared.set(id, informer);
      this.#byKind.add(kindId(target.kind), informer);
    }
    informer.listeners.add(listener);
    const release = (): void => {
      if (!informer.listeners.delete(listener) || informer.listeners.size > 0) return;
      informer.stop();
      this.#all.delete(informer);
      this.#byKind.delete(kindId(target.kind), informer);
      if (distill === undefined) this.#shared.delete(id);
    };
    return { informer, release };
  }

  isCached(kind: Target["kind"]): boolean {
    return this.#byKind.get(kindId(kind)) !== undefined;
  }

  begin(kind: Target["kind"]): ReturnType<WriteFollower["begin"]> {
    const informers = [...(this.#byKind.get(kindId(kind)) ?? [])];
    return callAll(informers.map((informer) => informer.beginWrite()));
  }

  #start(target: Target, distill: Distill | undefined): Informer {
    const { settings, closed } = this.#client.connection;
    const collection = this.#client.collection({
      ...target,
      labelSelector: formatLabelSelector(target.labels),
      fieldSelector: formatFieldSelector(target.fields),
    });
    const informer = new Informer(target, { ...settings, collection, distill });
    this.#all.add(informer);
    if (closed.aborted) informer.setProblem(closed.reason);
    else informer.start();
    return informer;
  }
}

function idOf({ kind, namespace, labels, fields, metadataOnly }: Target): string {
  const selectors = [formatLabelSelector(labels), formatFieldSelector(fields)];
  return JSON.stringify([kindId(kind), namespace, ...selectors, metadataOnly]);
}
