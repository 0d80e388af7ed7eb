export { applyAll } from "./lazy.ts";
export type { ApplyAllOptions, Preview } from "./options.ts";
