import { keyText, placeOf, referenceOf, type Schema } from "./openapi.ts";

interface Options {
  /** The exported name of each nested type, by its schema's name. */
  readonly names: ReadonlyMap<string, string>;
  readonly kinds: readonly { exportName: string; schemaName: string }[];
}

/** The rest of an embedded object's metadata is the server's to set. */
const embeddedMetadata = [
  "name",
  "generateName",
  "namespace",
  "labels",
  "annotations",
  "finalizers",
];

/** The text of a module with a zod schema for each nested type. */
export function zodSource(schemas: Record<string, Schema>, { names, kinds }: Options): string {
  // The server demands that the key of a list's items is required, or has a default.
  const keys = new Set<string>();
  for (const field of Object.values(schemas).flatMap((schema) =>
    Object.values(schema.properties ?? {}),
  )) {
    for (const key of field["x-kubernetes-list-map-keys"] ?? [])
      keys.add(`${referenceOf(field.items ?? {})} ${key}`);
  }

  function code(schema: Schema): string {
    const reference = referenceOf(schema);
    if (reference !== undefined) {
      const { name } = placeOf(reference);
      return name === "Quantity" || name === "IntOrString"
        ? name
        : (names.get(reference) ?? code(schemas[reference] ?? {}));
    }
    // An enum becomes a plain string, as a newer server may have more values for it.
    if (schema.type === "array") {
      const { required = [], properties } = schemas[referenceOf(schema.items ?? {}) ?? ""] ?? {};
      const isUsable = (key: string): boolean =>
        required.includes(key) || properties?.[key]?.default !== undefined;
      const mapKeys = schema["x-kubernetes-list-map-keys"];
      const by =
        mapKeys?.every(isUsable) === false
          ? undefined
          : (mapKeys ?? schema["x-kubernetes-list-type"]);
      return `list(${code(schema.items ?? {})}${by === undefined || by === "atomic" ? "" : `, ${JSON.stringify(by)}`})`;
    }
    if (schema.type === "object")
      return atomic(`z.record(z.string(), ${code(schema.additionalProperties ?? {})})`, schema);
    return schema.type === "integer" ? "integer()" : `z.${schema.type ?? "unknown"}()`;
  }

  function atomic(text: string, schema: Schema | undefined): string {
    return schema?.["x-kubernetes-map-type"] === "atomic" ? `atomic(${text})` : text;
  }

  const declarations = [...names].map(([reference, exported]) => {
    const { properties = {}, required = [] } = schemas[reference] ?? {};
    const fields = Object.entries(properties)
      .filter(([name]) => exported !== "ObjectMeta" || embeddedMetadata.includes(name))
      .map(([name, field]) => {
        const hasDefault = keys.has(`${reference} ${name}`) && field.default !== undefined;
        const presence = required.includes(name)
          ? ""
          : hasDefault
            ? `.default(${JSON.stringify(field.default)})`
            : ".optional()";
        const text = atomic(code(field), schemas[referenceOf(field) ?? ""]);
        const containsItself = new RegExp(`\\b${exported}\\b`).test(text);
        return `  ${keyText(name)}: ${containsItself ? `z.lazy(() => ${text})` : text}${presence},`;
      });
    const aliases = kinds
      .filter(({ schemaName }) => schemaName === reference)
      .map(({ exportName }) => `\nexport const ${exportName} = ${exported};`);
    return `export const ${exported}: ObjectSchema<types.${exported}> = /* @__PURE__ */ object("${exported}", () => ({\n${fields.join("\n")}\n}));${aliases.join("")}`;
  });
  return [
    'import * as z from "zod";',
    'import type * as types from "../../kinds/index.ts";',
    'import { atomic, integer, IntOrString, list, object, Quantity, type ObjectSchema } from "../parts.ts";',
    ...declarations,
    "",
  ].join("\n");
}
