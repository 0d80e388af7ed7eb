// The inventory is stored twice. A backup keeps the annotation on the owner. The copy on the anchor
// outlasts a `kubectl replace` of the owner, and those who can edit the owner cannot edit it. So the
// anchor's counts wherever there is one.
import { ignore } from "../../base/index.ts";
import { retryOnConflict } from "../../client/index.ts";
import { formatKey, type KubeObject } from "../../resource/index.ts";
import { OwnerDeletedError } from "../errors.ts";
import { inventoryAnnotation } from "../options.ts";
import { deleteMarkers, readAnchor, writeAnchor } from "../owning/deletion-markers.ts";
import { addPlaces, type InventoryAccess, type KnownInventory } from "./access.ts";
import {
  formatInventory,
  inventoryFor,
  parseInventory,
  type InventoryData,
  type NewPlace,
} from "./format.ts";
import { recallInventory, type Recalling } from "./recall.ts";

interface Options extends Recalling {
  /** The owner as the run's own writes have left it. */
  readonly latest: () => KubeObject;
  /** Sets an annotation on it, and resolves to whether it is still there. */
  readonly annotate: (key: string, value: string) => Promise<boolean>;
  /** It is being deleted or has gone. A new anchor would then hide how that came about. */
  readonly isEnding: boolean;
}

type Change = (data: InventoryData) => InventoryData;

export class Inventory implements InventoryAccess {
  readonly used = new Set<string>();
  readonly #options: Options;
  #known: KnownInventory | undefined;
  #staleUid: string | undefined;
  #lastWrite: Promise<void> = Promise.resolve();
  /** Changes that wait for the write in progress. They are then stored together. */
  #waiting: { changes: Change[]; stored: Promise<void> } | undefined;

  constructor(options: Options) {
    this.#options = options;
  }

  get data(): InventoryData {
    return this.#known!.data;
  }

  /** The annotation that the owner is to have. */
  get annotations(): Record<string, string> {
    return { [inventoryAnnotation(this.#options)]: this.#known!.text };
  }

  /** Comes first. It asks the server only if nothing is remembered, or with `isFresh`. */
  async load({ isFresh }: { isFresh: boolean }): Promise<void> {
    const { memory, owner } = this.#options;
    this.#known ??= memory.inventory;
    if (memory.inventory !== undefined && !isFresh) return;
    await this.#options.sealer?.prepare();
    const anchor = await readAnchor(this.#options);
    const stored = parseInventory(anchor?.text) ?? this.#known?.data ?? (await this.#recall());
    const data = inventoryFor(stored, owner);
    this.#remember({ data, text: this.#format(data), anchor });
  }

  add(places: readonly NewPlace[]): Promise<void> {
    return addPlaces(this, places);
  }

  update(change: Change): Promise<void> {
    if (this.#waiting === undefined) {
      const changes: Change[] = [];
      const stored = this.#lastWrite.then(() => {
        this.#waiting = undefined;
        return this.#store((data) => changes.reduce((changed, each) => each(changed), data));
      });
      this.#waiting = { changes, stored };
      this.#lastWrite = stored.catch(ignore);
    }
    this.#waiting.changes.push(change);
    return this.#waiting.stored;
  }

  async #recall(): Promise<InventoryData> {
    const { data, staleUid } = await recallInventory(this.#options);
    this.#staleUid = staleUid;
    return data;
  }

  #format(data: InventoryData): string {
    const { sealer } = this.#options;
    return formatInventory(
      sealer && data.externals?.length ? { ...data, seal: sealer.sealOf(data) } : data,
    );
  }

  #store(change: Change): Promise<void> {
    const attempt = async (): Promise<void> => {
      await this.load({ isFresh: false });
      const known = this.#known!;
      const data = change(known.data);
      const text = data === known.data ? known.text : this.#format(data);
      // If a write fails, it may have been stored all the same.
      this.#options.memory.inventory = undefined;
      const anchor = await this.#writeAnchor(text, known);
      await this.#writeOwner(text);
      this.#remember({ data, text, anchor });
      if (this.#staleUid !== undefined) await deleteMarkers(this.#options, this.#staleUid);
      this.#staleUid = undefined;
    };
    return retryOnConflict(attempt, {
      attempts: 3,
      isConflict: ({ reason }) => ["Conflict", "NotFound", "AlreadyExists"].includes(reason),
    });
  }

  async #writeAnchor(text: string, { anchor }: KnownInventory): Promise<KnownInventory["anchor"]> {
    if (anchor === undefined ? this.#options.isEnding : anchor.text === text) return anchor;
    const resourceVersion = await writeAnchor(this.#options, { ...anchor, text });
    return { text, resourceVersion };
  }

  async #writeOwner(text: string): Promise<void> {
    const { owner, latest, annotate, isEnding } = this.#options;
    const key = inventoryAnnotation(this.#options);
    if (latest().metadata.annotations?.[key] === text) return;
    if ((await annotate(key, text)) || isEnding) return;
    throw new OwnerDeletedError(`${owner.kind} ${formatKey(owner.metadata)} has been deleted`);
  }

  #remember(known: KnownInventory): void {
    this.#known = known;
    this.#options.memory.inventory = known;
  }
}
