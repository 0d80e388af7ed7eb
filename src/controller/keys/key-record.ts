import type { Cancellation, Deferred } from "../../base/index.ts";
import type { Entry } from "../../cache/index.ts";
import type {
  AppliedChild,
  ChildMemory,
  KnownInventory,
  Transition,
  UnsureCreate,
} from "../../children/index.ts";
import type { ExternalMemory } from "../../external/index.ts";
import type { RemoteMemory } from "../../fleet/index.ts";
import type { Priority } from "../../queue/index.ts";
import type { Trigger } from "../context.ts";
import type { RunNote } from "../notes.ts";
import type { Rewrites } from "./fights.ts";
import type { Dependency } from "./tracker.ts";

/** How a key's last run failed. */
export interface KeyFailure {
  /** The error's class. Its text can hold secrets, so it stays in the log. */
  readonly error: string;
  /** Failures in a row, this one included. */
  readonly failures: number;
  readonly isTerminal: boolean;
}

export interface RunRequest {
  readonly trigger: Trigger;
  readonly priority: Priority;
  readonly delayMs?: number | undefined;
  /** The change that asks for the run, if it could be the watch event of the key's own write. */
  readonly transition?: Transition | undefined;
  /** Gives the changed object, unless the change must run the key at once even during a fight over it. */
  readonly contested?: (() => string | undefined) | undefined;
}

/** A run of a key, from when a worker takes the key until the worker is free again. */
interface RunInProgress {
  readonly aborting: Cancellation;
  readonly ended: Deferred<void>;
  /**
   * Requests for another run that have come meanwhile. A watch can show one of this run's writes
   * before the write's response arrives, so only at the run's end can we tell whose change it was.
   */
  readonly requests: RunRequest[];
  /** What it has done so far, once it has found its object. */
  note?: RunNote;
}

const maxTriggers = 10;
const maxOwnWritesPerObject = 8;

/**
 * All that a controller remembers of one key (`namespace/name`). The `Scheduler` makes the record
 * when the key is first asked to run, and drops it when the object is gone or another replica takes
 * the key. Only the key's place in the queue and the tracker's index of its reads lie elsewhere.
 */
export class KeyRecord implements ChildMemory {
  readonly key: string;
  run: RunInProgress | undefined;
  /** Runs in a row that are being retried. It sets the backoff. */
  retries = 0;
  /** The next run was asked for by a `RetryableError`, at a time of its choosing. */
  isRetryChosen = false;
  /** The history may have forgotten the note by now. */
  failure: (KeyFailure & { readonly note: RunNote }) | undefined;
  /** Since when the object has had a state for which no run has ended, on the monotonic clock. */
  unseenSince: number | undefined;
  /** The server sent `Retry-After`, so nothing runs the key before this time on the monotonic clock. */
  notBefore = 0;
  /** The last state of an object that vanished with our finalizer on it, until it is cleaned up. */
  vanished: Entry | undefined;
  /** The object may have left the scope with our finalizer, so it is worth a GET if it is not cached. */
  mayBeOutOfScope = false;
  deletion: ChildMemory["deletion"];
  /** The cached reads whose change runs this key again. The `Tracker` keeps this up to date. */
  reads: Set<Dependency> | undefined;
  /** The settings whose change runs this key again. */
  settings: Set<object> | undefined;
  /** The trigger that a run reports if none was noted: `start`, `retry` or `requeue`. */
  defaultTrigger: Trigger["type"] = "start";
  #triggers: Trigger[] | undefined;
  /** Runs in a row that could be part of a cycle. */
  suspectRuns = 0;
  /** The cycle in words, from when it is found until a run writes nothing or comes after a pause. */
  cycle: string | undefined;
  hasReportedLoop = false;
  /** Its latest writes to objects whose change had run it, by which a fight is noticed. */
  rewrites: Rewrites | undefined;

  /** The UID of the object that the last run saw. The fields below are about that object alone. */
  uid: string | undefined;
  children: Map<string, AppliedChild> | undefined;
  foreignChildren: Map<string, Set<string>> | undefined;
  /**
   * Set when the server stored another status than we sent, having pruned or defaulted a field. It
   * is a digest of both, by which the next run knows that sending the same again would be in vain.
   */
  alteredStatusDigest: string | undefined;
  /** Whether Ready has been True, since the time until Ready is reported only once. */
  hasBeenReady = false;
  /** When this replica stored our finalizer, on the monotonic clock. */
  finalizerAddedAt: number | undefined;
  /** `cleanUp` has succeeded and our finalizer is removed, so nothing is left to do. */
  hasReleasedFinalizer = false;
  /** The last run found it paused. */
  isPaused = false;
  /** `cleanUp` has succeeded, and only children hold the object now. */
  hasCleanedUp = false;
  /** A run in this process has succeeded, and has checked the inventory and its markers against the server. */
  isSurveyed = false;
  inventory: KnownInventory | undefined;
  /** By type and key. */
  externals: Map<string, ExternalMemory> | undefined;
  remote: RemoteMemory | undefined;
  /** Since when it has wanted to delete children that another owner may list, on the monotonic clock. */
  droppingSince: number | undefined;
  unsureCreates: UnsureCreate[] | undefined;
  /** By the UID of the object or of a child, the latest writes of our own as `<from> <to>`. */
  #ownWrites: Map<string, string[]> | undefined;

  constructor(key: string) {
    this.key = key;
  }

  /** Notes a reason for the next run. Repeats, and reasons beyond the tenth, are left out. */
  addTrigger(trigger: Trigger): void {
    const triggers = this.#triggers ?? [];
    const isKnown = triggers.some(
      ({ type, source }) => type === trigger.type && source === trigger.source,
    );
    // `push` would reserve room for sixteen more, in each of the keys that wait at the start.
    if (!isKnown && triggers.length < maxTriggers) this.#triggers = triggers.concat(trigger);
  }

  /** The reasons for the run that is starting. */
  takeTriggers(): Trigger[] {
    const triggers = this.#triggers ?? [{ type: this.defaultTrigger }];
    this.#triggers = undefined;
    return triggers;
  }

  /** An object can be deleted and created again under its name. Nothing is known of the new one. */
  setObject(uid: string): void {
    if (this.uid === uid) return;
    if (this.uid !== undefined) {
      this.failure = undefined;
      this.retries = 0;
    }
    this.uid = uid;
    this.isPaused = false;
    this.finalizerAddedAt = undefined;
    this.foreignChildren = undefined;
    this.unsureCreates = undefined;
    this.children = undefined;
    this.rewrites = undefined;
    this.#ownWrites = undefined;
    this.alteredStatusDigest = undefined;
    this.hasBeenReady = false;
    this.hasReleasedFinalizer = false;
    this.hasCleanedUp = false;
    this.isSurveyed = false;
    this.inventory = undefined;
    this.droppingSince = undefined;
    this.externals = undefined;
    this.remote = undefined;
  }

  /**
   * Notes a write of ours, so that its watch event does not run the key again. The write had the
   * resourceVersion `from` as its precondition, so the step to `to` holds nobody else's change. If
   * a relist folds another change into it, the step is a different one, and does run the key.
   */
  noteOwnWrite({ uid, from, to }: Transition): void {
    const steps = (this.#ownWrites ??= new Map()).get(uid) ?? [];
    this.#ownWrites.set(uid, [...steps.slice(1 - maxOwnWritesPerObject), `${from} ${to}`]);
  }

  isOwnWrite({ uid, from, to }: Transition): boolean {
    return this.#ownWrites?.get(uid)?.includes(`${from} ${to}`) ?? false;
  }

  /** Forgets the children that are not among these, and our writes to them. */
  keepChildren(ids: ReadonlySet<string>): void {
    const uids = new Set([this.uid]);
    for (const [id, { uid }] of this.children ?? []) {
      if (ids.has(id)) uids.add(uid);
      else this.children?.delete(id);
    }
    for (const { children } of this.remote?.clusters.values() ?? [])
      for (const { uid } of children?.values() ?? []) uids.add(uid);
    for (const uid of this.#ownWrites?.keys() ?? []) {
      if (!uids.has(uid)) this.#ownWrites?.delete(uid);
    }
  }
}
