import type { StandardJSONSchemaV1 } from "@standard-schema/spec";

/** The keywords that the conversion looks at. */
export interface JsonSchema {
  type?: string | string[];
  properties?: Record<string, JsonSchema>;
  additionalProperties?: JsonSchema | boolean;
  items?: JsonSchema;
  required?: string[];
  enum?: unknown[];
  allOf?: JsonSchema[];
  anyOf?: JsonSchema[];
  oneOf?: JsonSchema[];
  nullable?: boolean;
  default?: unknown;
  pattern?: string;
  format?: string;
  $ref?: string;
  "x-kubernetes-validations"?: { rule: string; [option: string]: unknown }[];
  [keyword: string]: unknown;
}

/** Marks a place that JSON cannot hold, so that the refusal can name its path. */
export const notJson = "x-keelson-not-json";

const zodTypesOutsideJson = new Set(
  "bigint custom date file function map nan never promise set symbol undefined void".split(" "),
);

interface ZodNode {
  zodSchema: { _zod: { def: { type: string } } };
  jsonSchema: JsonSchema;
}

/** The JSON Schema of what a schema accepts. */
export function toJsonSchema(schema: StandardJSONSchemaV1, path: string): JsonSchema {
  const standard = schema?.["~standard"] as StandardJSONSchemaV1["~standard"] | undefined;
  if (standard?.jsonSchema === undefined) {
    return refuse(
      path,
      "it is not a Standard Schema with JSON Schema support. Use zod 4.2 or later",
    );
  }
  const markOutsideJson = ({ zodSchema, jsonSchema }: ZodNode): void => {
    const { type } = zodSchema._zod.def;
    if (zodTypesOutsideJson.has(type)) jsonSchema[notJson] = type;
  };
  const libraryOptions =
    standard.vendor === "zod" ? { unrepresentable: "any", override: markOutsideJson } : {};
  try {
    return standard.jsonSchema.input({ target: "openapi-3.0", libraryOptions });
  } catch (error) {
    return refuse(path, error instanceof Error ? error.message : "it has no JSON Schema");
  }
}

export function refuse(path: string, problem: string): never {
  throw new TypeError(`${path} cannot be expressed in a CRD: ${problem}`);
}
