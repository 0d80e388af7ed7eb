import { isRecord } from "../../base/index.ts";
import type { JsonSchema } from "../json-schema.ts";

function hasType(value: unknown, schema: JsonSchema): boolean {
  if (value === null) return schema.nullable === true;
  if (schema["x-kubernetes-int-or-string"])
    return typeof value === "string" || Number.isInteger(value);
  if (schema.type === "array") return Array.isArray(value);
  if (schema.type === "object") return isRecord(value);
  if (schema.type === "integer") return Number.isInteger(value);
  if (schema.type === "number") return Number.isFinite(value);
  return schema.type === undefined || typeof value === schema.type;
}

/**
 * The part of a value that a structural schema can hold. The server does not prune a converter's
 * output when it tracks fields, and one field too many then fails an apply or erases `managedFields`.
 */
export function pruned(value: unknown, schema: JsonSchema, { withDefaults = false } = {}): unknown {
  const inner = (member: unknown, of: JsonSchema): unknown => pruned(member, of, { withDefaults });
  if (value === undefined)
    return withDefaults && schema.default !== undefined ? inner(schema.default, schema) : undefined;
  if (!hasType(value, schema)) return undefined;
  if (Array.isArray(value) && schema.items)
    return value.map((item) => inner(item, schema.items!)).filter((item) => item !== undefined);
  if (!isRecord(value) || schema.type !== "object") return value;

  const { properties = {} } = schema;
  const members = [
    ...new Set([...Object.keys(value), ...(withDefaults ? Object.keys(properties) : [])]),
  ].map((name) => {
    const of = schemaOfMember(schema, name);
    const member = Object.hasOwn(value, name) ? value[name] : undefined;
    if (of !== undefined) return [name, inner(member, of)] as const;
    return [name, schema["x-kubernetes-preserve-unknown-fields"] ? member : undefined] as const;
  });
  return Object.fromEntries(members.filter(([, member]) => member !== undefined));
}

export function schemaOfMember(
  schema: JsonSchema | undefined,
  name: string,
): JsonSchema | undefined {
  const { properties = {}, additionalProperties: others } = schema ?? {};
  const found = Object.hasOwn(properties, name) ? properties[name] : others;
  return typeof found === "object" ? found : undefined;
}

export function mapKeysOf(list: JsonSchema | undefined): readonly string[] | undefined {
  return list?.["x-kubernetes-list-map-keys"] as string[] | undefined;
}
