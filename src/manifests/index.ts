export { applyAll } from "./apply-all.ts";
export type { ApplyAllOptions, Preview } from "./options.ts";
