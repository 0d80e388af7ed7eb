import { checkOptionNames, messageOf } from "../base/index.ts";
import { checkQualifiedName } from "../resource/index.ts";
import {
  normalize,
  referenceTo,
  type EventInput,
  type EventSubject,
  type EventType,
  type RecordedEvent,
} from "./event.ts";

/** The options of `events.recorder`. */
export interface RecorderOptions {
  /** Who reports: `policy-engine`, or `example.com/policy-engine`. */
  readonly component: string;
  /** Events with these reasons are skipped. */
  readonly omitReasons?: readonly string[] | undefined;
  /** The type of an Event that has none. Default: `Normal`. */
  readonly defaultType?: EventType | ((reason: string) => EventType) | undefined;
}

/** Records Events about one object. */
export interface ObjectRecorder {
  /** Returns at once, and never throws. */
  readonly record: (event: EventInput) => void;
}

/** Records the Events of one component. */
export interface EventRecorder {
  about(subject: EventSubject): ObjectRecorder;
}

/** Why a call of `record` was not meant to make an Event. */
export type SkipCause = "omitted" | "unnamed";

/** Asks for a subject's present UID, just before each write. */
export type FindUid = (signal: AbortSignal) => Promise<string | undefined>;

/** On a subject whose UID may not be known yet, or may change. */
export const findUid = Symbol("findUid");

/** On a subject: a function that is told of each Event about it, as that will be stored. */
export const onRecorded = Symbol("onRecorded");

type Hooked = { [findUid]?: FindUid; [onRecorded]?: (event: RecordedEvent) => void };

/** Where each `record` call ends up: in exactly one of these. */
export interface RecorderSink {
  accept(event: RecordedEvent, find: FindUid | undefined): void;
  skip(cause: SkipCause, reason: string): void;
  refuse(problem: string): void;
}

export function createRecorder(options: RecorderOptions, sink: RecorderSink): EventRecorder {
  checkOptionNames(options, { of: "recorder", known: ["component", "omitReasons", "defaultType"] });
  const { omitReasons = [], defaultType = "Normal" } = options;
  const component = checkQualifiedName(options.component, "The recorder's component");
  if (!Array.isArray(omitReasons)) throw new TypeError("omitReasons must be a list");
  if (typeof defaultType !== "function" && !["Normal", "Warning"].includes(defaultType)) {
    throw new TypeError('defaultType must be "Normal", "Warning" or a function of the reason');
  }
  const omitted = new Set(omitReasons);

  function prepare(subject: EventSubject, input: EventInput): RecordedEvent | SkipCause {
    if (omitted.has(input.reason)) return "omitted";
    const regarding = referenceTo(subject);
    if (regarding === undefined) return "unnamed";
    const type =
      input.type ?? (typeof defaultType === "function" ? defaultType(input.reason) : defaultType);
    return normalize(input, { component, regarding, type });
  }

  return {
    about: (subject) => ({
      record(input) {
        let prepared: RecordedEvent | SkipCause;
        try {
          prepared = prepare(subject, input);
        } catch (error) {
          return sink.refuse(messageOf(error));
        }
        if (typeof prepared === "string") return sink.skip(prepared, input.reason);
        sink.accept(prepared, (subject as Hooked)[findUid]);
        (subject as Hooked)[onRecorded]?.(prepared);
      },
    }),
  };
}
