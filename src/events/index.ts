export { collectEventMetrics, type EventStats } from "./counts.ts";
export type { EventInput, RecordedEvent } from "./event.ts";
export {
  createEventPipeline,
  registryOf,
  type EventPipeline,
  type EventPipelineOptions,
} from "./pipeline.ts";
export {
  createRecorder,
  findUid,
  type EventRecorder,
  type ObjectRecorder,
  type RecorderOptions,
} from "./recorder.ts";
