export { LiveMonitor } from "./monitor.ts";
export { changeTypes, checkMonitorOptions } from "./options.ts";
export { planMonitor } from "./plan.ts";
export { monitor, standaloneMonitor, type ValueOf } from "./standalone.ts";
export type {
  ChangeType,
  Monitor,
  MonitorItem,
  MonitorOptions,
  MonitorStats,
  MonitorUpdate,
} from "./types.ts";
