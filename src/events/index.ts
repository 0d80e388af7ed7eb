export { collectEventMetrics, type DropCause, type EventStats } from "./counts.ts";
export type { EventInput, EventSubject, EventType, RecordedEvent } from "./event.ts";
export {
  createEventPipeline,
  registryOf,
  type EventPipeline,
  type EventPipelineOptions,
} from "./pipeline.ts";
export {
  createRecorder,
  findUid,
  onRecorded,
  type EventRecorder,
  type ObjectRecorder,
  type RecorderOptions,
  type SkipCause,
} from "./recorder.ts";
