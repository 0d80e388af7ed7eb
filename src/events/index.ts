export type { EventInput, RecordedEvent } from "./event.ts";
export { collectEventMetrics, type EventStats } from "./ledger.ts";
export {
  createEventPipeline,
  registryOf,
  type EventPipeline,
  type EventPipelineOptions,
} from "./pipeline.ts";
export { createRecorder, findUid } from "./recorder.ts";
export type { EventRecorder, ObjectRecorder, RecorderOptions } from "./recorder.ts";
