export { parseDocuments } from "./parse.ts";
export { toQuotedYaml, toYaml } from "./to-yaml.ts";
export { Field, maxFileBytes, parseYamlFile } from "./yaml-file.ts";
