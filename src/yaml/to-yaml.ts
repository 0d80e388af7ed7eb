import { loadDependency } from "../base/index.ts";

export function loadYaml(): typeof import("yaml") {
  return loadDependency("yaml") as typeof import("yaml");
}

/** YAML that the API server reads as meant: its parser takes a bare `on` or `no` for a boolean. */
export function toYaml(value: unknown): string {
  return loadYaml().stringify(value, {
    compat: "yaml-1.1",
    aliasDuplicateObjects: false,
    lineWidth: 0,
  });
}
