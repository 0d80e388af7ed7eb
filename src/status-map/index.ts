export {
  checkMapOptions,
  createStatusMap,
  type StatusMap,
  type StatusMapOptions,
  type StatusMapLocation,
} from "./status-map.ts";
