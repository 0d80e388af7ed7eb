import { hostname } from "node:os";
import { RecentMap, type Clock } from "../base/index.ts";
import { isApiError, type ApiClient, type Client } from "../client/index.ts";
import { EventsV1Event } from "../kinds/index.ts";
import type { KubeObject, ObjectReference } from "../resource/index.ts";
import { eventBody, eventNamer, namespaceOf, seriesField, type EventNamer } from "./event.ts";
import type { Series, StoredEvent } from "./series.ts";

/** Makes the server's Event count the series' first `calls` calls. Safe to repeat. */
export type WriteSeries = (
  series: Series,
  write: { calls: number; signal: AbortSignal },
) => Promise<void>;

const timeoutMs = 10_000;

export function seriesWriter(client: ApiClient, clock: Clock): WriteSeries {
  const lookUpUid = uidFinder(client, clock);
  const nameFor = eventNamer();
  let host: string | undefined;

  return async (series, { calls, signal }) => {
    const { event, firstAt, lastAt } = series;
    const uid =
      event.regarding.uid ??
      (await (series.findUid?.(signal) ?? lookUpUid(event.regarding, signal))) ??
      series.object?.subjectUid;
    const object = objectFor(series, { uid, calls, nameFor });
    const count = calls - object.callsBefore;
    const counted = seriesField(count, lastAt);

    const create = (): Promise<"created" | "exists"> => {
      host ??= hostname();
      const body = eventBody(event, { name: object.name, uid, firstAt, host, series: counted });
      return client
        .post(EventsV1Event, body as KubeObject, { signal, timeoutMs })
        .then(() => "created", unlessExists);
    };

    if (!object.isCreated) {
      const outcome = await create();
      object.isCreated = true;
      if (outcome === "created" || count === object.firstCount) return;
    }
    const key = { namespace: namespaceOf(event), name: object.name };
    try {
      await client.patch(EventsV1Event, key, { merge: { series: counted }, signal, timeoutMs });
    } catch (error) {
      if (!isApiError(error, "NotFound")) throw error;
      await create(); // It had expired.
    }
  };
}

function unlessExists(error: unknown): "exists" {
  if (isApiError(error, "AlreadyExists")) return "exists";
  throw error;
}

/** An Event's subject cannot be changed, so a subject that was recreated gets a new Event. */
function objectFor(
  series: Series,
  { uid, calls, nameFor }: { uid: string | undefined; calls: number; nameFor: EventNamer },
): StoredEvent {
  if (
    series.object === undefined ||
    (series.object.subjectUid !== uid && series.object.isCreated)
  ) {
    series.object = {
      name: nameFor(series.event.regarding.name, series.firstAt),
      subjectUid: uid,
      callsBefore: series.settled,
      firstCount: calls - series.settled,
      isCreated: false,
    };
  }
  return series.object;
}

/**
 * `kubectl describe` shows only Events that carry their subject's UID, so a reference without one
 * is looked up. If that is not possible, the Event goes without.
 */
function uidFinder(client: Client, clock: Clock) {
  const refusedAt = new RecentMap<string, number>(256);
  return async (subject: ObjectReference, signal: AbortSignal): Promise<string | undefined> => {
    const { apiVersion, kind: kindName, namespace } = subject;
    const place = JSON.stringify([apiVersion, kindName, namespace]);
    if (clock.now() - (refusedAt.get(place) ?? -Infinity) < 60_000) return undefined;
    try {
      const kind = await client.resolveKind(kindName, { apiVersion, signal });
      const object = await client.get(kind, subject, { metadataOnly: true, signal, timeoutMs });
      return object?.metadata.uid;
    } catch (error) {
      // If the server is unreachable, the Event's write would fail too, so both are retried. Any other
      // error concerns only the subject's own API, and the Event goes without the UID.
      if (signal.aborted || (isApiError(error) && error.code === 0)) throw error;
      refusedAt.set(place, clock.now());
      return undefined;
    }
  };
}
