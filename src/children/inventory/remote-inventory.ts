import { withCluster, type InventoryData, type NewPlace } from "./format.ts";
import { addPlaces, type InventoryAccess } from "./access.ts";

/** The part of an owner's inventory that is about one other cluster, as if it were a whole one. */
export class RemoteInventory implements InventoryAccess {
  readonly used = new Set<string>();
  readonly #whole: InventoryAccess;
  readonly #cluster: { readonly name: string; readonly id: string | undefined };

  constructor(whole: InventoryAccess, cluster: { name: string; id: string | undefined }) {
    this.#whole = whole;
    this.#cluster = cluster;
  }

  get data(): InventoryData {
    return this.#partOf(this.#whole.data);
  }

  update(change: (data: InventoryData) => InventoryData): Promise<void> {
    const { name, id } = this.#cluster;
    return this.#whole.update((data) => {
      const part = this.#partOf(data);
      const { places } = change(part);
      return places === part.places ? data : withCluster(data, { name, entry: { id, places } });
    });
  }

  add(places: readonly NewPlace[]): Promise<void> {
    return addPlaces(this, places);
  }

  #partOf({ owner, uid, earlierUids, clusters }: InventoryData): InventoryData {
    return { owner, uid, earlierUids, places: clusters?.get(this.#cluster.name)?.places ?? [] };
  }
}
