import {
  backoffDelay,
  Cancellation,
  onAbort,
  retry,
  retryAfterOf,
  unlessStopped,
  type Clock,
  type Random,
  type Timer,
} from "../base/index.ts";
import { isApiError, isTransient, type Collection } from "../client/index.ts";
import type { RawObject } from "../json/index.ts";
import { formatKey, type KubeObject } from "../resource/index.ts";
import type { Entry } from "./storage/entry.ts";
import {
  afterFailure,
  afterRestoreCheck,
  afterWatchEnd,
  initialState,
  nextRequest,
  watchSeconds,
  type ListWatchState,
} from "./list-watch-state.ts";
import type { NamespaceFilter } from "./namespace-filter.ts";
import { ProjectionBuffer, type Project } from "./projection-buffer.ts";

/** A list in progress. It shows nothing until it is committed, and may be dropped. */
export interface Listing {
  readonly add: (entry: Entry) => void;
  /** `undefined` stands for a kind that is not served. */
  commit(resourceVersion: string | undefined): void;
}

/** Receives what the list-watch loop reads, in the server's order. */
interface ListWatchSink {
  /** `undefined` for an object that cannot be handled. */
  toEntry(raw: RawObject): Entry | undefined;
  beginList(): Listing;
  /** A namespace that has come into the filter, as it is at the resourceVersion that the watch has reached. */
  addNamespace(namespace: string, entries: readonly Entry[]): void;
  /** An object was stored, or, without an entry, deleted. */
  change(key: string, entry: Entry | undefined, resourceVersion: string): void;
  bookmark(resourceVersion: string): void;
  /** Returns what to call if that watch works until the server closes it. */
  beginWatch(): () => void;
  watchOpened(): void;
  /** The kind does not exist, and so neither does any object of it. */
  unserved(error: unknown): void;
  /** Without an error, the watch works. `mayBeIdle`: it was only silent, as a quiet kind can be. */
  health(error: unknown, options?: { mayBeIdle: boolean }): void;
}

interface Options {
  readonly collection: Collection;
  readonly sink: ListWatchSink;
  readonly clock: Clock;
  readonly random?: Random | undefined;
  readonly signal: AbortSignal;
  readonly watchIdleMs: number;
  readonly project?: Project | undefined;
  readonly filter?: NamespaceFilter | undefined;
}

/** A watch that has stayed open this long works, even if no event has come. */
const healthyAfterMs = 1_000;
const listIsDue = new Error("The watch makes way for a list");
const listIsOver = new Error("The list makes way for a plain watch");

/**
 * Lists, then watches from the list's resourceVersion, and goes on doing so until its signal fires.
 * Which request comes next, and how long to wait after a failure, is decided in list-watch-state.ts.
 */
export class ListWatch {
  readonly #options: Options;
  readonly #buffer: ProjectionBuffer;
  #state = initialState;
  #isRelistDue = false;
  #watching: Cancellation | undefined;

  constructor(options: Options) {
    this.#options = options;
    this.#buffer = new ProjectionBuffer(options.project);
  }

  async run(): Promise<void> {
    const { signal, clock, random, sink } = this.#options;
    let hadOpened = false;
    const follow = async (): Promise<void> => {
      while (!signal.aborted) {
        hadOpened = false;
        await this.#request(() => (hadOpened = true));
      }
    };
    const delayAfter = (error: unknown): number => {
      const next = afterFailure(this.#state, { error, hadOpened, now: clock.now() });
      this.#state = next.state;
      if (next.report !== "ignore") sink.health(error, { mayBeIdle: next.report === "maybe-idle" });
      return backoffDelay(next.attempts, { ...next.backoff, random });
    };
    await retry(follow, { clock, signal, delayAfter }).catch(unlessStopped(signal));
  }

  /** Makes the next request a list, and ends a watch that is in its way. */
  relist(): void {
    this.#isRelistDue = true;
    this.#watching?.abort(listIsDue);
  }

  #update(change: Partial<ListWatchState>): void {
    this.#state = { ...this.#state, ...change };
  }

  async #request(onOpen: () => void): Promise<void> {
    const { collection, signal } = this.#options;
    if (this.#isRelistDue) this.#update({ resourceVersion: undefined });
    this.#isRelistDue = false;
    const step = nextRequest(this.#state);
    if (step === "watch") {
      for (const namespace of this.#options.filter?.due() ?? [])
        await this.#listNamespace(namespace);
      return this.#watch(undefined, onOpen);
    }
    if (step === "check-for-restore") {
      this.#state = afterRestoreCheck(this.#state, await collection.newestResourceVersion(signal));
      return;
    }
    this.#update({ needsRestoreCheck: false });
    try {
      await (step === "streaming-list" ? this.#streamOrPage(onOpen) : this.#listPages());
    } catch (error) {
      if (isApiError(error, "KindNotServed")) await this.#confirmUnserved();
      throw error;
    }
  }

  /** A streaming list is a watch that begins with the objects that exist. Not every server has it. */
  async #streamOrPage(onOpen: () => void): Promise<void> {
    const { collection, sink, signal } = this.#options;
    try {
      await this.#watch(sink.beginList(), onOpen);
    } catch (error) {
      const wouldPagesFailToo = isApiError(
        error,
        "Unreachable",
        "TooManyRequests",
        "KindNotServed",
      );
      const hasListed = this.#state.resourceVersion !== undefined;
      if (wouldPagesFailToo || retryAfterOf(error) > 0 || hasListed || signal.aborted) throw error;
      if (isApiError(error, "Forbidden")) {
        // A list is no use without its watch. But if we may not list either, the error should say so.
        await collection.newestResourceVersion(signal);
        throw error;
      }
      await this.#listPages();
      // 400, 405 and 422: the server lacks the feature. 500: its etcd is too old for it.
      this.#update({ canStream: isApiError(error) && ![400, 405, 422, 500].includes(error.code) });
    }
  }

  /** A gateway can send a 404 too. Only the API server's own means that there are no objects. */
  async #confirmUnserved(): Promise<void> {
    const { collection, sink, signal } = this.#options;
    await collection.ping(signal);
    await collection.newestResourceVersion(signal).catch((error: unknown) => {
      if (!isApiError(error, "KindNotServed")) throw error;
      sink.unserved(error);
    });
  }

  async #listPages(): Promise<void> {
    const { collection, sink, signal } = this.#options;
    const listing = sink.beginList();
    const resourceVersion = await collection
      .list({
        signal,
        onItem: (raw) => this.#take(raw, listing.add),
        afterChunk: this.#buffer.backpressure,
      })
      .finally(() => this.#buffer.drained());
    listing.commit(resourceVersion);
    if (resourceVersion === "") {
      throw new Error(
        "This kind has no resourceVersion to watch from, so it is listed again and again",
      );
    }
    this.#update({ resourceVersion });
  }

  /** Between two watches, and at exactly their resourceVersion, so that no change is missed or repeated. */
  async #listNamespace(namespace: string): Promise<void> {
    const { collection, sink, signal } = this.#options;
    const entries: Entry[] = [];
    const onItem = (raw: RawObject): void => {
      const entry = sink.toEntry(raw);
      if (entry !== undefined) this.#buffer.put(entry, (kept) => entries.push(kept));
    };
    const at = { namespace, exactly: this.#state.resourceVersion };
    try {
      await collection.list({ signal, onItem, at, afterChunk: this.#buffer.backpressure });
    } catch (error) {
      if (!isTransient(error)) this.#update({ resourceVersion: undefined });
      throw error;
    } finally {
      await this.#buffer.drained();
    }
    // Skipped changes have not told the store how far the watch has got, and own writes go by that.
    sink.bookmark(at.exactly ?? "");
    sink.addNamespace(namespace, entries);
  }

  /** With a listing, it is a streaming list. Resolves if the watch works until the server ends it. */
  async #watch(initial: Listing | undefined, opened: () => void): Promise<void> {
    const { collection, sink, clock, filter } = this.#options;
    if (this.#isRelistDue) return;
    const ending = new Cancellation();
    this.#watching = ending;
    const stopListening = onAbort(this.#options.signal, () =>
      ending.abort(this.#options.signal.reason),
    );
    const onOrderlyEnd = sink.beginWatch();
    const timeoutSeconds = watchSeconds(this.#state, this.#options);
    const endsAt = clock.now() + timeoutSeconds * 1_000;
    let listing = initial;
    let isHealthy = false;
    let isGzip = false;
    let timer: Timer | undefined;
    const markHealthy = (): void => {
      if (isHealthy) return;
      isHealthy = true;
      this.#update({ failures: 0, costlyFailures: 0 });
      sink.health(undefined);
    };
    const onOpen = (): void => {
      opened();
      // A streaming list may yet be refused inside the stream. This is called again at its end.
      if (listing !== undefined) return;
      sink.watchOpened();
      if (filter !== undefined) {
        filter.onListDue = () => ending.abort(listIsDue);
        if (filter.due().length > 0) filter.onListDue();
      }
      // Once two watches in a row have opened and then sent nothing, a 200 no longer shows that
      // the connection works. Wait for a real event before reporting the cache as healthy.
      if (this.#state.silences < 2) timer = clock.after(healthyAfterMs, markHealthy);
    };
    const onFrame = (type: string, raw: RawObject): void => {
      // An event that comes only at the watch's end may have been held back by a proxy.
      if (this.#state.silences > 0 && clock.now() < endsAt - 1_000) this.#update({ silences: 0 });
      if (listing === undefined) {
        if (raw.resourceVersion !== this.#state.resourceVersion) markHealthy();
        this.#takeChange(type, raw);
      } else if (this.#takeInitial(listing, { type, raw }) === "complete") {
        listing = undefined;
        // The server would compress each change by itself, which costs both sides more than it saves.
        if (isGzip) ending.abort(listIsOver);
        else onOpen();
      }
    };
    try {
      const { resourceVersion } = this.#state;
      const afterChunk = this.#buffer.backpressure;
      await collection.watch({
        resourceVersion,
        timeoutSeconds,
        signal: ending,
        onOpen(response) {
          isGzip = response?.isGzip ?? false;
          onOpen();
        },
        onFrame,
        afterChunk,
      });
    } catch (error) {
      if (error === listIsDue || error === listIsOver) return;
      throw error;
    } finally {
      stopListening();
      timer?.cancel();
      await this.#buffer.drained();
    }
    if (listing === undefined && clock.now() >= endsAt) markHealthy();
    if (!isHealthy) throw new Error("the server ended the watch at once");
    this.#state = afterWatchEnd(this.#state, { wasEarly: clock.now() < endsAt - 10_000 });
    onOrderlyEnd();
  }

  /** One event of a streaming list. A bookmark with a certain annotation ends the list. */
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
    const { resourceVersion } = raw;
    this.#update({ resourceVersion });
    this.#buffer.afterPending(() => listing.commit(resourceVersion));
    return "complete";
  }

  #takeChange(type: string, raw: RawObject): void {
    const { sink } = this.#options;
    const resourceVersion = raw.resourceVersion || (this.#state.resourceVersion ?? "");
    this.#update({ resourceVersion });
    if (type === "ADDED" || type === "MODIFIED") {
      this.#take(raw, (entry) => sink.change(entry.key, entry, resourceVersion));
    } else if (type === "DELETED") {
      const key = formatKey(raw);
      this.#buffer.afterPending(() => sink.change(key, undefined, resourceVersion));
    } else if (type === "BOOKMARK") this.#buffer.afterPending(() => sink.bookmark(resourceVersion));
  }

  #take(raw: RawObject, apply: (entry: Entry) => void): void {
    if (this.#options.filter?.admits(raw.namespace) === false) return;
    const entry = this.#options.sink.toEntry(raw);
    if (entry !== undefined) this.#buffer.put(entry, apply);
  }
}
