import { canonicalJson, fitBytes, isRecord, valueIn, type TreePath } from "../../base/index.ts";
import type { JsonSchema } from "../../crd/index.ts";
import type { UnknownObject } from "../../resource/index.ts";
import { boundOf, fitsText, newValue, otherText, otherValue, rangeOf } from "./values.ts";

/** One change of one field of an object. */
export interface Edit {
  /** Such as `spec.replicas:more`. It is part of a replay. */
  readonly name: string;
  readonly path: TreePath;
  /** The path without its indexes. */
  readonly field: string;
  /** Such as `spec.replicas was set to 4`. */
  readonly words: string;
  readonly object: UnknownObject;
  /** 0 for the likeliest to find a bug. */
  readonly rank: number;
  /** Neither the schema nor a sample vouches for the value, so the operator may rightly fail on it. */
  readonly isMadeUp: boolean;
  /** It sets a boolean or an enum, or adds a field, and so may turn a feature on. */
  readonly isSwitch: boolean;
  readonly type: "change" | "add" | "remove";
}

type Change = Pick<Edit, "path" | "rank"> &
  Partial<Pick<Edit, "isMadeUp" | "type">> & { readonly verb: string; readonly value: unknown };

interface Node {
  readonly path: TreePath;
  /** Absent where only the value tells what the field is. */
  readonly schema: JsonSchema | undefined;
  readonly value: unknown;
  readonly isOptional: boolean;
  /** Added to the rank of its edits. */
  readonly rank: number;
}

/** A number may be a count of children, so it stays this close to the sample's. */
const maxDistance = 10;
const maxDepth = 12;
const passedOnRank = 9;

/** `schema` is that of the whole object. Without one, values are changed and no field is dropped. */
export function editsOf(object: UnknownObject, schema: JsonSchema | undefined): Edit[] {
  const edits = new Map<string, Edit>();
  for (const node of rootsOf(object, schema)) {
    for (const change of changesOf(node)) {
      const { path, verb, value, isMadeUp = false, type = "change" } = change;
      const edited = withValue(object, { path, value }) as UnknownObject;
      const json = canonicalJson(edited);
      if (json === canonicalJson(object) || edits.has(json)) continue;
      const name = `${path.join(".")}:${verb}`.replace(/[^\w.:-]/g, "_");
      const shown =
        object.kind === "Secret" ? "another value" : fitBytes(canonicalJson(value), 100);
      const words = `${path.join(".")} was ${value === undefined ? "dropped" : `set to ${shown}`}`;
      const field = fieldOf(path);
      const isSwitch = verb === String(value) || verb === "add";
      // What lies deep down is mostly passed on as it is.
      const rank = change.rank + Math.max(0, field.split(".").length - 3);
      edits.set(json, { name, path, field, words, object: edited, rank, isMadeUp, isSwitch, type });
    }
  }
  return [...edits.values()];
}

/** The fields that the object has or could have, without those inside one that it lacks, or that it lacks of a large type. */
export function fieldsOf(object: UnknownObject, schema: JsonSchema | undefined): string[] {
  const leavesOf = (node: Node): string[] => {
    const members = isMap(node) ? [] : membersOf(node).filter(({ rank }) => rank < passedOnRank);
    return members.length > 0 ? members.flatMap(leavesOf) : [fieldOf(node.path)];
  };
  return [...new Set(rootsOf(object, schema).flatMap(leavesOf))];
}

function fieldOf(path: TreePath): string {
  return path.filter((step) => typeof step === "string").join(".");
}

function rootsOf(object: UnknownObject, schema: JsonSchema | undefined): Node[] {
  const own = Object.keys(schema?.properties ?? object).filter(
    (name) => !["apiVersion", "kind", "metadata", "status", "type", "immutable"].includes(name),
  );
  const texts: JsonSchema = { type: "object", additionalProperties: { type: "string" } };
  const bytes: JsonSchema = { type: "object", additionalProperties: { format: "byte" } };
  const schemaOf = (name: string): JsonSchema | undefined =>
    schema?.properties?.[name] ?? (object.kind === "Secret" && name === "data" ? bytes : undefined);
  const marks = (["labels", "annotations"] as const).filter((name) => object.metadata[name]);
  return [
    ...own.map((name) => ({
      path: [name],
      schema: schemaOf(name),
      value: object[name] ?? {},
      rank: 0,
    })),
    ...marks.map((name) => ({
      path: ["metadata", name],
      schema: texts,
      value: object.metadata[name],
      rank: 3,
    })),
  ].map((node) => ({ ...node, isOptional: false }));
}

function isMap({ schema }: Node): boolean {
  return isRecord(schema?.additionalProperties);
}

function membersOf(node: Node): Node[] {
  const { path, schema, rank } = node;
  const value = node.value ?? schema?.default;
  if (path.length >= maxDepth) return [];
  if (Array.isArray(value)) {
    const item = { schema: schema?.items, isOptional: false };
    return value.slice(0, 3).map((each, index) => ({
      ...item,
      path: [...path, index],
      value: each,
      rank: rank + 3 * index,
    }));
  }
  if (!isRecord(value)) return [];
  const { properties, required = [], additionalProperties } = schema ?? {};
  const names = Object.keys(properties ?? value);
  // A large type, such as a container, has dozens of fields that the operator only passes on.
  const absentRank = names.length > 12 && path.length > 1 ? passedOnRank : path.length > 2 ? 2 : 0;
  return names.map((name, index) => ({
    path: [...path, name],
    schema:
      properties?.[name] ?? (isRecord(additionalProperties) ? additionalProperties : undefined),
    value: valueIn(value, [name]),
    isOptional:
      properties !== undefined && (!required.includes(name) || "default" in properties[name]!),
    rank: rank + (valueIn(value, [name]) === undefined ? absentRank : isMap(node) ? 3 * index : 0),
  }));
}

function* changesOf(node: Node): Generator<Change> {
  const { path, schema, isOptional } = node;
  const value = node.value ?? schema?.default;
  const isDroppable = isOptional && node.value !== undefined && node.value !== schema?.default;
  const own = [
    ...(value === undefined ? additions(node) : variations({ ...node, value })),
    ...(isDroppable ? [{ verb: "drop", value: undefined, rank: 0, type: "remove" } as const] : []),
  ];
  for (const change of own) yield { ...change, path, rank: change.rank + node.rank };
  // An item of a list that only the default has cannot be changed in the sample.
  if (node.value === undefined && Array.isArray(value)) return;
  for (const member of membersOf(node)) yield* changesOf(member);
}

type Variation = Omit<Change, "path">;

function additions({ path, schema = {} }: Node): Variation[] {
  const name = fieldOf(path).split(".").at(-1)!;
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : undefined);
  if (choices)
    return choices.map((value, index) => ({
      verb: String(value),
      value,
      rank: index,
      type: "add",
    }));
  return [false, true].flatMap((isLeast) => {
    const value = newValue(schema, { name, isLeast });
    const verb = isLeast ? "add-least" : "add";
    return value === undefined
      ? []
      : { verb, value, rank: Number(isLeast), type: "add", isMadeUp: true };
  });
}

function variations(node: Node): Variation[] {
  const { value, schema } = node;
  if (schema?.enum) {
    const others = schema.enum.filter((each) => each !== value);
    return others.map((each, index) => ({ verb: String(each), value: each, rank: index / 2 }));
  }
  if (typeof value === "boolean") return [{ verb: String(!value), value: !value, rank: 0 }];
  if (typeof value === "number") return numbers(value, schema ?? {});
  if (typeof value === "string") return texts(value, schema ?? {});
  if (Array.isArray(value)) return lists(value, node);
  return isRecord(value) && isMap(node) ? maps(value, node) : [];
}

function numbers(value: number, schema: JsonSchema): Variation[] {
  const { least, most, step: whole } = rangeOf(schema);
  const step = Number.isInteger(value) ? whole : (boundOf(schema, "multipleOf") ?? value / 2);
  const isBounded = least > Number.MIN_SAFE_INTEGER;
  const all: (Variation & { value: number })[] = [
    { verb: "more", value: value + step, rank: 0 },
    { verb: "less", value: value - step, rank: 0.5, isMadeUp: !isBounded && value - step <= 0 },
    { verb: "min", value: least, rank: 1 },
    { verb: "max", value: most, rank: 2 },
    { verb: "zero", value: 0, rank: 2, isMadeUp: true },
    // Past 9, an order by name is no longer the order by number.
    { verb: "many", value: value + maxDistance, rank: value < maxDistance ? 2 : passedOnRank },
  ];
  return all.filter(
    (each) =>
      each.value >= (isBounded ? least : Math.min(0, value)) &&
      each.value <= most &&
      Math.abs(each.value - value) <= maxDistance,
  );
}

function texts(value: string, schema: JsonSchema): Variation[] {
  const maxLength = boundOf(schema, "maxLength") ?? Infinity;
  const longest = maxLength <= 256 ? value.padEnd(maxLength, value.at(-1)) : undefined;
  const isName = maxLength <= 63 && /^[a-z][a-z\d-]*$/.test(value);
  const all: (Variation & { value: string | undefined })[] = [
    { verb: "change", value: otherText(value, schema), rank: 0, isMadeUp: true },
    // Such as an image without a tag.
    {
      verb: "short",
      value: /^[^:@\n]+(?=[:@][\w:.-]+$)/.exec(value)?.[0],
      rank: 2,
      isMadeUp: true,
    },
    { verb: "longest", value: longest, rank: 2, isMadeUp: !isName },
    {
      verb: "empty",
      value: schema.type && !schema.format ? "" : undefined,
      rank: 5,
      isMadeUp: true,
    },
  ];
  return all.filter((each) => each.value !== undefined && fitsText(each.value, schema));
}

function lists(value: readonly unknown[], { path, schema }: Node): Variation[] {
  const name = fieldOf(path).split(".").at(-1)!;
  const item =
    value.length > 0
      ? otherValue(value.at(-1), schema?.items, value)
      : newValue(schema?.items ?? {}, { name, isLeast: false });
  const all: (Variation & { value: readonly unknown[] })[] = [
    { verb: "empty", value: [], rank: 0, type: "remove" },
    {
      verb: "append",
      value: item === undefined ? value : [...value, item],
      rank: 0,
      type: "add",
      isMadeUp: true,
    },
    { verb: "drop-first", value: value.slice(1), rank: 0.5, type: "remove" },
    { verb: "drop-last", value: value.slice(0, -1), rank: 3, type: "remove" },
    { verb: "reverse", value: value.toReversed(), rank: 5, type: "add" },
  ];
  const least = boundOf(schema ?? {}, "minItems") ?? 0;
  const most = boundOf(schema ?? {}, "maxItems") ?? Infinity;
  return all.filter((each) => each.value.length >= least && each.value.length <= most);
}

function maps(value: Record<string, unknown>, { schema }: Node): Variation[] {
  const entries = Object.entries(value);
  const [first] = entries;
  const members = schema!.additionalProperties as JsonSchema;
  const member = first ? first[1] : newValue(members, { name: "edited", isLeast: false });
  const added = { ...value, [Object.hasOwn(value, "edited") ? "other" : "edited"]: member };
  return [
    { verb: "append", value: added, rank: 0, type: "add", isMadeUp: true },
    { verb: "empty", value: {}, rank: 1, type: "remove" },
    { verb: "drop-first", value: Object.fromEntries(entries.slice(1)), rank: 2, type: "remove" },
  ];
}

function withValue(tree: unknown, { path, value }: { path: TreePath; value: unknown }): unknown {
  const [step, ...rest] = path;
  if (step === undefined) return value;
  const member = withValue(valueIn(tree, [step]), { path: rest, value });
  if (Array.isArray(tree)) return tree.with(step as number, member);
  const others = Object.entries(tree ?? {}).filter(([name]) => name !== step);
  return Object.fromEntries(member === undefined ? others : [...others, [step, member]]);
}
