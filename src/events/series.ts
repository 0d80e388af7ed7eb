import { fitBytes, RecentMap, TokenBucket, type Clock, type Rate } from "../base/index.ts";
import { maxMessageBytes, type RecordedEvent } from "./event.ts";
import type { FindUid } from "./recorder.ts";

/** One Event object on the server, and the `record` calls that it stands for. */
export class Series {
  readonly event: RecordedEvent;
  readonly findUid: FindUid | undefined;
  /** Wall times. */
  firstAt = 0;
  lastAt = 0;
  /** Monotonic times. */
  readonly startedAt: number;
  seenAt: number;
  writtenAt = -Infinity;
  /** The end of the server's `Retry-After`. */
  notBefore = 0;

  /** The calls so far, and how many of them are known to be delivered or dropped. */
  calls = 0;
  settled = 0;
  writes = 0;
  failures = 0;
  /** After a drop its count would be wrong, so a repeat starts a new series. */
  isAbandoned = false;
  /** The server rejected it. It keeps its share of the budget, so that repeats do not flood the server. */
  wasRejected = false;
  /** Set by the first attempt to write it. */
  object: StoredEvent | undefined;

  constructor(
    event: RecordedEvent,
    { now, findUid }: { now: number; findUid: FindUid | undefined },
  ) {
    this.event = event;
    this.findUid = findUid;
    this.startedAt = now;
    this.seenAt = now;
  }
}

export interface StoredEvent {
  /** Chosen before the first attempt, so that AlreadyExists can only mean that a response was lost. */
  readonly name: string;
  readonly subjectUid: string | undefined;
  /** Calls that an earlier object, about an earlier subject of the same name, has counted. */
  readonly callsBefore: number;
  /** The least count that the object has, if it exists. */
  readonly firstCount: number;
  isCreated: boolean;
}

/** The Events of one component, subject, type and reason. */
interface Group {
  readonly budget: TokenBucket | undefined;
  readonly distinct: Map<string, Series>;
  combined: Series | undefined;
}

interface Options {
  readonly clock: Clock;
  readonly hasSeries: boolean;
  readonly budget: Rate | undefined;
}

const maxDistinctMessages = 10;
const idleMs = 10 * 60_000;
/** A stored message cannot be changed, so a flood gets a new Event this often to show its latest. */
const combinedLifeMs = 5 * 60_000;

/** Decides which Event object a `record` call counts toward. */
export class SeriesTable {
  readonly #options: Options;
  readonly #groups = new RecentMap<string, Group>(4_096);

  constructor(options: Options) {
    this.#options = options;
  }

  get size(): number {
    return this.#groups.size;
  }

  /** `undefined` if the call needs a new Event object and the budget has none left. */
  place(event: RecordedEvent, findUid: FindUid | undefined): Series | undefined {
    const now = this.#options.clock.now();
    const group = this.#groupOf(event, now);
    const start = (shown: RecordedEvent): Series | undefined =>
      group.budget?.take(now) === false ? undefined : new Series(shown, { now, findUid });
    if (!this.#options.hasSeries) return start(event);

    const isLive = (series: Series): boolean => !series.isAbandoned && now - series.seenAt < idleMs;
    for (const [key, series] of [...group.distinct, ["", group.combined] as const]) {
      if (series === undefined || isLive(series)) continue;
      // An Event that an outage dropped gives its share of the budget back. Otherwise its repeats
      // would be held back for minutes after the outage.
      if (series.isAbandoned && series.writes === 0 && !series.wasRejected)
        group.budget?.giveBack();
      if (!group.distinct.delete(key)) group.combined = undefined;
    }

    const { action, message, related, annotations, regarding } = event;
    const key = JSON.stringify([action, message, related, annotations, regarding.fieldPath]);
    const repeated = group.distinct.get(key);
    if (repeated !== undefined) return repeated;

    if (group.distinct.size < maxDistinctMessages) {
      const series = start(event);
      if (series !== undefined) group.distinct.set(key, series);
      return series ?? group.combined;
    }
    if (group.combined === undefined || now - group.combined.startedAt >= combinedLifeMs) {
      const text = fitBytes(`(combined from similar events): ${message}`, maxMessageBytes);
      group.combined = start({ ...event, message: text }) ?? group.combined;
    }
    return group.combined;
  }

  #groupOf({ component, regarding, type, reason }: RecordedEvent, now: number): Group {
    const { apiVersion, kind, namespace, name, uid } = regarding;
    const key = JSON.stringify([component, apiVersion, kind, namespace, name, uid, type, reason]);
    let group = this.#groups.get(key);
    if (group === undefined) {
      const budget = this.#options.budget && new TokenBucket(this.#options.budget, now);
      this.#groups.set(key, (group = { budget, distinct: new Map(), combined: undefined }));
    }
    return group;
  }
}
