import type { JsonSchema } from "./json-schema.ts";

const int64Limit = 2 ** 63;

/**
 * Loosens the checks of a number to those that the server gets right. It compares a whole number
 * with a bound cut to a 64-bit integer, and finds multiples by floating-point division.
 */
export function withSoundBounds(schema: JsonSchema): JsonSchema {
  const result = { ...schema };
  const isInteger = schema.type === "integer";
  for (const [bound, exclusive, outward] of [
    ["minimum", "exclusiveMinimum", -1],
    ["maximum", "exclusiveMaximum", 1],
  ] as const) {
    const value = schema[bound];
    if (typeof value !== "number") continue;
    if (Math.abs(value) >= int64Limit) {
      delete result[bound];
      delete result[exclusive];
    } else if (!Number.isInteger(value)) {
      if (isInteger) result[bound] = outward * Math.floor(outward * value) + 0;
      if (isInteger || Math.sign(value) === outward) delete result[exclusive];
    }
  }
  if (!isInteger || !Number.isSafeInteger(schema.multipleOf)) delete result.multipleOf;
  else result.multipleOf = Math.abs(schema.multipleOf as number);
  return result;
}
