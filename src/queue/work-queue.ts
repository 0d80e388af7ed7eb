import { backoffDelay, Fifo, type Backoff, type Clock, type Timer } from "../base/index.ts";

/** `high` goes first, but `low` gets one turn in five, so it is never starved. */
export type Priority = "high" | "low";

export type WorkOutcome =
  /** Forget the key's failures; run it again after the delay, if one is given. */
  | { readonly type: "done"; readonly againAfterMs?: number | undefined }
  /** Count a failure; run it again after its backoff, or after the given delay. */
  | { readonly type: "retry"; readonly afterMs?: number | undefined };

export interface Attempt {
  /** Failures in a row before this run. */
  readonly failures: number;
  /** How long the key was ready before it got a worker. */
  readonly waitedMs: number;
}

export interface WorkQueueOptions<K> {
  readonly clock: Clock;
  readonly concurrency: number;
  readonly backoff: Backoff;
  /** Handles its own errors. A rejection all the same counts as `retry`. */
  readonly work: (key: K, attempt: Attempt) => Promise<WorkOutcome>;
}

interface Item<K> {
  readonly key: K;
  failures: number;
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
const spare = { minWorkers: 4, minBacklog: 100, forMs: 1_000 };

/**
 * Keyed work. A key waits at most once and never runs twice at a time; added during its run, it
 * runs once more. Two requests for a key merge to the earlier time and the higher priority.
 * Nothing is remembered of a key that is neither waiting nor running.
 */
export class WorkQueue<K> {
  readonly #options: WorkQueueOptions<K>;
  readonly #items = new Map<K, Item<K>>();
  readonly #running = new Set<Item<K>>();
  /** A ticket that was replaced stays in its lane, and is passed over. */
  readonly #lanes = { high: new Fifo<Ticket<K>>(), low: new Fifo<Ticket<K>>() };
  readonly #depth = { high: 0, low: 0 };
  /** How many keys in a row have gone before a waiting one of low priority. */
  #passedOver = 0;
  #sparing: Timer | undefined;
  #isPaused = false;
  #isDispatchDue = false;
  #stopped: Promise<void> | undefined;
  #onIdle: (() => void) | undefined;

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

  /** Work never starts inside this call. */
  add(key: K, options: { delayMs?: number; priority?: Priority } = {}): void {
    if (this.#stopped !== undefined) return;
    let item = this.#items.get(key);
    if (item === undefined) {
      item = { key, failures: 0, startedAt: undefined, next: undefined };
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

  /** While paused, keys collect and none starts. */
  setPaused(isPaused: boolean): void {
    this.#isPaused = isPaused;
    this.#dispatchSoon();
  }

  /** Drops what waits and takes nothing new. Resolves when the runs in progress have ended. */
  stop(): Promise<void> {
    for (const key of this.#items.keys()) this.remove(key);
    this.#sparing?.cancel();
    this.#lanes.high.clear();
    this.#lanes.low.clear();
    this.#stopped ??= new Promise((resolve) => {
      if (this.#running.size === 0) resolve();
      else this.#onIdle = resolve;
    });
    return this.#stopped;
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
   * Work starts on a new turn of the event loop. Runs that never wait for I/O would otherwise
   * follow each other as microtasks, and starve watches, Lease renewals and probes.
   */
  #dispatchSoon(): void {
    if (this.#isDispatchDue || !this.#canStart()) return;
    this.#isDispatchDue = true;
    setImmediate(() => {
      this.#isDispatchDue = false;
      while (this.#canStart()) void this.#run(this.#take());
    });
  }

  #canStart(): boolean {
    const free = this.#isPaused ? 0 : this.#options.concurrency - this.#running.size;
    if (this.#depth.high > 0) return free > 0;
    return this.#depth.low > 0 && free > (this.#isSparing() ? 1 : 0);
  }

  /** Not while any run is slow: the spare worker might be the only one that can move the backlog. */
  #isSparing(): boolean {
    if (this.#sparing === undefined) return false;
    const now = this.#options.clock.now();
    const [oldest] = this.#running;
    return now - (oldest?.startedAt ?? now) < spare.forMs;
  }

  #take(): Ticket<K> {
    const isLowTurn =
      this.#depth.high === 0 || (this.#depth.low > 0 && this.#passedOver >= maxPassesOfLow);
    this.#passedOver = isLowTurn || this.#depth.low === 0 ? 0 : this.#passedOver + 1;
    const lane = this.#lanes[isLowTurn ? "low" : "high"];
    let ticket = lane.shift();
    while (!ticket?.isInLane) ticket = lane.shift();
    this.#reviewSpare(ticket.priority);
    return ticket;
  }

  /** While changes keep coming, a long backlog leaves a worker free, so that they need not wait. */
  #reviewSpare(started: Priority): void {
    const { clock, concurrency } = this.#options;
    const isWorthIt = concurrency >= spare.minWorkers && this.#depth.low >= spare.minBacklog;
    if (isWorthIt && started === "low") return;
    this.#sparing?.cancel();
    this.#sparing = undefined;
    if (!isWorthIt) return;
    this.#sparing = clock.after(spare.forMs, () => {
      this.#sparing = undefined;
      this.#dispatchSoon();
    });
  }

  async #run({ item, priority, dueAt }: Ticket<K>): Promise<void> {
    const { clock, work, backoff } = this.#options;
    this.#withdraw(item);
    item.startedAt = clock.now();
    this.#running.add(item);
    let outcome: WorkOutcome;
    try {
      const waitedMs = Math.max(0, item.startedAt - dueAt);
      outcome = await work(item.key, { failures: item.failures, waitedMs });
    } catch {
      outcome = { type: "retry" };
    }
    item.startedAt = undefined;
    this.#running.delete(item);

    item.failures = outcome.type === "retry" ? item.failures + 1 : 0;
    const delayMs =
      outcome.type === "retry"
        ? (outcome.afterMs ?? backoffDelay(item.failures, backoff))
        : outcome.againAfterMs;
    if (delayMs !== undefined && this.#stopped === undefined) {
      this.#request(item, delayMs, priority);
    }
    if (item.next === undefined) this.#items.delete(item.key);
    else this.#enterLane(item.next);

    if (this.#running.size === 0) this.#onIdle?.();
    this.#dispatchSoon();
  }
}
