export { Entry } from "./entry.ts";
export { Informer, type Change } from "./informer.ts";
export { maxBatchBytes, maxBatchEntries } from "./intake.ts";
export { poolOf } from "./pool.ts";
export {
  canLeave,
  checkNamespaces,
  parseFilter,
  selectionOf,
  selectionOptionNames,
  type Filter,
  type Selection,
  type SelectionOptions,
} from "./selection.ts";
export { matchesQuery, type Query } from "./store.ts";
export { View } from "./view.ts";
