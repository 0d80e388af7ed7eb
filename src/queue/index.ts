export {
  WorkQueue,
  type Attempt,
  type Priority,
  type WorkOutcome,
  type WorkQueueOptions,
} from "./work-queue.ts";
