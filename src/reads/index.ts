export { asCached, findIn } from "./cached.ts";
export { KindWatches } from "./kind-watches.ts";
export type { Read, RunObserver } from "./observer.ts";
export type {
  Cached,
  CachedListOptions,
  ChangeAspect,
  Declared,
  Fleet,
  KindOf,
  KindSelection,
  KindSource,
  TriggerOn,
  Undeclared,
  WatchedKind,
} from "./options.ts";
export { Reads, type Subset } from "./reads.ts";
export { declaredChildKind, RunSources } from "./run-sources.ts";
export { SourceSet, type LiveSource } from "./source-set.ts";
export {
  checkFleet,
  checkTriggerOn,
  declareSource,
  hasOwnNamespaces,
  selectionFor,
  type DeclaredSource,
} from "./source.ts";
export type { Sources, Target } from "./target.ts";
