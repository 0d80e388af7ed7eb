export { LiveMonitor, monitor } from "./monitor.ts";
export { changeTypes, checkMonitorOptions } from "./options.ts";
export type {
  ChangeType,
  Monitor,
  MonitorItem,
  MonitorOptions,
  MonitorStats,
  MonitorUpdate,
} from "./types.ts";
