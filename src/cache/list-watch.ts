import { backoffDelay, sleep, type Clock, type Timer } from "../base/index.ts";
import { isApiError, isTransient, type Collection } from "../client/index.ts";
import type { RawObject } from "../json/index.ts";
import { compareVersions, formatKey, type KubeObject } from "../resource/index.ts";
import type { Entry } from "./entry.ts";
import { Intake, type Distill } from "./intake.ts";

/** A list in progress. It shows nothing until it is committed, and may be dropped. */
export interface Listing {
  readonly add: (entry: Entry) => void;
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
  /** Whether the changes of late were many, and concerned nobody. */
  readonly isChatter: () => boolean;
  /** Returns what to call if the server ends that watch in good order. */
  beginWatch(): () => void;
  /** The kind does not exist, and so neither does any object of it. */
  unserved(error: unknown): void;
  /** The connection works, or fails with this error. A doubtful one may mean only a quiet kind. */
  health(error: unknown, options?: { isDoubtful: boolean }): void;
}

interface Options {
  readonly collection: Collection;
  readonly sink: ListWatchSink;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly watchIdleMs: number;
  readonly distill?: Distill | undefined;
}

/** A refused request costs the server little. A list that keeps failing may cost it a lot. */
const cheapRetry = { initialMs: 200, maxMs: 5_000, jitter: 1 };
const costlyRetry = { initialMs: 200, maxMs: 30_000, jitter: 1 };
const healthyAfterMs = 1_000;
const longOutageMs = 1_000;
const maxRetryAfterMs = 5 * 60_000;

/** Lists, then watches from that version, and goes on doing so until its signal fires. */
export class ListWatch {
  readonly #options: Options;
  readonly #intake: Intake;
  /** Where the next watch starts. Without it, a list comes first. */
  #version: string | undefined;
  #failures = 0;
  #failingSince = 0;
  #hasOpened = false;
  /** Watches in a row that opened and then fell silent. */
  #silences = 0;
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
    try {
      await (this.#canStream ? this.#streamOrPage() : this.#listPages());
    } catch (error) {
      if (isApiError(error, "KindNotServed")) await this.#confirmUnserved();
      throw error;
    }
  }

  async #streamOrPage(): Promise<void> {
    const { collection, sink, signal } = this.#options;
    try {
      await this.#watch(sink.beginList());
    } catch (error) {
      const isFinal = isApiError(error, "Unreachable", "TooManyRequests", "KindNotServed");
      if (isFinal || this.#version !== undefined || signal.aborted) throw error;
      if (isApiError(error, "Forbidden", "MethodNotAllowed")) {
        // A list is no use without its watch. But if listing is refused too, that is said first.
        await collection.currentVersion(signal);
        throw error;
      }
      await this.#listPages();
      this.#canStream = isApiError(error) && ![400, 422, 500].includes(error.code);
    }
  }

  /** A gateway answers 404 too. Only the API server's own may be taken for "no objects". */
  async #confirmUnserved(): Promise<void> {
    const { collection, sink, signal } = this.#options;
    await collection.ping(signal);
    await collection.currentVersion(signal).catch((error: unknown) => {
      if (!isApiError(error, "KindNotServed")) throw error;
      sink.unserved(error);
    });
  }

  /** Returns how long to wait. */
  #afterFailure(error: unknown): number {
    const { sink, clock } = this.#options;
    const { code, retryAfterMs = 0 } = isApiError(error) ? error : { code: undefined };
    if (++this.#failures === 1) this.#failingSince = clock.now();
    const isOutage = isTransient(error) && code !== 429 && !this.#hasOpened;
    const isSilence = this.#hasOpened && isApiError(error, "Timeout") && code === 0;
    if (isSilence) this.#silences += 1;
    this.#hasOpened = false;
    // A server that is starting accepts connections and holds them, so one cut may be all we see.
    this.#mayBeRestored ||= isOutage || code === 0;
    // A restored etcd may have issued our version again by the time that we could ask.
    const isLongOutage = isOutage && clock.now() - this.#failingSince >= longOutageMs;

    const isBeyondResuming = isApiError(error, "KindNotServed", "BadResponse") || code === 504;
    if (code === 410 || isBeyondResuming || isLongOutage || (code === 500 && this.#failures > 2)) {
      this.#version = undefined;
    }
    // The server sends no bookmarks while the version of a kind stands still.
    const isDoubtful = isSilence && this.#silences === 1;
    if (code !== 410 || this.#failures > 2) sink.health(error, { isDoubtful });

    const isRefusal =
      code === 503 ||
      isApiError(error, "Unreachable", "KindNotServed", "Forbidden", "Unauthorized");
    const backoff = isRefusal || this.#version !== undefined ? cheapRetry : costlyRetry;
    return Math.max(backoffDelay(this.#failures, backoff), Math.min(retryAfterMs, maxRetryAfterMs));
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
    const timeoutSeconds = this.#secondsFor(initial);
    const endsAt = clock.now() + timeoutSeconds * 1_000;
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
      this.#hasOpened = true;
      // If even a short watch was silent, that the next one opens proves nothing.
      if (listing === undefined && this.#silences < 2)
        timer = clock.after(healthyAfterMs, markHealthy);
    };
    const onFrame = (type: string, raw: RawObject): void => {
      if (this.#silences > 0 && clock.now() < endsAt - 1_000) this.#silences = 0;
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
        timeoutSeconds,
        signal,
        onOpen,
        onFrame,
        mayWait: sink.isChatter,
        afterChunk: this.#intake.backpressure,
      });
    } finally {
      timer?.cancel();
      await this.#intake.drained();
    }
    if (listing === undefined && clock.now() >= endsAt) markHealthy();
    if (!isHealthy) throw new Error("the server ended the watch at once");
    this.#silences = Math.min(this.#silences, 1);
    this.#hasOpened = false;
    // An early end is how a server says that it is shutting down.
    this.#mayBeRestored = clock.now() < endsAt - 10_000;
    onOrderlyEnd();
  }

  /**
   * Silence may mean a dead connection, a kind without bookmarks, or a proxy that holds a body back
   * until it ends. Watches that end within the idle limit tell the first from the other two, and
   * get the changes through such a proxy.
   */
  #secondsFor(initial: Listing | undefined): number {
    if (this.#silences > 0 && initial === undefined) {
      return Math.max(1, Math.floor(this.#options.watchIdleMs / 2_000));
    }
    // At random, so that the watches of many replicas do not all end together.
    return 300 + Math.floor(Math.random() * 300);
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
