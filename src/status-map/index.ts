export {
  checkPlace,
  createStatusMap,
  type StatusMap,
  type StatusMapOptions,
  type StatusMapPlace,
} from "./status-map.ts";
