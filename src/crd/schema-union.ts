import { isDeepStrictEqual } from "node:util";
import { refuse, type JsonSchema } from "./json-schema.ts";

export const freeForm = { "x-kubernetes-preserve-unknown-fields": true, nullable: true } as const;

/** One structural schema for the given structural alternatives. */
export function mergeUnion(alternatives: readonly JsonSchema[], path: string): JsonSchema {
  const isNull = (branch: JsonSchema): boolean => isDeepStrictEqual(branch.enum, [null]);
  const branches = alternatives.filter((branch) => !isNull(branch));
  const nullable = alternatives.some((branch) => branch.nullable === true) && { nullable: true };
  const [first = alternatives[0]] = branches;
  if (first === undefined) return refuse(path, "it is a union of nothing");
  if (branches.every((branch) => isDeepStrictEqual(branch, first))) {
    return { ...first, ...nullable };
  }

  const types = [...new Set(branches.map(typeOf))].toSorted().join(", ");
  if (types === "integer, string") return { "x-kubernetes-int-or-string": true, ...nullable };
  if (types === "object") return { ...mergeObjects(branches, path), ...nullable };
  if (["string", "integer", "number", "boolean", "integer, number"].includes(types)) {
    return { ...mergeScalars(branches), ...nullable };
  }
  const remedy =
    types === "number, string"
      ? "For int-or-string, use z.int() in place of z.number()"
      : "Use a discriminated union of objects, or a free-form value such as z.unknown()";
  return refuse(path, `it is a union of different shapes (${types}). ${remedy}`);
}

function typeOf(schema: JsonSchema): string {
  return typeof schema.type === "string" ? schema.type : "any";
}

function mergeScalars(branches: readonly JsonSchema[]): JsonSchema {
  const type = branches.some((branch) => branch.type === "number") ? "number" : branches[0]?.type;
  if (!branches.every((branch) => branch.enum !== undefined)) return { type };
  return { type, enum: [...new Set(branches.flatMap((branch) => branch.enum ?? []))] };
}

/**
 * The fields of all branches stand side by side, since the server prunes what is not listed. Each
 * branch's required fields and rules are then tied to its value of the discriminator.
 */
function mergeObjects(branches: readonly JsonSchema[], path: string): JsonSchema {
  const discriminator = discriminatorOf(branches);
  if (discriminator === undefined) {
    return refuse(path, "no field tells its objects apart. Give each a literal `type` field");
  }
  const names = new Set(branches.flatMap((branch) => Object.keys(branch.properties ?? {})));
  const valuesOf = (branch: JsonSchema): unknown[] =>
    branch.properties?.[discriminator]?.enum ?? [];
  const properties = Object.fromEntries(
    [...names].map((name) => [name, mergeField(branches, name)]),
  );
  // CEL does not compare a double with an integer.
  const literal = (value: unknown): string =>
    properties[discriminator]?.type === "number"
      ? (value as number).toExponential()
      : JSON.stringify(value);
  const rules = branches.flatMap((branch) =>
    (branch["x-kubernetes-validations"] ?? []).map(({ rule, ...options }) => ({
      ...options,
      rule: `!(self.${celName(discriminator)} in [${valuesOf(branch).map(literal).join()}]) || (${rule})`,
    })),
  );
  for (const [name, field] of Object.entries(properties)) {
    if (field === freeForm && rules.some(({ rule }) => rule.includes(`self.${celName(name)}`))) {
      refuse(
        `${path}.${name}`,
        "its type differs between branches, so a rule cannot read it. Rename one, or declare it in a loose branch too",
      );
    }
  }
  return {
    type: "object",
    required: [discriminator],
    properties,
    anyOf: branches.map((branch) => ({
      properties: { [discriminator]: { enum: valuesOf(branch) } },
      required: branch.required,
    })),
    ...(rules.length > 0 && { "x-kubernetes-validations": rules }),
    ...(branches.some(isOpen) && { "x-kubernetes-preserve-unknown-fields": true }),
  };
}

function isOpen(branch: JsonSchema): boolean {
  return Boolean(branch["x-kubernetes-preserve-unknown-fields"]);
}

const celKeywords =
  /^(true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return|var|void|while)$/;
const celEscapes: Record<string, string> = {
  __: "underscores",
  ".": "dot",
  "-": "dash",
  "/": "slash",
};

function celName(field: string): string {
  if (celKeywords.test(field)) return `__${field}__`;
  return field.replace(/__|[./-]/g, (found) => `__${celEscapes[found]}__`);
}

function discriminatorOf(branches: readonly JsonSchema[]): string | undefined {
  return Object.keys(branches[0]?.properties ?? {}).find((name) =>
    branches.every((branch) => branch.properties?.[name]?.enum && branch.required?.includes(name)),
  );
}

function mergeField(branches: readonly JsonSchema[], name: string): JsonSchema {
  const forms = branches
    .map((branch) => branch.properties?.[name])
    .filter((form) => form !== undefined);
  const [first = {}] = forms;
  // A branch that keeps unknown fields takes any value under a name that it does not declare.
  if (branches.some((branch) => isOpen(branch) && !branch.properties?.[name])) return freeForm;
  if (forms.every((form) => isDeepStrictEqual(form, first))) {
    // The server would put one branch's default into the objects of all the others.
    const { default: _default, ...withoutDefault } = first;
    return forms.length === branches.length ? first : withoutDefault;
  }
  const isScalar = first.type !== undefined && first.type !== "object" && first.type !== "array";
  const isAlike = forms.every((form) => form.type === first.type);
  if (!isScalar || !isAlike) return freeForm;
  return { ...mergeScalars(forms), ...(forms.some((form) => form.nullable) && { nullable: true }) };
}
