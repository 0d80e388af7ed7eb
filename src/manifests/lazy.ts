import type { applyAll as ApplyAll } from "./apply-all.ts";

/** Only an operator that applies manifests loads the code for that. */
export const applyAll: typeof ApplyAll = async (manifests, options) =>
  (await import("./apply-all.ts")).applyAll(manifests, options);
