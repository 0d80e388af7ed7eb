export {
  Cancellation,
  ignore,
  onAbort,
  sharedAbortController,
  type Signal,
} from "./cancellation.ts";
export { microTime, systemClock, timestamp, type Clock, type Timer } from "./clock.ts";
export { Fifo, RecentMap, SetMap } from "./collections.ts";
export {
  canonicalJson,
  deepFreeze,
  digest,
  freezeTree,
  isRecord,
  isSameData,
  toJson,
} from "./data.ts";
export { isInstance, logError, messageOf, retryAfterOf, TimeoutError } from "./errors.ts";
export { parseJsonPointer, toJsonPointer } from "./json-pointer.ts";
export {
  createLogger,
  defaultLogger,
  logLevels,
  LogLimiter,
  type Logger,
  type LogLevel,
  type LogMethod,
} from "./logger.ts";
export {
  callAll,
  combineMetrics,
  metricsUntil,
  noMetrics,
  type MetricLabels,
  type Metrics,
  type MetricSpec,
  type Sample,
} from "./metrics.ts";
export { onDemand } from "./on-demand.ts";
export { checkNumbers, checkOptionNames } from "./options.ts";
export { mapInParallel } from "./parallel.ts";
export { createRegistry, prometheusMetrics, type MetricsRegistry } from "./prometheus.ts";
export { backoffDelay, retry, unlessStopped, type Backoff, type Random } from "./retry.ts";
export { decodeText, escapedForYaml, fitBytes, quote } from "./text.ts";
export { TokenBucket, type Rate } from "./token-bucket.ts";
export {
  allMembers,
  diffTrees,
  formatTreePath,
  valueIn,
  type TreeNode,
  type TreePath,
} from "./tree-diff.ts";
export { isTurnSpent, laterTurn } from "./turns.ts";
export {
  aborted,
  deferred,
  isAbortOf,
  settlesWithin,
  sleep,
  unlessAborted,
  type Deferred,
} from "./waiting.ts";
