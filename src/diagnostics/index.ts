export { explain, type Explanation } from "./explain.ts";
export { loadPageCode } from "./page/lazy.ts";
export type { Outage as PageOutage, Query as PageQuery, Reply as PageReply } from "./page/model.ts";
export { maxRunsPerKey, RunLog } from "./run-log.ts";
export { whereThrown } from "./where-thrown.ts";
