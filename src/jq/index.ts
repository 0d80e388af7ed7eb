export { JqFilter, type FilterResult } from "./filter.ts";
export { checkJqFilters, checkJqText } from "./thread.ts";
