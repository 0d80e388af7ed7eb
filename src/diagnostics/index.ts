export { explain, type Explanation } from "./explain.ts";
export { DebugData } from "./page/data.ts";
export { debugPages } from "./page/pages.ts";
export { maxRunsPerKey, RunLog } from "./run-log.ts";
