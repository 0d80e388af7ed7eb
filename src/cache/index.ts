export type { Entry } from "./entry.ts";
export type { Change, Informer, Problem } from "./informer.ts";
export type { Distill } from "./intake.ts";
export { poolOf } from "./pool.ts";
export * from "./selection.ts";
export { matchesQuery, type Query } from "./store.ts";
export { View } from "./view.ts";
