import type { KeyOwnership, KeySet } from "../../queue/index.ts";

/**
 * Holds back keys that this replica has just won, until its caches show what their last owner did.
 * A cache that lags would make a run create a child again, or reconcile an object that is cleaned up.
 */
export class Takeovers {
  readonly #ownership: KeyOwnership;
  readonly #catchUp: () => Promise<unknown>;
  readonly #pending = new Set<{ keys: KeySet }>();

  constructor(ownership: KeyOwnership, catchUp: () => Promise<unknown>) {
    this.#ownership = ownership;
    this.#catchUp = catchUp;
  }

  get isPending(): boolean {
    return this.#pending.size > 0;
  }

  /** Whether a run of the key may start. */
  owns(key: string): boolean {
    for (const { keys } of this.#pending) if (keys(key)) return false;
    return this.#ownership.owns(key);
  }

  /** Calls back when the keys may run. */
  begin(keys: KeySet, onReady: () => void): void {
    if (!this.#ownership.isShared) return onReady();

    const takeover = { keys };
    this.#pending.add(takeover);
    void this.#catchUp().then(() => {
      this.#pending.delete(takeover);
      return onReady();
    });
  }
}
