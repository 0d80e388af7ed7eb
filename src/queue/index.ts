export type { KeyOwnership, KeySet, OwnershipListener } from "./ownership.ts";
export { WorkQueue, type Priority } from "./work-queue.ts";
export { Workers } from "./workers.ts";
