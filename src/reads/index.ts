export { asCached, findIn } from "./cached.ts";
export type { Read, RunObserver } from "./observer.ts";
export type { Cached, CachedListOptions, Declared, Source, TriggerOn, Watch } from "./options.ts";
export { Reads, type Subset } from "./reads.ts";
export { SourceSet, type LiveSource } from "./source-set.ts";
export {
  checkTriggerOn,
  declareSource,
  hasOwnNamespaces,
  selectionFor,
  type DeclaredSource,
} from "./source.ts";
export type { Target } from "./target.ts";
