import {
  deferred,
  Fifo,
  isTurnSpent,
  laterTurn,
  type Clock,
  type Deferred,
  type Timer,
} from "../base/index.ts";
import type { Workers } from "./workers.ts";

/** `high` goes first, but `low` gets one turn in five, so it is never starved. */
export type Priority = "high" | "low";

interface WorkQueueOptions<K> {
  readonly clock: Clock;
  readonly concurrency: number;
  /** A run then also needs one of these to start. */
  readonly workers?: Workers | undefined;
  /**
   * Resolves to the delay after which the key is to run again, if it is to. `waitedMs` is how long
   * the key was ready before it got a worker.
   */
  readonly work: (key: K, waitedMs: number) => Promise<number | undefined>;
  /** `work` handles its own errors, so a rejection is a bug. The key runs again after a second. */
  readonly onError: (error: unknown, key: K) => void;
}

interface Item<K> {
  readonly key: K;
  /** Set while a worker has the key. */
  startedAt: number | undefined;
  /** The run that is wanted next, if any. */
  next: Ticket<K> | undefined;
}

interface Ticket<K> {
  readonly item: Item<K>;
  readonly priority: Priority;
  readonly dueAt: number;
  /** Set until the ticket is due. */
  timer: Timer | undefined;
  isInLane: boolean;
}

const maxPassesOfLow = 4;
const afterErrorMs = 1_000;

/**
 * Keyed work. A key waits at most once and never runs twice at a time; added during its run, it
 * runs once more. Two requests for a key merge to the earlier time and the higher priority.
 * Nothing is remembered of a key that is neither waiting nor running.
 */
export class WorkQueue<K> {
  readonly #options: WorkQueueOptions<K>;
  readonly #items = new Map<K, Item<K>>();
  readonly #running = new Set<Item<K>>();
  /** The running keys that have given their shared worker back. */
  readonly #unattended = new Set<Item<K>>();
  /** A ticket that was replaced stays in its lane, and is passed over. */
  readonly #lanes = { high: new Fifo<Ticket<K>>(), low: new Fifo<Ticket<K>>() };
  readonly #depth = { high: 0, low: 0 };
  /** How many keys of high priority in a row have started while one of low priority waited. */
  #passedOver = 0;
  #isPaused = false;
  #startsDue = 0;
  #stopped: Deferred<void> | undefined;

  constructor(options: WorkQueueOptions<K>) {
    this.#options = options;
  }

  /** Keys that are ready and wait for a worker. */
  get depth(): Readonly<Record<Priority, number>> {
    return { ...this.#depth };
  }

  /** Keys that are ready, delayed or running. */
  get size(): number {
    return this.#items.size;
  }

  running(): { key: K; forMs: number }[] {
    const now = this.#options.clock.now();
    return [...this.#running].map(({ key, startedAt = now }) => ({ key, forMs: now - startedAt }));
  }

  /** How long it is until a waiting key is ready. `undefined` if it does not wait. */
  dueInMs(key: K): number | undefined {
    const ticket = this.#items.get(key)?.next;
    return ticket && (ticket.timer ? Math.max(1, ticket.dueAt - this.#options.clock.now()) : 0);
  }

  /** Work never starts inside this call. */
  add(key: K, options: { delayMs?: number; priority?: Priority } = {}): void {
    if (this.#stopped !== undefined) return;
    let item = this.#items.get(key);
    if (item === undefined) {
      item = { key, startedAt: undefined, next: undefined };
      this.#items.set(key, item);
    }
    this.#request(item, options.delayMs ?? 0, options.priority ?? "high");
  }

  /** Withdraws a waiting key. A run in progress goes on. */
  remove(key: K): void {
    const item = this.#items.get(key);
    if (item === undefined) return;
    this.#withdraw(item);
    if (item.startedAt === undefined) this.#items.delete(key);
  }

  /** The key's run goes on, and its shared worker is free for another. */
  releaseWorker(key: K): void {
    const item = this.#items.get(key);
    if (item?.startedAt === undefined || this.#unattended.has(item)) return;
    this.#unattended.add(item);
    this.#options.workers?.release();
  }

  /** While paused, keys collect and none starts. */
  setPaused(isPaused: boolean): void {
    this.#isPaused = isPaused;
    this.#dispatchSoon();
  }

  /** Drops what waits and takes nothing new. Resolves when the runs in progress have ended. */
  stop(): Promise<void> {
    for (const key of this.#items.keys()) this.remove(key);
    this.#lanes.high.clear();
    this.#lanes.low.clear();
    this.#stopped ??= deferred();
    if (this.#running.size === 0) this.#stopped.resolve();
    return this.#stopped.promise;
  }

  #request(item: Item<K>, delayMs: number, wanted: Priority): void {
    const { clock } = this.#options;
    const now = clock.now();
    const earlier = item.next;
    const dueAt = Math.min(now + delayMs, earlier?.dueAt ?? Infinity);
    const priority = earlier?.priority === "high" ? "high" : wanted;
    if (earlier?.dueAt === dueAt && earlier.priority === priority) return;

    this.#withdraw(item);
    const ticket: Ticket<K> = { item, priority, dueAt, timer: undefined, isInLane: false };
    item.next = ticket;
    if (dueAt > now) {
      ticket.timer = clock.after(dueAt - now, () => {
        ticket.timer = undefined;
        this.#enterLane(ticket);
      });
    }
    this.#enterLane(ticket);
  }

  #enterLane(ticket: Ticket<K>): void {
    if (ticket.isInLane || ticket.timer !== undefined) return;
    if (ticket.item.startedAt !== undefined) return;
    ticket.isInLane = true;
    this.#lanes[ticket.priority].push(ticket);
    this.#depth[ticket.priority] += 1;
    this.#dispatchSoon();
  }

  #withdraw(item: Item<K>): void {
    const ticket = item.next;
    if (ticket === undefined) return;
    item.next = undefined;
    ticket.timer?.cancel();
    if (!ticket.isInLane) return;
    ticket.isInLane = false;
    this.#depth[ticket.priority] -= 1;

    // With every worker stuck, keys that come and go must not pile up as dead tickets.
    const lane = this.#lanes[ticket.priority];
    if (lane.size < 2 * this.#depth[ticket.priority] + 1_000) return;
    for (let left = lane.size; left > 0; left--) {
      const queued = lane.shift();
      if (queued?.isInLane) lane.push(queued);
    }
  }

  /**
   * Each run starts in a callback of its own, and only while the turn of the event loop has time
   * left. Runs that never wait for I/O would otherwise starve watches, Lease renewals and probes.
   */
  #dispatchSoon(): void {
    const { workers } = this.#options;
    if (workers === undefined)
      for (; this.#startsDue < this.#startable(); this.#startsDue++) setImmediate(this.#dispatch);
    else if (this.#startsDue < this.#startable()) workers.request(this.#onGranted);
  }

  readonly #onGranted = (): void => {
    this.#startsDue += 1;
    setImmediate(this.#dispatch);
    this.#dispatchSoon();
  };

  readonly #dispatch = (): void => {
    if (this.#startable() > 0 && isTurnSpent()) void laterTurn().then(this.#start);
    else this.#start();
  };

  readonly #start = (): void => {
    this.#startsDue -= 1;
    if (this.#startable() > 0) void this.#run(this.#take());
    else this.#options.workers?.release();
  };

  #startable(): number {
    const workers = this.#isPaused ? 0 : this.#options.concurrency - this.#running.size;
    return Math.min(workers, this.#depth.high + this.#depth.low);
  }

  #take(): Ticket<K> {
    const isLowTurn =
      this.#depth.high === 0 || (this.#depth.low > 0 && this.#passedOver >= maxPassesOfLow);
    this.#passedOver = isLowTurn || this.#depth.low === 0 ? 0 : this.#passedOver + 1;
    const lane = this.#lanes[isLowTurn ? "low" : "high"];
    let ticket = lane.shift();
    while (!ticket?.isInLane) ticket = lane.shift();
    return ticket;
  }

  async #run({ item, priority, dueAt }: Ticket<K>): Promise<void> {
    const { clock, work, onError } = this.#options;
    this.#withdraw(item);
    item.startedAt = clock.now();
    this.#running.add(item);
    let delayMs: number | undefined = afterErrorMs;
    try {
      delayMs = await work(item.key, Math.max(0, item.startedAt - dueAt));
    } catch (error) {
      onError(error, item.key);
    }
    item.startedAt = undefined;
    this.#running.delete(item);
    if (!this.#unattended.delete(item)) this.#options.workers?.release();

    if (delayMs !== undefined && this.#stopped === undefined) {
      this.#request(item, delayMs, priority);
    }
    if (item.next === undefined) this.#items.delete(item.key);
    else this.#enterLane(item.next);

    if (this.#running.size === 0) this.#stopped?.resolve();
    this.#dispatchSoon();
  }
}
