/** Some keys, given as a test, since they include keys that do not exist yet. */
export type KeySet = (key: string) => boolean;

export interface OwnershipListener {
  /** These keys are this replica's from now on. Nothing is known of what happened to them. */
  onWon(keys: KeySet): void;
  /**
   * These keys are no longer this replica's. With a reason, their runs in progress are aborted.
   * Without one they may finish, and write. Resolves when those runs have ended.
   */
  onLost(keys: KeySet, reason?: unknown): Promise<void>;
}

/** Decides which keys this replica works on: all of them always, or all of them while it leads. */
export interface KeyOwnership {
  /** Whether another replica may have worked on a key before this one won it. */
  readonly isShared: boolean;
  readonly ownsAny: boolean;
  /** Whether it waits for keys that are its share. */
  readonly isMoving?: boolean;
  /** Whether a run of the key may start. */
  owns(key: string): boolean;
  /** The replica that works on the key, where that differs from key to key. */
  holderOf?(key: string): string | undefined;
  /** Throws unless a write for the key may be sent at this moment. */
  assertMayWrite(key: string): void;
  /** Returns the way to unsubscribe. */
  subscribe(listener: OwnershipListener): () => void;
}
