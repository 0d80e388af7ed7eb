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

/** Marks a place whose schema converts or replaces whatever it is given. */
export const takesAnythingKeyword = "x-keelson-takes-anything";

/** Marks a schema of `keelson/zod` with the name of its type. */
export const builtInKeyword = "x-keelson-built-in";

/** zod checks these formats by other means than the pattern that it publishes. */
const formatsWithoutPattern = new Set(["ipv6", "cidrv6", "base64", "base64url"]);

const zodTypesOutsideJson = new Set(
  "bigint custom date file function map nan never promise set symbol undefined void".split(" "),
);

interface ZodDefinition {
  type: string;
  check?: string;
  format?: string;
  position?: number;
  coerce?: boolean;
  in?: { _zod: { def: ZodDefinition } };
  pattern?: RegExp;
  defaultValue?: unknown;
  innerType?: StandardSchemaV1;
  checks?: { _zod: { def: ZodDefinition } }[];
}

/** The keywords that would refuse values which these checks accept. */
function unsoundKeywords(checks: readonly ZodDefinition[]): string[] {
  // What follows `.trim()` or `.toLowerCase()` checks another value than the one that is stored.
  const rewrite = checks.findIndex(({ check }) => check === "overwrite");
  const later = rewrite < 0 ? [] : checks.slice(rewrite + 1).map(({ check }) => check ?? "");
  const hasUnsoundPattern =
    later.includes("string_format") ||
    checks.some(
      // JSON Schema has no flags.
      ({ pattern, format = "", position }) =>
        /[ims]/.test(pattern?.flags ?? "") ||
        formatsWithoutPattern.has(format) ||
        position !== undefined,
    );
  return [
    ...(hasUnsoundPattern ? ["pattern", "allOf"] : []),
    ...(later.includes("string_format") ? ["format"] : []),
    ...(later.some((check) => /max_length|length_equals/.test(check))
      ? ["maxLength", "maxItems"]
      : []),
    ...(later.some((check) => /_than|multiple/.test(check))
      ? ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]
      : []),
  ];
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
  if (def.type === "catch" || def.coerce || def.in?._zod.def.type === "transform") {
    jsonSchema[takesAnythingKeyword] = true;
  }
  const checks = [def, ...(def.checks ?? []).map((check) => check._zod.def)];
  for (const keyword of unsoundKeywords(checks)) delete jsonSchema[keyword];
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
