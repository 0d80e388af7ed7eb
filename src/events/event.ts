import { randomBytes } from "node:crypto";
import { fitBytes, microTime } from "../base/index.ts";
import {
  isDnsLabel,
  isQualifiedName,
  isSubdomain,
  type ObjectReference,
} from "../resource/index.ts";

/** The two types of Event. */
export type EventType = "Normal" | "Warning";

/** An object, or a reference to one. */
export type EventSubject =
  | ObjectReference
  | {
      readonly apiVersion: string;
      readonly kind: string;
      readonly metadata?: {
        readonly name?: string | undefined;
        readonly namespace?: string | undefined;
        readonly uid?: string | undefined;
      };
    };

/** One Event to record. */
export interface EventInput {
  /** Default: the recorder's `defaultType`. */
  readonly type?: EventType | undefined;
  /** One word in CamelCase. Cut to 128 bytes. */
  readonly reason: string;
  /** Cut to 1,024 bytes. */
  readonly message: string;
  /** What was done or tried. Default: the reason. */
  readonly action?: string | undefined;
  readonly related?: EventSubject | undefined;
  /** Up to 32, each cut to 4,096 bytes. One whose key is not valid is left out. */
  readonly annotations?: Readonly<Record<string, string>> | undefined;
}

/** An Event as it will be stored. */
export interface RecordedEvent {
  readonly component: string;
  readonly regarding: ObjectReference;
  readonly type: EventType;
  readonly reason: string;
  readonly action: string;
  readonly message: string;
  readonly related?: ObjectReference | undefined;
  readonly annotations?: Readonly<Record<string, string>> | undefined;
}

export const maxMessageBytes = 1_024;
const maxWordBytes = 128;

/** `undefined` for an object that has no name yet. */
export function referenceTo(subject: EventSubject): ObjectReference | undefined {
  const { apiVersion, kind, fieldPath } = subject as ObjectReference;
  const identity = "metadata" in subject ? subject.metadata : (subject as ObjectReference);
  const { name, namespace, uid } = identity ?? {};
  if (!name) return undefined;
  const reference: Record<string, unknown> = { apiVersion, kind, name };
  if (namespace) reference.namespace = namespace;
  if (uid) reference.uid = uid;
  if (fieldPath) reference.fieldPath = fieldPath;
  const isUsable = (value: unknown): boolean => typeof value === "string" && value.length <= 4_096;
  if (Object.values(reference).every(isUsable)) return Object.freeze(reference) as never;
  throw new TypeError("the subject needs an apiVersion, a kind and a name, all as text");
}

/** Brings any text within the server's limits. Throws on what cannot be mended. */
export function normalize(
  input: EventInput,
  known: Pick<RecordedEvent, "component" | "regarding" | "type">,
): RecordedEvent {
  const { reason, action, message, related, annotations } = input;
  if (typeof reason !== "string" || reason === "") throw new TypeError("it needs a reason");
  if (known.type !== "Normal" && known.type !== "Warning") {
    throw new TypeError('its type must be "Normal" or "Warning"');
  }
  const relatedReference = related && relatedTo(related);
  const event: { -readonly [K in keyof RecordedEvent]: RecordedEvent[K] } = {
    component: known.component,
    regarding: known.regarding,
    type: known.type,
    reason: fitBytes(reason, maxWordBytes),
    action: fitBytes(String(action || reason), maxWordBytes),
    message: fitBytes(String(message ?? ""), maxMessageBytes),
  };
  if (relatedReference) event.related = relatedReference;
  if (annotations) event.annotations = validAnnotations(annotations);
  return Object.freeze(event);
}

/** The Event matters more than its `related`, so a malformed one is left out. */
function relatedTo(related: EventSubject): ObjectReference | undefined {
  try {
    return referenceTo(related);
  } catch {
    return undefined;
  }
}

function validAnnotations(annotations: Readonly<Record<string, string>>): Record<string, string> {
  const valid = Object.entries(annotations).filter(([key]) => isQualifiedName(key));
  return Object.fromEntries(
    valid.slice(0, 32).map(([key, value]) => [key, fitBytes(String(value), 4_096)]),
  );
}

export type EventNamer = (subjectName: string, wallTime: number) => string;

/** Makes names that are valid for any subject, unique among processes, and sort by their time. */
export function eventNamer(): EventNamer {
  const origin = randomBytes(7).toString("hex");
  let count = 0;
  return (subjectName, wallTime) => {
    // In two parts, since V8 is slow to write a large number in hexadecimal.
    const high = Math.floor(wallTime / 2 ** 24).toString(16);
    const low = (wallTime & (2 ** 24 - 1)).toString(16).padStart(6, "0");
    return `${stemOf(subjectName)}.${high}${low}${origin}${(count++).toString(16)}`;
  };
}

function stemOf(subjectName: string): string {
  if (isDnsLabel(subjectName)) return subjectName;
  const head = subjectName.slice(0, 200).toLowerCase();
  const stem = isSubdomain(head) ? head : head.replace(/[^a-z0-9]+/g, "-").replace(/^-|-$/g, "");
  return stem.slice(0, 200).replace(/-$/, "") || "event";
}

/** The server takes Events about cluster-scoped objects in `default`, and kubectl looks there. */
export function namespaceOf({ regarding }: RecordedEvent): string {
  return regarding.namespace ?? "default";
}

export function seriesField(count: number, lastAt: number): object | undefined {
  return count > 1 ? { count, lastObservedTime: microTime(lastAt) } : undefined;
}

/** The body for `events.k8s.io/v1`. */
export function eventBody(
  event: RecordedEvent,
  details: {
    name: string;
    uid: string | undefined;
    host: string;
    firstAt: number;
    series: object | undefined;
  },
): object {
  const { component, regarding, related, type, reason, action, message, annotations } = event;
  const { uid, series } = details;
  return {
    apiVersion: "events.k8s.io/v1",
    kind: "Event",
    metadata: { namespace: namespaceOf(event), name: details.name, annotations },
    eventTime: microTime(details.firstAt),
    reportingController: component,
    reportingInstance: fitBytes(`${component}-${details.host}`, maxWordBytes),
    regarding: uid === regarding.uid ? regarding : { ...regarding, uid },
    related,
    type,
    reason,
    action,
    note: message,
    series,
  };
}
