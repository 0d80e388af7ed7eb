// Values for edits. They stay close to the samples, as an operator may rightly refuse what is far from them.
import { isRecord } from "../../base/index.ts";
import type { JsonSchema } from "../../crd/index.ts";

const maxDepth = 3;
const maxOptionalFields = 6;

/** By the name or the format of a field that no sample has, text that it is likely to take. */
const likelyTexts: readonly (readonly [RegExp, string])[] = [
  [/^date-time$/, "2030-01-01T00:00:00Z"],
  [/^date$/, "2030-01-01"],
  [/^byte$/, "ZWRpdGVk"],
  [/^uuid/, "00000000-0000-4000-8000-000000000001"],
  [/cidr/i, "192.0.2.0/24"],
  [/^ipv4$|^ip$|IP(Address)?$|^address$/, "192.0.2.1"],
  [/e-?mail/i, "edited@example.com"],
  [/ur[il]$|endpoint$/i, "https://edited.example.com/"],
  [/host(name)?s?$|domains?$/i, "edited.example.com"],
  [/image$/i, "example.com/edited:1"],
  [/version$|tag$/i, "1.0.1"],
  [/(storage|size|memory|capacity)$/i, "20Gi"],
  [/cpu$/i, "1"],
  [/schedule$|cron$/i, "0 3 * * *"],
  [/(duration|interval|timeout|period|ttl)$/i, "90s"],
  [/time_?zone$/i, "UTC"],
  [/path$/i, "/edited"],
];

export function boundOf(schema: JsonSchema, name: string): number | undefined {
  return typeof schema[name] === "number" ? schema[name] : undefined;
}

/** The least and the greatest number that the author has allowed. */
export function rangeOf(schema: JsonSchema): { least: number; most: number; step: number } {
  const step = boundOf(schema, "multipleOf") ?? 1;
  return {
    least:
      (boundOf(schema, "minimum") ?? -Infinity) + (schema.exclusiveMinimum === true ? step : 0),
    most: (boundOf(schema, "maximum") ?? Infinity) - (schema.exclusiveMaximum === true ? step : 0),
    step,
  };
}

/** As far as can be told here. The server has the last word. */
export function fitsText(text: string, schema: JsonSchema): boolean {
  const patterns = [schema, ...(schema.allOf ?? [])].flatMap(({ pattern }) => pattern ?? []);
  const matches = (pattern: string): boolean => {
    try {
      return new RegExp(pattern, "u").test(text);
    } catch {
      return true; // It is in Go's syntax.
    }
  };
  return (
    text.length >= (boundOf(schema, "minLength") ?? 0) &&
    text.length <= (boundOf(schema, "maxLength") ?? Infinity) &&
    patterns.every(matches)
  );
}

/** Other text of the same shape: the next version or size, or one more letter. */
export function otherText(text: string, schema: JsonSchema = {}): string | undefined {
  if (schema.format === "byte") return text === "ZWRpdGVk" ? "b3RoZXI=" : "ZWRpdGVk";
  const next = (digits: string): string => String(BigInt(digits) + 1n).padStart(digits.length, "0");
  const candidates = [
    text.replace(/\d+(?=\D*$)/, next),
    // Not at the end, so that a host stays in its domain.
    text.replace(/(?<=^(?:\w+:\/\/)?[^a-z]*)[a-z]+(?![a-z]*:\/\/)/i, (word) => word + word.at(-1)),
    text.replace(/[a-z]/i, (letter) => (/a/i.test(letter) ? "b" : "a")),
    text.replace(/\d/, (digit) => (digit === "1" ? "2" : "1")),
    text.replace(/^\*/, "1"),
    `${text}x`,
  ];
  return candidates.find((each) => each !== text && fitsText(each, schema));
}

/** A second item for a list or a map. Its plain members differ, as one of them is likely to be its key. */
export function otherValue(
  value: unknown,
  schema: JsonSchema = {},
  taken: readonly unknown[] = [],
): unknown {
  if (schema.enum) return schema.enum.find((each) => each !== value && !taken.includes(each));
  if (typeof value === "string" || typeof value === "number") {
    const { most, step } = rangeOf(schema);
    const next = typeof value === "string" ? otherText(value, schema) : value + step;
    if (typeof next === "number" && next > most) return undefined;
    return taken.includes(next)
      ? otherValue(
          next,
          schema,
          taken.filter((each) => each !== next),
        )
      : next;
  }
  if (!isRecord(value)) return value;
  const members = Object.entries(value).map(([name, member]) => {
    const field = schema.properties?.[name];
    // A name such as TCP is one of a few that the server knows, even where the schema does not list them.
    const isFixed =
      field?.enum !== undefined || /^(protocol|type|kind|operator|effect)$/.test(name);
    const others = taken.map((each) => (isRecord(each) ? each[name] : undefined));
    return [
      name,
      isFixed || typeof member === "object"
        ? member
        : (otherValue(member, field, others) ?? member),
    ];
  });
  return Object.fromEntries(members);
}

/** A value for a field that no sample has, with the optional fields too unless `isLeast`. Switches are on. */
export function newValue(
  schema: JsonSchema,
  { name, isLeast, depth = 0 }: { name: string; isLeast: boolean; depth?: number },
): unknown {
  if (schema.enum) return schema.enum.find((each) => each !== schema.default) ?? schema.enum[0];
  if (schema.type === "boolean") return true;
  if (schema.type === "integer" || schema.type === "number") {
    const { least, most, step } = rangeOf(schema);
    return Math.min(most, Math.max(least, 2 * step));
  }
  if (schema.type === "string" || schema["x-kubernetes-int-or-string"]) {
    const likely = likelyTexts.filter(
      ([form]) => form.test(schema.format ?? "") || form.test(name),
    );
    const plain = schema.type === "string" ? ["edited", "1", "1Gi", "1.0.1", "90s"] : [1];
    return [...likely.map(([, text]) => text), ...plain].find((each) =>
      fitsText(String(each), schema),
    );
  }
  const inner = { isLeast: isLeast || depth >= maxDepth, depth: depth + 1 };
  if (schema.type === "array") {
    const item = newValue(schema.items ?? {}, { ...inner, name });
    return item === undefined ? undefined : [item];
  }
  if (isRecord(schema.additionalProperties)) {
    const key = /^(requests|limits)$/.test(name) ? "memory" : "edited";
    const member = newValue(schema.additionalProperties, { ...inner, name: key });
    return member === undefined ? undefined : { [key]: member };
  }
  return schema.type === "object" ? newObject(schema, inner) : undefined;
}

function newObject(
  schema: JsonSchema,
  how: { isLeast: boolean; depth: number },
): object | undefined {
  const { properties = {}, required = [] } = schema;
  const names = Object.keys(properties);
  const isNeeded = (name: string): boolean =>
    required.includes(name) && properties[name]!.default === undefined;
  // All the fields of a large type, such as a Pod's, would hardly make a valid whole.
  const takesAll = !how.isLeast && names.length <= maxOptionalFields;
  const members = names
    .filter(
      (name) =>
        isNeeded(name) ||
        /^enabled?$/.test(name) ||
        (takesAll && properties[name]!.default === undefined),
    )
    .map((name) => [name, newValue(properties[name]!, { ...how, name })] as const);
  if (members.some(([name, member]) => member === undefined && isNeeded(name))) return undefined;
  return Object.fromEntries(members.filter(([, member]) => member !== undefined));
}
