export { LiveMonitor, monitor } from "./monitor.ts";
export { checkMonitorOptions } from "./options.ts";
export { LiveSettings, type Settings, type SettingsOptions } from "./settings.ts";
export type * from "./types.ts";
