import { parseJsonPointer } from "../base/index.ts";
import { problemKeyword, refuse, takesAnythingKeyword, type JsonSchema } from "./json-schema.ts";
import { withSoundBounds } from "./numbers.ts";
import { fitsRe2 } from "./pattern.ts";
import { freeForm, mergeUnion } from "./schema-union.ts";

interface SchemaContext {
  readonly path: string;
  readonly root: JsonSchema;
  /** The references that were followed to get here. */
  readonly references: readonly string[];
  /** The paths that need a type: those that a selector or the scale reads. */
  readonly typedPaths: readonly string[];
  /** A CEL rule further up may read this value, which then needs a type too. */
  readonly isUnderRule: boolean;
}

const keptKeywords = new Set([
  ..."type description title default example nullable enum required".split(" "),
  ..."minimum maximum exclusiveMinimum exclusiveMaximum multipleOf".split(" "),
  ..."minLength maxLength minItems maxItems minProperties maxProperties".split(" "),
]);

/** Formats that mean the same to the API server as to JSON Schema. */
const keptFormats = new Set("int32 int64 byte date date-time uuid ipv4 ipv6".split(" "));

/**
 * Rewrites JSON Schema as a structural schema, the subset that a CRD takes: every field has one
 * type, and there are no references.
 */
export function toStructuralSchema(
  root: JsonSchema,
  { path, typedPaths, isUnderRule }: Pick<SchemaContext, "path" | "typedPaths" | "isUnderRule">,
): JsonSchema {
  return convert(root, {
    path,
    typedPaths: [path, ...typedPaths],
    root,
    references: [],
    isUnderRule,
  });
}

function convert(schema: JsonSchema, outer: SchemaContext): JsonSchema {
  const context = schema["x-kubernetes-validations"] ? { ...outer, isUnderRule: true } : outer;
  const problem = schema[problemKeyword];
  if (typeof problem === "string") return refuse(context.path, problem);
  if (schema[takesAnythingKeyword] && !needsType(context)) {
    return { ...freeForm, ...keptOf({ description: schema.description, default: schema.default }) };
  }
  const { $ref, allOf, anyOf, oneOf, ...own } = schema;
  if ($ref !== undefined) return convertReference(schema, context);
  if (allOf !== undefined) return convertIntersection(schema, context);

  const branches = anyOf ?? oneOf ?? [own.type].flat().map((type) => ({ type }));
  if (branches.length === 1 && !anyOf && !oneOf) return convertPlain(own, context);
  const converted = branches.map((branch) => convert(branch, context));
  const { type: _type, ...annotations } = keptOf(own);
  const pattern = own.pattern !== undefined && fitsRe2(own.pattern) && { pattern: own.pattern };
  return { ...mergeUnion(converted, context.path), ...annotations, ...pattern };
}

function needsType({ path, typedPaths, isUnderRule }: SchemaContext): boolean {
  const isRead = typedPaths.some((typed) => `${typed}.`.startsWith(`${path}.`));
  return isUnderRule || isRead;
}

/** The server's check of an enum refuses null, so a nullable one is left to the operator's. */
function convertValue(schema: JsonSchema, context: SchemaContext): JsonSchema {
  const converted = convert(schema, context);
  const { enum: _values, ...withoutEnum } = converted;
  return converted.nullable ? withoutEnum : converted;
}

function convertReference({ $ref = "", ...own }: JsonSchema, context: SchemaContext): JsonSchema {
  let target: unknown = context.root;
  for (const step of parseJsonPointer($ref)) {
    target = (target as JsonSchema | undefined)?.[step];
  }
  if (target === undefined) return refuse(context.path, `the reference ${$ref} leads nowhere`);
  if (isAnyJson(target as JsonSchema, $ref)) return { ...freeForm, ...keptOf(own) };
  if (context.references.includes($ref)) {
    return refuse(context.path, "it contains itself. Use a free-form value, such as z.unknown()");
  }
  const references = [...context.references, $ref];
  return convert({ ...(target as JsonSchema), ...own }, { ...context, references });
}

/** The one recursive schema that a CRD can hold: any JSON value. */
function isAnyJson({ anyOf = [] }: JsonSchema, reference: string): boolean {
  const refersBack = (member: JsonSchema | boolean | undefined): boolean =>
    typeof member === "object" && member.$ref === reference;
  return (
    anyOf.some((branch) => refersBack(branch.items)) &&
    anyOf.some((branch) => refersBack(branch.additionalProperties))
  );
}

function convertIntersection(
  { allOf = [], ...own }: JsonSchema,
  context: SchemaContext,
): JsonSchema {
  const [only] = allOf;
  if (only !== undefined && allOf.length === 1) return convert({ ...only, ...own }, context);

  const merged: JsonSchema = {};
  const patterns: JsonSchema[] = [];
  for (const part of allOf.map((member) => convert(member, context))) {
    const { properties, required, pattern, ...rest } = part;
    if (part.oneOf || part.anyOf || (merged.type && part.type && merged.type !== part.type)) {
      return refuse(context.path, "it is an intersection of unlike types. Write it as one object");
    }
    Object.assign(merged, rest);
    if (pattern !== undefined) patterns.push({ pattern });
    if (properties) merged.properties = { ...merged.properties, ...properties };
    if (required) merged.required = [...new Set([...(merged.required ?? []), ...required])];
  }
  if (merged.type !== undefined) delete merged["x-kubernetes-preserve-unknown-fields"];
  return { ...merged, ...(patterns.length > 0 && { allOf: patterns }), ...keptOf(own) };
}

function convertPlain(schema: JsonSchema, context: SchemaContext): JsonSchema {
  const { path } = context;
  if (schema.not !== undefined) return refuse(path, 'a CRD cannot type a field by "not"');
  if (schema.type === "null") return { type: "string", nullable: true, enum: [null] };

  const result = keptOf(schema);
  if (schema.const !== undefined) result.enum = [schema.const];
  if (result.enum && result.type === undefined) {
    return refuse(path, "its values have different types. Use values of one type");
  }
  if (keptFormats.has(schema.format ?? "") && !takesShortTimes(schema))
    result.format = schema.format;
  if (schema.pattern !== undefined && fitsRe2(schema.pattern)) result.pattern = schema.pattern;
  if (result.type === undefined && !result["x-kubernetes-int-or-string"]) {
    return { ...freeForm, ...result };
  }
  if (result.type === "object") return { ...result, ...convertMembers(schema, context) };
  if (result.type !== "array") return result;

  if (Array.isArray(schema.items) || schema.prefixItems !== undefined) {
    return refuse(path, "a CRD has no tuples. Use an object, or an array of one type");
  }
  return { ...result, items: convertValue(schema.items ?? {}, { ...context, path: `${path}[]` }) };
}

function convertMembers(schema: JsonSchema, context: SchemaContext): JsonSchema {
  const at = (name: string): SchemaContext => ({ ...context, path: `${context.path}.${name}` });
  const fields = Object.entries(schema.properties ?? {});
  const properties = Object.fromEntries(
    fields.map(([name, field]) => [name, convertValue(field, at(name))]),
  );
  const { additionalProperties: others = schema.properties === undefined } = schema;
  if (others === false) return { properties };

  const values = convertValue(others === true ? {} : others, at("*"));
  const isTyped = values.type !== undefined || values["x-kubernetes-int-or-string"] === true;
  if (isTyped && fields.length === 0) return { additionalProperties: values };
  // A CRD cannot have both named fields and typed others. The operator still checks their type.
  return { ...(fields.length > 0 && { properties }), "x-kubernetes-preserve-unknown-fields": true };
}

/** The server's `date-time` needs seconds and a time zone. */
function takesShortTimes({ format, pattern }: JsonSchema): boolean {
  const samples = ["T10:00Z", "T10:00", "T10:00:00", "T10:00:00.000"].map(
    (time) => `2020-01-01${time}`,
  );
  return (
    format === "date-time" &&
    pattern !== undefined &&
    samples.some((sample) => new RegExp(pattern).test(sample))
  );
}

function keptOf(schema: JsonSchema): JsonSchema {
  const kept: JsonSchema = Object.fromEntries(
    Object.entries(schema).filter(
      ([keyword, value]) =>
        value !== undefined && (keptKeywords.has(keyword) || keyword.startsWith("x-kubernetes-")),
    ),
  );
  // OpenAPI 3.0 has a flag beside the bound where later JSON Schema has a number.
  for (const [exclusive, bound] of [
    ["exclusiveMinimum", "minimum"],
    ["exclusiveMaximum", "maximum"],
  ] as const) {
    if (typeof kept[exclusive] === "number") {
      Object.assign(kept, { [bound]: kept[exclusive], [exclusive]: true });
    }
  }
  return withSoundBounds(kept);
}
