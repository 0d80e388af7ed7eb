import { isDeepStrictEqual } from "node:util";
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";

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

/** Marks a place that a CRD cannot express, so that the error can name its path. */
export const problemKeyword = "x-keelson-problem";

const zodTypesOutsideJson = new Set(
  "bigint custom date file function map nan never promise set symbol undefined void".split(" "),
);

interface ZodDefinition {
  type: string;
  pattern?: RegExp;
  defaultValue?: unknown;
  innerType?: StandardSchemaV1;
  checks?: { _zod: { def: ZodDefinition } }[];
}

/** Mends what zod's own JSON Schema loses or gets wrong for a CRD. */
function reviewZodNode(node: {
  zodSchema: { _zod: { def: ZodDefinition } };
  jsonSchema: JsonSchema;
}): void {
  const { def } = node.zodSchema._zod;
  const { jsonSchema } = node;
  if (zodTypesOutsideJson.has(def.type)) {
    jsonSchema[problemKeyword] = `JSON has no ${def.type}. Use a string, number, array or object`;
  }
  // JSON Schema has no flags, and without them the pattern would refuse good values.
  if (def.checks?.some((check) => /[ims]/.test(check._zod.def.pattern?.flags ?? ""))) {
    delete jsonSchema.pattern;
    delete jsonSchema.allOf;
  }
  if (
    def.innerType === undefined ||
    !/^(de|pre)fault$/.test(def.type) ||
    jsonSchema.default === undefined
  )
    return;
  const result = def.innerType["~standard"].validate(def.defaultValue);
  if (!isDeepStrictEqual(def.defaultValue, jsonSchema.default)) {
    jsonSchema[problemKeyword] =
      "its default is computed, and a CRD holds one value. Make it optional";
  } else if ("issues" in result && result.issues !== undefined) {
    jsonSchema[problemKeyword] = "its default does not fit its own schema";
  }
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
  const libraryOptions =
    standard.vendor === "zod" ? { unrepresentable: "any", override: reviewZodNode } : {};
  try {
    return standard.jsonSchema.input({ target: "openapi-3.0", libraryOptions });
  } catch (error) {
    return refuse(path, error instanceof Error ? error.message : "it has no JSON Schema");
  }
}

export function refuse(path: string, problem: string): never {
  throw new TypeError(`${path} cannot be expressed in a CRD: ${problem}`);
}
