import * as dependencies from "#dependencies";

// The API server's parser takes a bare `on` or `no` for a boolean.
const options = { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 } as const;

/** YAML that the API server reads as meant. */
export function toYaml(value: unknown): string {
  return dependencies.yamlWriter().stringify(value, options);
}

/** The same, with every text value on one line and in JSON's form. */
export function toQuotedYaml(value: unknown): string {
  return dependencies.yamlWriter().stringify(value, {
    ...options,
    defaultKeyType: "PLAIN",
    defaultStringType: "QUOTE_DOUBLE",
    doubleQuotedAsJSON: true,
  });
}
