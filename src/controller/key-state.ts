import type { Trigger } from "./context.ts";
import type { Transition } from "./triggers.ts";

/** The last apply of a child. */
export interface Applied {
  readonly bodyDigest: string;
  readonly uid: string;
  readonly resourceVersion: string;
  /** Of what the server made of it, without the status. */
  readonly resultDigest: string;
}

const maxTriggers = 10;
const maxOwnWritesPerObject = 8;

/** What a controller remembers of one key between its runs. It goes with the object. */
export class KeyState {
  /** The object that the memories below are about. */
  uid: string | undefined;
  /** By kind and key. */
  applied = new Map<string, Applied>();
  /** The digest of the last status written, together with what the server made of it. */
  lastStatus: string | undefined;
  hasBeenReady = false;
  hasReleasedFinalizer = false;
  /** The server has shown, during this term of leadership, that it is not being deleted. */
  isConfirmed = false;
  /** Why the next run happens, if nothing else asks for it first. */
  fallback: Trigger["type"] = "start";

  #triggers: Trigger[] = [];
  #ownWrites = new Map<string, string[]>();

  addTrigger(trigger: Trigger): void {
    const isKnown = this.#triggers.some(
      ({ type, source }) => type === trigger.type && source === trigger.source,
    );
    if (!isKnown && this.#triggers.length < maxTriggers) this.#triggers.push(trigger);
  }

  takeTriggers(): Trigger[] {
    const triggers = this.#triggers;
    this.#triggers = [];
    return triggers.length > 0 ? triggers : [{ type: this.fallback }];
  }

  /** A name can be used again, by an object about which nothing is known. */
  focusOn(uid: string): void {
    if (this.uid === uid) return;
    this.uid = uid;
    this.applied = new Map();
    this.#ownWrites = new Map();
    this.lastStatus = undefined;
    this.hasBeenReady = this.hasReleasedFinalizer = this.isConfirmed = false;
  }

  /**
   * The write was conditional on the version `from`, so this exact step holds nobody else's change.
   * A relist that folds another change into it shows a different step, which does count.
   */
  noteOwnWrite({ uid, from, to }: Transition): void {
    const steps = this.#ownWrites.get(uid) ?? [];
    this.#ownWrites.set(uid, [...steps.slice(1 - maxOwnWritesPerObject), `${from} ${to}`]);
  }

  isOwnWrite({ uid, from, to }: Transition): boolean {
    return this.#ownWrites.get(uid)?.includes(`${from} ${to}`) ?? false;
  }

  /** Forgets the children that are not among these. */
  keepChildren(ids: ReadonlySet<string>): void {
    for (const id of this.applied.keys()) if (!ids.has(id)) this.applied.delete(id);
    const uids = new Set([this.uid, ...[...this.applied.values()].map(({ uid }) => uid)]);
    for (const uid of this.#ownWrites.keys()) if (!uids.has(uid)) this.#ownWrites.delete(uid);
  }
}
