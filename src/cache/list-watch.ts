import { backoffDelay, sleep, type Clock, type Timer } from "../base/index.ts";
import { isApiError, type Collection, type RawObject } from "../client/index.ts";
import { compareVersions, formatKey, type KubeObject } from "../resource/index.ts";
import type { Entry } from "./entry.ts";
import { Intake, type Distill } from "./intake.ts";

/** A list in progress. It shows nothing until it is committed, and may be dropped. */
export interface Listing {
  add(entry: Entry): void;
  commit(version: string): void;
}

/** What the list-watch loop tells, in the server's order. */
export interface ListWatchSink {
  /** `undefined` for an object that cannot be handled. */
  toEntry(raw: RawObject): Entry | undefined;
  beginList(): Listing;
  /** An object was stored, or, without an entry, deleted. */
  change(key: string, entry: Entry | undefined, version: string): void;
  bookmark(version: string): void;
  /** Returns what to call if the server ends that watch in good order. */
  beginWatch(): () => void;
  /** The connection works, or fails with this error. */
  health(error: unknown): void;
}

interface Options {
  readonly collection: Collection;
  readonly sink: ListWatchSink;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly distill?: Distill | undefined;
}

/** A refused request costs the server little. A list that keeps failing may cost it a lot. */
const cheapRetry = { initialMs: 200, maxMs: 5_000, jitter: 1 };
const costlyRetry = { initialMs: 200, maxMs: 30_000, jitter: 1 };
const healthyAfterMs = 1_000;

/** Lists, then watches from that version, and goes on doing so until its signal fires. */
export class ListWatch {
  readonly #options: Options;
  readonly #intake: Intake;
  /** Where the next watch starts. Without it, a list comes first. */
  #version: string | undefined;
  #failures = 0;
  #canStream = true;
  #mayBeRestored = false;

  constructor(options: Options) {
    this.#options = options;
    this.#intake = new Intake(options.distill);
  }

  async run(): Promise<void> {
    const { signal, clock } = this.#options;
    while (!signal.aborted) {
      try {
        await this.#step();
      } catch (error) {
        if (signal.aborted) return;
        await sleep(this.#afterFailure(error), { clock, signal });
      }
    }
  }

  async #step(): Promise<void> {
    const { collection, signal } = this.#options;
    if (this.#version !== undefined && this.#mayBeRestored) {
      // After an etcd restore our version lies in the future, and a watch from there is silent.
      const order = compareVersions(await collection.currentVersion(signal), this.#version);
      if (order !== undefined && order < 0) this.#version = undefined;
    }
    this.#mayBeRestored = false;
    if (this.#version !== undefined) return this.#watch(undefined);
    if (!this.#canStream) return this.#listPages();
    try {
      await this.#watch(this.#options.sink.beginList());
    } catch (error) {
      const hasListed = this.#version !== undefined;
      if (hasListed || signal.aborted || isApiError(error, "Unreachable", "TooManyRequests")) {
        throw error;
      }
      await this.#listPages();
      this.#canStream = isApiError(error) && ![400, 422, 500].includes(error.code);
    }
  }

  /** Returns how long to wait. */
  #afterFailure(error: unknown): number {
    const { sink } = this.#options;
    const code = isApiError(error) ? error.code : undefined;
    const wasListing = this.#version === undefined;
    this.#failures += 1;
    // A restore takes long enough to show as silence, or as an attempt that fails.
    this.#mayBeRestored ||= this.#failures > 1 || isApiError(error, "Timeout");

    const isBeyondResuming = isApiError(error, "KindNotServed", "BadResponse") || code === 504;
    if (code === 410 || isBeyondResuming || (code === 500 && this.#failures > 2)) {
      this.#version = undefined;
    }
    if (code !== 410 || this.#failures > 2) sink.health(error);
    if (wasListing && isApiError(error, "KindNotServed")) sink.beginList().commit("");

    const isRefusal = isApiError(
      error,
      "Unreachable",
      "KindNotServed",
      "Forbidden",
      "Unauthorized",
    );
    const isCheap = isRefusal || this.#version !== undefined;
    return backoffDelay(this.#failures, isCheap ? cheapRetry : costlyRetry);
  }

  async #listPages(): Promise<void> {
    const { collection, sink, signal } = this.#options;
    const listing = sink.beginList();
    const version = await collection
      .list({
        signal,
        onItem: (raw) => this.#take(raw, listing.add),
        afterChunk: this.#intake.backpressure,
      })
      .finally(() => this.#intake.drained());
    if (version === "") throw new Error("the list has no resourceVersion to watch from");
    this.#version = version;
    listing.commit(version);
  }

  /** With a listing, the watch begins with the objects that exist. */
  async #watch(initial: Listing | undefined): Promise<void> {
    const { collection, sink, signal, clock } = this.#options;
    const onOrderlyEnd = sink.beginWatch();
    let listing = initial;
    let isHealthy = false;
    let timer: Timer | undefined;
    const markHealthy = (): void => {
      if (isHealthy) return;
      isHealthy = true;
      this.#failures = 0;
      sink.health(undefined);
    };
    const onOpen = (): void => {
      if (listing === undefined) timer = clock.after(healthyAfterMs, markHealthy);
    };
    const onFrame = (type: string, raw: RawObject): void => {
      if (listing === undefined) {
        if (raw.resourceVersion !== this.#version) markHealthy();
        this.#takeChange(type, raw);
      } else if (this.#takeInitial(listing, { type, raw }) === "complete") {
        listing = undefined;
        onOpen();
      }
    };
    try {
      await collection.watch({
        resourceVersion: this.#version,
        // At random, so that the watches of many replicas do not all end together.
        timeoutSeconds: 300 + Math.floor(Math.random() * 300),
        signal,
        onOpen,
        onFrame,
        afterChunk: this.#intake.backpressure,
      });
    } finally {
      timer?.cancel();
      await this.#intake.drained();
    }
    if (!isHealthy) throw new Error("the server ended the watch at once");
    onOrderlyEnd();
  }

  #takeInitial(
    listing: Listing,
    { type, raw }: { type: string; raw: RawObject },
  ): "complete" | "more" {
    if (type === "ADDED") {
      this.#take(raw, listing.add);
      return "more";
    }
    const marks = type === "BOOKMARK" ? (raw.parse() as KubeObject).metadata.annotations : {};
    if (marks?.["k8s.io/initial-events-end"] !== "true") {
      throw new Error("the server does not stream lists");
    }
    const version = (this.#version = raw.resourceVersion);
    this.#intake.inTurn(() => listing.commit(version));
    return "complete";
  }

  #takeChange(type: string, raw: RawObject): void {
    const { sink } = this.#options;
    const version = (this.#version = raw.resourceVersion || this.#version) ?? "";
    if (type === "ADDED" || type === "MODIFIED") {
      this.#take(raw, (entry) => sink.change(entry.key, entry, version));
    } else if (type === "DELETED") {
      const key = formatKey(raw);
      this.#intake.inTurn(() => sink.change(key, undefined, version));
    } else if (type === "BOOKMARK") this.#intake.inTurn(() => sink.bookmark(version));
  }

  #take(raw: RawObject, apply: (entry: Entry) => void): void {
    const entry = this.#options.sink.toEntry(raw);
    if (entry !== undefined) this.#intake.put(entry, apply);
  }
}
