export { compareEntries, Entry } from "./storage/entry.ts";
export { Informer, type Change } from "./informer.ts";
export { InformerPool } from "./pool.ts";
export { maxBatchBytes, maxBatchEntries } from "./projection-buffer.ts";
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
export { matchesQuery, type Query } from "./storage/store.ts";
export { View, type UsedView, type ViewOptions } from "./view.ts";
