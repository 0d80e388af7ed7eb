import { mapInParallel } from "../../base/index.ts";
import { isApiError } from "../../client/index.ts";
import type { Target } from "../../reads/index.ts";
import {
  formatIdentity,
  identityOf,
  ownerAnnotation,
  ownerLabel,
  type Kind,
  type KubeObject,
} from "../../resource/index.ts";
import type { NewPlace } from "./format.ts";

interface Options extends Target {
  /** The key of the controller's annotation on a child. */
  readonly annotation: string;
}

/** By the owner's identity, and then by kind and namespace. */
type Found = Map<string, Map<string, NewPlace>>;

/**
 * The children of owners that have our finalizer and no inventory, as release 0.2 left them. That
 * release may have owned kinds that this one does not declare. So when the first such owner is met,
 * all kinds that the operator may list are searched, once for all owners.
 */
export class UnlistedChildren {
  readonly #options: Options;
  #found: Promise<Found> | undefined;

  constructor(options: Options) {
    this.#options = options;
  }

  async placesOf(owner: KubeObject): Promise<NewPlace[]> {
    this.#found ??= this.#search().catch((error: unknown) => {
      this.#found = undefined;
      throw error;
    });
    const places = (await this.#found).get(formatIdentity(identityOf(owner, owner.metadata)));
    return [...(places?.values() ?? [])];
  }

  async #search(): Promise<Found> {
    const { cluster, annotation } = this.#options;
    const found: Found = new Map();
    const work = async (kind: Kind): Promise<void> => {
      const everywhere = await this.#list(kind, undefined);
      const isClusterWide = everywhere !== undefined;
      for (const { metadata } of everywhere ?? (await this.#listEach(kind))) {
        const { namespace, annotations = {} } = metadata;
        const owner = annotations[ownerAnnotation];
        if (owner === undefined || annotations[annotation] === undefined) continue;
        const places = found.get(owner) ?? new Map<string, NewPlace>();
        places.set(`${kind.apiVersion} ${kind.kind} ${namespace}`, {
          kind,
          namespace,
          isClusterWide,
        });
        found.set(owner, places);
      }
    };
    await mapInParallel(await cluster.discovery.kindsWith(["list", "delete"]), { limit: 4, work });
    return found;
  }

  /** An operator that is confined has its rights in the namespaces that it names. */
  async #listEach(kind: Kind): Promise<KubeObject[]> {
    const named = this.#options.sources.all.flatMap(({ view }) => view.selection.namespaces ?? []);
    const lists: KubeObject[][] = [];
    for (const namespace of kind.scope === "Namespaced" ? new Set(named) : [])
      lists.push((await this.#list(kind, namespace)) ?? []);
    return lists.flat();
  }

  /** Resolves to `undefined` if the server refuses. An aggregated API that is down must not hold up the upgrade. */
  #list(kind: Kind, namespace: string | undefined): Promise<KubeObject[] | undefined> {
    return this.#options.client
      .list(kind, { namespace, labels: ownerLabel, metadataOnly: true })
      .catch((error: unknown) => {
        if (!isApiError(error) || error.code === 0 || error.code === 429) throw error;
        return undefined;
      });
  }
}
