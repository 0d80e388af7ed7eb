import { Cancellation, onAbort, type Signal } from "../base/index.ts";
import { ListReader, MalformedJson, WatchReader, type RawObject } from "../json/index.ts";
import type { Kind } from "../resource/index.ts";
import { TransportFailure, type BodySink, type TransportResponse } from "../transport/index.ts";
import { actionFailed, errorFromResponse } from "./api-error.ts";
import type { ApiRequest } from "./api-request.ts";
import { badResponse, type Connection } from "./connection.ts";
import type { Action } from "./request.ts";

/** Some objects of one kind, in the form in which the server takes it. */
export interface CollectionQuery {
  readonly kind: Kind;
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
  readonly metadataOnly?: boolean | undefined;
}

interface Reading {
  readonly signal?: Signal | undefined;
  /** Called after each piece of the response. Reading waits for a promise that it returns. */
  readonly afterChunk?: (() => Promise<void> | void) | undefined;
}

interface ListReading extends Reading {
  readonly pageSize?: number | undefined;
  readonly timeoutMs?: number | undefined;
  /** Narrows the list to one namespace, as it was at a resourceVersion. */
  readonly at?: { namespace: string; exactly: string | undefined } | undefined;
  readonly onItem: (item: RawObject) => void;
}

interface WatchReading extends Reading {
  /** Without one, the watch begins with the objects that exist: a streaming list. */
  readonly resourceVersion: string | undefined;
  readonly timeoutSeconds: number;
  readonly onOpen: NonNullable<BodySink["onOpen"]>;
  /** An `ERROR` frame is not passed on: it rejects the watch. */
  readonly onFrame: (type: string, object: RawObject) => void;
}

/** What a cache needs of the server. */
export interface Collection {
  /** Reads all pages, and resolves to the resourceVersion that they share. */
  list(reading: ListReading): Promise<string>;
  /** Resolves when the server ends the stream. */
  watch(reading: WatchReading): Promise<void>;
  /** The newest resourceVersion that the server has. */
  newestResourceVersion(signal: AbortSignal): Promise<string>;
  /** Resolves if it is the API server that responds, and not some gateway in its place. */
  ping(signal: AbortSignal): Promise<void>;
}

export function acceptMetadata(
  form: "PartialObjectMetadata" | "PartialObjectMetadataList",
): string {
  return `application/json;as=${form};g=meta.k8s.io;v=v1,application/json`;
}

/** About what an object takes in memory beside its JSON. */
export const objectOverheadBytes = 512;

export function tooManyObjects(target: Kind, maxCacheBytes: number): Error {
  const text = `the objects take more than the maxCacheBytes of ${maxCacheBytes}. Select fewer, or raise that`;
  return actionFailed({ verb: "list", target }, { code: 0, reason: "BadResponse", text });
}

type Send = (request: ApiRequest) => Promise<TransportResponse>;

export function openCollection(
  query: CollectionQuery,
  { send, connection }: { send: Send; connection: Connection },
): Collection {
  const { kind: target, namespace, labelSelector, fieldSelector, metadataOnly } = query;

  async function readPage(
    reading: ListReading,
    page: CollectionQuery & { token?: string | undefined },
  ): Promise<{ resourceVersion: string; token: string | undefined }> {
    const { pageSize: limit = 500, timeoutMs, at } = reading;
    const action: Action = { verb: "list", target, namespace: at?.namespace ?? namespace };
    const version = at &&
      !page.token && { resourceVersion: at.exactly, resourceVersionMatch: "Exact" };
    const reader = new ListReader(reading.onItem);
    const selectors = { labelSelector: page.labelSelector, fieldSelector: page.fieldSelector };
    await send({
      action,
      query: { ...selectors, ...version, limit, continue: page.token },
      accept: page.metadataOnly ? acceptMetadata("PartialObjectMetadataList") : undefined,
      timeoutMs,
      signal: reading.signal,
      sink: {
        idleMs: timeoutMs ?? connection.timeoutMs,
        onChunk: (chunk) => {
          reader.push(chunk);
          return reading.afterChunk?.();
        },
      },
    });
    try {
      const meta = reader.finish();
      return { resourceVersion: meta.resourceVersion ?? "", token: meta.continue || undefined };
    } catch (error) {
      throw error instanceof MalformedJson ? badResponse(action, error) : error;
    }
  }

  return {
    async list(reading) {
      let page = await readPage(reading, query);
      while (page.token !== undefined) page = await readPage(reading, { ...query, ...page });
      return page.resourceVersion;
    },

    async ping(signal) {
      await send({ action: { verb: "get", target: "/version" }, signal });
    },

    async newestResourceVersion(signal) {
      // RBAC may allow a list only with the selector for a name. Others would only cost time.
      const named = fieldSelector?.includes("metadata.name=") ? fieldSelector : undefined;
      const probe = { kind: target, fieldSelector: named, metadataOnly: true };
      return (await readPage({ signal, pageSize: 1, onItem: () => {} }, probe)).resourceVersion;
    },

    async watch({ resourceVersion, timeoutSeconds, signal, onOpen, onFrame, afterChunk }) {
      const action: Action = { verb: "watch", target, namespace };
      const reader = new WatchReader((type, object) => {
        if (type === "ERROR") throw errorFromResponse(action, { body: object.text() });
        onFrame(type, object);
      });
      const start =
        resourceVersion === undefined
          ? { sendInitialEvents: true, resourceVersionMatch: "NotOlderThan" }
          : { resourceVersion };
      const selectors = { labelSelector, fieldSelector };
      const { ending, noteHeard, stop } = endingOnSilence(connection, signal);
      await send({
        action,
        query: { watch: true, allowWatchBookmarks: true, timeoutSeconds, ...start, ...selectors },
        accept: metadataOnly ? acceptMetadata("PartialObjectMetadata") : undefined,
        lane: "dedicated",
        signal: ending,
        sink: {
          idleMs: connection.watchIdleMs,
          onOpen(response) {
            noteHeard();
            onOpen(response);
          },
          onChunk: (chunk) => {
            noteHeard();
            reader.push(chunk);
            return afterChunk?.();
          },
        },
      }).finally(stop);
    },
  };
}

/** A watch that has been as silent as the probe is probably on a dead connection too. */
function endingOnSilence(
  { clock, silenceListeners }: Connection,
  signal: Signal | undefined,
): { ending: Cancellation; noteHeard: () => void; stop: () => void } {
  const ending = new Cancellation();
  let heardAt = Infinity;
  const onSilence = (since: number): void => {
    if (heardAt < since)
      ending.abort(new TransportFailure("timeout", new Error("the connection has gone silent")));
  };
  const stopListening = onAbort(signal, () => ending.abort(signal?.reason));
  silenceListeners.add(onSilence);
  return {
    ending,
    noteHeard: () => void (heardAt = clock.now()),
    stop() {
      stopListening();
      silenceListeners.delete(onSilence);
    },
  };
}
