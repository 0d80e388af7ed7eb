export { JqFilter, type FilterResult } from "./filter.ts";
