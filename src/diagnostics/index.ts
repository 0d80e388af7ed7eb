export { explain, type Explanation } from "./explain.ts";
export { maxRunsPerKey, RunLog } from "./run-log.ts";
