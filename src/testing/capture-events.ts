import {
  createRecorder,
  type EventRecorder,
  type RecordedEvent,
  type RecorderOptions,
} from "../events/index.ts";

/** What `captureEvents` gives. */
export interface CapturingRecorder extends EventRecorder {
  /** In order, as they would be stored: with their defaults, and cut to the limits. */
  readonly events: readonly RecordedEvent[];
}

/** A recorder for unit tests. It sends nothing, and throws on an Event that a real one would drop. */
export function captureEvents(options: Partial<RecorderOptions> = {}): CapturingRecorder {
  const events: RecordedEvent[] = [];
  const recorder = createRecorder(
    { component: "test", ...options },
    {
      accept: (event) => void events.push(event),
      skip: () => {},
      refuse(problem) {
        throw new TypeError(`The Event is not valid: ${problem}`);
      },
    },
  );
  return { ...recorder, events };
}
