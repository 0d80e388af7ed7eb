export type { Entry } from "./entry.ts";
export type { Change, Informer } from "./informer.ts";
export { poolOf } from "./pool.ts";
export * from "./selection.ts";
export { matchesQuery, type Query } from "./store.ts";
export { View } from "./view.ts";
export { maxBatchBytes, maxBatchEntries } from "./intake.ts";
