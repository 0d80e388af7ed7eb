import {
  checkNumbers,
  checkOptionNames,
  fitBytes,
  ignore,
  timestamp,
  unlessAborted,
  type Clock,
} from "../base/index.ts";
import { retryOnConflict, type Client } from "../client/index.ts";
import { clusterOf } from "../cluster/index.ts";
import { findUid, type EventInput, type EventPipeline } from "../events/index.ts";
import { ConfigMap } from "../kinds/index.ts";
import { checkDnsLabel, checkQualifiedName, checkSubdomain } from "../resource/index.ts";
import { toYaml } from "../yaml/index.ts";

/** The options of `createStatusMap`. */
export interface StatusMapOptions {
  readonly client: Client;
  /** Carries the Events of `record`. */
  readonly events: EventPipeline;
  /** Named in the heading, and as the reporter of Events. */
  readonly component: string;
  /** Default: the client's. */
  readonly namespace?: string | undefined;
  /** Default: `<component>-status`. */
  readonly name?: string | undefined;
  readonly labels?: Readonly<Record<string, string>> | undefined;
  /** The key of the annotation with the time. Default: `keelson.dev/last-updated`. */
  readonly annotation?: string | undefined;
  /** Unchanged text is written again only after this long. Default: 60 s. */
  readonly heartbeatMs?: number | undefined;
  /** With `false`, nothing is ever sent. */
  readonly enabled?: boolean | undefined;
  readonly clock?: Clock | undefined;
}

/** A ConfigMap that tells people without log access how a process is doing. */
export interface StatusMap {
  /** Stores text, or data as YAML, under `data.status`. Of concurrent writes, the latest wins. */
  write(status: string | object): Promise<void>;
  /** Records an Event about the process as a whole. Returns at once, and never throws. */
  record(event: EventInput): void;
  /** Deletes the ConfigMap, if it exists. */
  delete(): Promise<void>;
}

const maxDataBytes = 1024 * 1024;
const cutMark = "\n... (cut to fit the ConfigMap)\n";

/** The ConfigMap is created by the first `write` or `record`. */
export function createStatusMap(options: StatusMapOptions): StatusMap {
  const known =
    "client events component namespace name labels annotation heartbeatMs enabled clock";
  checkOptionNames(options, { of: "createStatusMap", known: known.split(" ") });
  const { client, events, component, enabled = true } = options;
  const recorder = events.recorder({ component });
  const map = new StoredMap(client, {
    ...checkMapOptions(options, client.namespace),
    component,
    labels: options.labels,
    clock: options.clock,
  });
  if (!enabled) return { write: async () => {}, record: ignore, delete: async () => {} };

  const subject = { apiVersion: "v1", kind: "ConfigMap", ...map.key };
  const about = { ...subject, [findUid]: (signal: AbortSignal) => map.uid(signal) };
  return {
    write: async (status) => map.write(typeof status === "string" ? status : toYaml(status)),
    record(event) {
      map.isDeleted = false;
      recorder.about(about).record(event);
    },
    delete: () => map.delete(),
  };
}

/** Where the status ConfigMap is, and how it shows that it is current. */
export type StatusMapLocation = Pick<
  StatusMapOptions,
  "namespace" | "name" | "annotation" | "heartbeatMs"
>;

interface CheckedMapOptions {
  readonly key: { readonly namespace: string; readonly name: string };
  readonly annotation: string;
  readonly heartbeatMs: number;
}

/** Checks the options, and fills in their defaults. */
export function checkMapOptions(
  options: StatusMapLocation & { component: string },
  ownNamespace: string,
): CheckedMapOptions {
  const stem = options.component.toLowerCase().replace(/^.*\//, "").replace(/[_.]/g, "-");
  const { namespace = ownNamespace, name = `${stem}-status` } = options;
  const { annotation = "keelson.dev/last-updated", heartbeatMs = 60_000 } = options;
  checkDnsLabel(namespace, "The status map's namespace");
  checkSubdomain(name, "The status map's name");
  checkQualifiedName(annotation, "The status map's annotation");
  checkNumbers({ heartbeatMs }, { min: 0 });
  return { key: { namespace, name }, annotation, heartbeatMs };
}

class StoredMap {
  readonly key: CheckedMapOptions["key"];
  /** From a `delete` to the next use. An Event still on its way must not bring the map back. */
  isDeleted = false;
  readonly #client: Client;
  #lastUid: string | undefined;
  readonly #clock: Clock;
  readonly #place: CheckedMapOptions & Pick<StatusMapOptions, "component" | "labels">;
  /** One operation at a time, in the order of the calls. */
  #tail: Promise<unknown> = Promise.resolve();
  /** A write that has not started. A later one replaces its text, and shares its outcome. */
  #waiting: { text: string; done: Promise<void> } | undefined;
  #written: { text: string; at: number } | undefined;

  constructor(
    client: Client,
    place: CheckedMapOptions &
      Pick<StatusMapOptions, "component" | "labels"> & { clock: Clock | undefined },
  ) {
    this.key = place.key;
    this.#client = client;
    this.#clock = place.clock ?? clusterOf(client).clock;
    this.#place = place;
  }

  write(text: string): Promise<void> {
    this.isDeleted = false;
    if (this.#waiting !== undefined) return Object.assign(this.#waiting, { text }).done;
    const waiting = {
      text,
      done: this.#inTurn(async (): Promise<void> => {
        if (this.#waiting === waiting) this.#waiting = undefined;
        await this.#store(waiting.text);
      }),
    };
    this.#waiting = waiting;
    return waiting.done;
  }

  /** The present UID, which takes a read: somebody may have deleted the map. */
  uid(signal: AbortSignal): Promise<string | undefined> {
    const found = this.#inTurn(async () => {
      if (this.isDeleted) return this.#lastUid;
      const text = this.#written?.text ?? "Initializing";
      const map = await retryOnRace(async () => {
        const current = await this.#client.get(ConfigMap, this.key, { signal });
        return current ?? this.#put(text, { current, signal });
      });
      return (this.#lastUid = map.metadata.uid);
    });
    return unlessAborted(found, signal).finally(() => signal.throwIfAborted());
  }

  delete(): Promise<void> {
    this.isDeleted = true;
    this.#waiting = undefined;
    return this.#inTurn(async () => {
      this.#written = undefined;
      await this.#client.delete(ConfigMap, this.key);
    });
  }

  #inTurn<T>(operation: () => Promise<T>): Promise<T> {
    const result = this.#tail.then(operation);
    this.#tail = result.catch(ignore);
    return result;
  }

  async #store(text: string): Promise<void> {
    await retryOnRace(async () => {
      const current = await this.#client.get(ConfigMap, this.key);
      const stored = current?.data?.status?.replace(/^.*\n/, "");
      const age = this.#clock.now() - (this.#written?.at ?? -Infinity);
      const isFresh = this.#written?.text === text && age < this.#place.heartbeatMs;
      if (isFresh && stored === this.#fit(text, current).replace(/^.*\n/, "")) return;
      this.#lastUid = (await this.#put(text, { current })).metadata.uid;
      this.#written = { text, at: this.#clock.now() };
    });
  }

  #put(
    text: string,
    { current, signal }: { current: ConfigMap | undefined; signal?: AbortSignal },
  ): Promise<ConfigMap> {
    const annotations = { [this.#place.annotation]: timestamp(this.#clock.wallTime()) };
    const { labels } = this.#place;
    const data = { status: this.#fit(text, current) };
    if (current === undefined) {
      return this.#client.create(
        ConfigMap,
        { metadata: { ...this.key, labels, annotations }, data },
        { signal },
      );
    }
    // A key cannot be in both parts of a ConfigMap.
    const merge = { metadata: { labels, annotations }, data, binaryData: { status: null } };
    return this.#client.patch(ConfigMap, this.key, { merge, signal });
  }

  /** The heading and the text, within the room that other people's keys leave. */
  #fit(text: string, current: ConfigMap | undefined): string {
    const taken = (values: Record<string, string> = {}, encoding?: "base64"): number =>
      Object.entries(values)
        .filter(([key]) => key !== "status")
        .reduce((sum, [, value]) => sum + Buffer.byteLength(value, encoding), 0);
    const room = maxDataBytes - taken(current?.data) - taken(current?.binaryData, "base64");
    const heading = `# ${this.#place.component} status at ${timestamp(this.#clock.wallTime())}\n`;
    const fitted = fitBytes(heading + text, Math.max(room, cutMark.length), cutMark);
    // A control character takes six bytes as JSON, and a request may have 3 MiB.
    const isSendable = Buffer.byteLength(JSON.stringify(fitted)) < 2.5 * maxDataBytes;
    return isSendable ? fitted : fitBytes(fitted, 400_000, cutMark);
  }
}

/** The map can be created or deleted between a read and the write that follows it. */
function retryOnRace<T>(attempt: () => Promise<T>): Promise<T> {
  return retryOnConflict(attempt, {
    attempts: 10,
    isConflict: ({ reason, verb }) =>
      reason === "AlreadyExists" ||
      reason === "Conflict" ||
      (reason === "NotFound" && verb === "patch"),
  });
}
