import { createRequire } from "node:module";

/** Loads a CommonJS dependency at its first use, so that those who never need it do not pay. */
export function loadDependency(name: string): unknown {
  return createRequire(import.meta.url)(name);
}
