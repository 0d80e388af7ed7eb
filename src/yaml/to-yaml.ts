import * as dependencies from "#dependencies";
/** YAML that the API server reads as meant: its parser takes a bare `on` or `no` for a boolean. */
export function toYaml(value: unknown): string {
  return dependencies.yamlWriter().stringify(value, {
    compat: "yaml-1.1",
    aliasDuplicateObjects: false,
    lineWidth: 0,
  });
}
