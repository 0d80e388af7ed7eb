export { LiveSettings, type Settings, type SettingsOptions } from "./settings.ts";
